"""Finds the DICOM instances in files, folders and zips. Only their headers stay in memory."""

from __future__ import annotations

import os
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import compress
from pathlib import Path
from typing import IO, TYPE_CHECKING
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from inference.dicom.header import Header, pixel_digest, read_header
from inference.errors import Decline, InputError
from inference.routing import Action, Decision, RoutingSettings, parse_requests, route_study

if TYPE_CHECKING:
    from inference.case import Case

MAX_FILE_BYTES = 2 << 30
MAX_ZIP_BYTES = 32 << 30  # Once it is expanded
MAX_ZIP_FILES = 200_000
_MOST_LISTED = 20
_DICOMDIR = "DICOMDIR"
_START_BYTES = 132  # The preamble and "DICM"
_ZIP_START = b"PK"
_READ_ERRORS = (OSError, EOFError, BadZipFile, zlib.error, NotImplementedError, UnicodeError)


@dataclass(frozen=True)
class Skipped:
    """Names a file that is not used, and says why."""

    name: str
    reason: str


@dataclass(frozen=True)
class _Place:
    """Locates a file on disk, or a member of the zip at `path`."""

    path: Path
    member: ZipInfo | None = None

    def __str__(self) -> str:
        return f"{self.path}/{self.member.filename}" if self.member else str(self.path)


class Files:
    """Holds the instances that `read_paths` found. Their bytes are read anew when asked for."""

    def __init__(self) -> None:
        self.skipped: list[Skipped] = []
        self._found: dict[str, tuple[Header, _Place]] = {}
        self._ambiguous: set[str] = set()  # The UIDs that two different files have
        self._folders: set[Path] = set()
        self._zip = lru_cache(maxsize=4)(ZipFile)

    @property
    def headers(self) -> list[Header]:
        """The header of every instance that can be used."""
        return [header for uid, (header, _) in self._found.items() if uid not in self._ambiguous]

    def read(self, sop_uid: str) -> bytes:
        """Return an instance's bytes. Raises `InputError` if its file can no longer be read."""
        place = self._found[sop_uid][1]
        try:
            return self._read_bytes(place)
        except _READ_ERRORS as error:
            raise InputError(f"{place} can no longer be read: {_cause(error)}.") from error

    def studies(self) -> dict[str, list[Header]]:
        """Return the headers by Study Instance UID."""
        studies = defaultdict(list)
        for header in self.headers:
            studies[header.study_uid].append(header)
        return dict(studies)

    def remarks(self) -> list[str]:
        """Return lines that tell the user which files were skipped, and why."""
        by_reason = defaultdict(list)
        for one in self.skipped:
            by_reason[one.reason].append(one.name)
        lines = []
        for reason, names in by_reason.items():
            lines += [f"Skipped. {reason}", *(f"  {name}" for name in shortened(names))]
        return lines if self._found else [*lines, "There is no DICOM object among these files."]

    def decisions(
        self, settings: RoutingSettings, route: str | None = None, tracer: str | None = None
    ) -> list[Decision]:
        """Route every study, as `--route` and `--tracer` ask. Given a route, no other one runs."""
        requests = parse_requests(route, tracer, self.headers)
        return [
            decision
            if route is None or decision.route in (None, requests.routes[0])
            else Decision(
                Action.IGNORE, None, f"Only the route {route} was asked for.", decision.series_uids
            )
            for headers in self.studies().values()
            for decision in route_study(headers, requests, settings, None)
        ]

    def add(self, path: Path) -> None:
        """Add the instances in a file or a zip, or in all files below a folder."""
        if path.name.upper() == _DICOMDIR and path.is_file():
            path = path.parent  # It is an index of the files below it.
        if not path.is_dir():
            self._add_file(_Place(path))
            return

        def skip(error: OSError) -> None:
            self.skipped.append(Skipped(error.filename, f"It cannot be read: {_cause(error)}."))

        # Cohorts are often folders of links, so those are followed, but only once.
        for folder, folders, names in os.walk(path, onerror=skip, followlinks=True):
            if (real := Path(folder).resolve()) in self._folders:
                folders.clear()
                continue
            self._folders.add(real)
            folders.sort()
            for name in sorted(name for name in names if name.upper() != _DICOMDIR):
                self._add_file(_Place(Path(folder, name)))

    def _add_file(self, place: _Place) -> None:
        """Add an instance or a zip's members, or note why the file is skipped."""
        try:
            with self._open(place) as file:
                start = file.read(_START_BYTES)
            # Old archives hold data sets with no preamble, which start with group 2 or 8.
            if start[128:] == b"DICM" or start[:2] in (b"\2\0", b"\x08\0"):
                self._add_instance(place)
            elif not start.startswith(_ZIP_START):
                raise Decline("This is not a DICOM file.", "not_dicom")
            elif place.member:
                raise Decline("It is a zip within a zip. Unpack the outer one.", "nested_zip")
            else:
                for member in self._zip_members(place.path):
                    self._add_file(_Place(place.path, member))
        except Decline as decline:
            self.skipped.append(Skipped(str(place), str(decline)))
        except _READ_ERRORS as error:
            self.skipped.append(Skipped(str(place), f"It cannot be read: {_cause(error)}."))

    def _add_instance(self, place: _Place) -> None:
        """Add a DICOM file. Raises `Decline` if another file has its SOP Instance UID."""
        data = self._read_bytes(place)
        header = read_header(data)
        first, first_place = self._found.setdefault(header.sop_uid, (header, place))
        if first_place is place:
            return
        is_same = replace(header, transfer_syntax=first.transfer_syntax) == first
        if is_same and header.transfer_syntax == first.transfer_syntax:
            is_same = pixel_digest(data) == pixel_digest(self._read_bytes(first_place))
        if is_same:
            raise Decline("It is a copy of another file.", "duplicate_file")
        self._ambiguous.add(header.sop_uid)
        raise Decline(
            f"It has the SOPInstanceUID of {first_place} but differs from it, so neither is used. "
            "Give only one of them.",
            "conflicting_files",
        )

    def _zip_members(self, path: Path) -> Iterator[ZipInfo]:
        """Return the files in a zip. Raises `InputError` if it is over the limits."""
        members = self._zip(path).infolist()
        if len(members) > MAX_ZIP_FILES or sum(one.file_size for one in members) > MAX_ZIP_BYTES:
            raise InputError(
                f"{path} holds more than {MAX_ZIP_FILES:,} files or expands to more than "
                f"{MAX_ZIP_BYTES >> 30} GB. Unpack it, and give the folder."
            )
        names = (member.filename.rpartition("/")[2].upper() for member in members)
        return compress(members, (name not in ("", _DICOMDIR) for name in names))

    def _open(self, place: _Place) -> IO[bytes]:
        """Open a file or a zip's member. Raises `Decline` if that could hang or cannot work."""
        if place.member is None:
            if not place.path.is_file():  # To open a pipe would wait for ever.
                raise Decline("It is no regular file, or a link that leads nowhere.", "not_a_file")
            return place.path.open("rb")
        # zipfile bounds what a read expands to only for these two methods.
        if place.member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise Decline(
                "The zip compresses it by another method than Deflate. Unpack the zip.",
                "unsupported_zip",
            )
        if place.member.flag_bits & 1:
            raise Decline("It is encrypted. Unpack the zip with its password.", "encrypted_zip")
        return self._zip(place.path).open(place.member)

    def _read_bytes(self, place: _Place) -> bytes:
        """Return a file's whole content. Raises `Decline` if it is over the size limit."""
        size = place.member.file_size if place.member else place.path.stat().st_size
        if size > MAX_FILE_BYTES:
            raise Decline(
                f"It is larger than the limit of {MAX_FILE_BYTES >> 30} GB for a file.",
                "file_too_large",
            )
        with self._open(place) as file:
            return file.read(size)


def read_paths(paths: Iterable[str | Path]) -> Files:
    """Find the instances in files, folders and zips. Other files are listed as skipped."""
    files = Files()
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path} does not exist. Give a DICOM file, a folder or a zip.")
        files.add(path)
    return files


def case_from_files(
    paths: Sequence[str | Path], route: str, tracer: str | None, settings: RoutingSettings
) -> Case:
    """Route and load one member of a cohort, as the node would. Raises `Decline`."""
    from inference.loading.load import load_case

    files = read_paths(paths)
    decisions = files.decisions(settings, route, tracer)
    manifests = [one.manifest for one in decisions if one.action is Action.RUN and one.manifest]
    if len(manifests) > 1:
        raise Decline(
            f"The files make {len(manifests)} cases for the route {route}. Give each study, or "
            "each contoured region of one, a row of its own.",
            "several_cases",
        )
    if not manifests:
        for decision in decisions:
            if decision.action is Action.DECLINE:
                raise Decline(decision.reason, decision.code)
        raise Decline("There is no DICOM image among the files.", "no_images")
    return load_case(manifests[0], files.read, settings.lesion_names)[0]


def shortened(names: list[str]) -> list[str]:
    """Return the first few names, and a count of the rest if there are many."""
    rest = len(names) - _MOST_LISTED
    return [*names[:_MOST_LISTED], f"and {rest} more"] if rest > 1 else names


def _cause(error: Exception) -> str:
    """Return the cause of an error in reading a file or a zip, as a clause."""
    return getattr(error, "strerror", None) or "the zip is damaged or incomplete"
