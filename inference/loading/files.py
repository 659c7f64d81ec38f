"""Studies from files, folders and zips. Only headers stay in memory."""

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
MAX_ZIP_BYTES = 32 << 30  # Expanded
MAX_ZIP_FILES = 200_000
_MOST_LISTED = 20
_INDEX = "DICOMDIR"
_START_BYTES = 132
_ZIP_START = b"PK"
_READ_ERRORS = (OSError, EOFError, BadZipFile, zlib.error, NotImplementedError, UnicodeError)


@dataclass(frozen=True)
class Skipped:
    name: str
    reason: str


@dataclass(frozen=True)
class _Place:
    path: Path
    member: ZipInfo | None = None

    def __str__(self) -> str:
        return f"{self.path}/{self.member.filename}" if self.member else str(self.path)


class Files:
    """What `read_paths` found. An instance's bytes are read anew when they are asked for."""

    def __init__(self) -> None:
        self.skipped: list[Skipped] = []
        self._found: dict[str, tuple[Header, _Place]] = {}
        self._ambiguous: set[str] = set()
        self._folders: set[Path] = set()
        self._zip = lru_cache(maxsize=4)(ZipFile)

    @property
    def headers(self) -> list[Header]:
        return [header for uid, (header, _) in self._found.items() if uid not in self._ambiguous]

    def read(self, sop_uid: str) -> bytes:
        place = self._found[sop_uid][1]
        try:
            return self._bytes(place)
        except _READ_ERRORS as error:
            raise InputError(f"{place} can no longer be read: {_cause(error)}.") from error

    def studies(self) -> dict[str, list[Header]]:
        """Headers by Study Instance UID."""
        studies = defaultdict(list)
        for header in self.headers:
            studies[header.study_uid].append(header)
        return dict(studies)

    def remarks(self) -> list[str]:
        """Lines for the user on what was skipped."""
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
        """Of all studies, under `--route` and `--tracer`. With a route, no other one runs."""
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
        if path.name.upper() == _INDEX and path.is_file():
            path = path.parent  # It is an index of the files below it.
        if not path.is_dir():
            self._add(_Place(path))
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
            for name in sorted(name for name in names if name.upper() != _INDEX):
                self._add(_Place(Path(folder, name)))

    def _add(self, place: _Place) -> None:
        try:
            with self._open(place) as file:
                start = file.read(_START_BYTES)
            # Old archives hold data sets with no preamble, which start with group 2 or 8.
            if start[128:] == b"DICM" or start[:2] in (b"\2\0", b"\x08\0"):
                self._add_instance(place)
            elif not start.startswith(_ZIP_START):
                raise Decline("This is not a DICOM file.")
            elif place.member:
                raise Decline("It is a zip within a zip. Unpack the outer one.")
            else:
                for member in self._members(place.path):
                    self._add(_Place(place.path, member))
        except Decline as decline:
            self.skipped.append(Skipped(str(place), str(decline)))
        except _READ_ERRORS as error:
            self.skipped.append(Skipped(str(place), f"It cannot be read: {_cause(error)}."))

    def _add_instance(self, place: _Place) -> None:
        data = self._bytes(place)
        header = read_header(data)
        first, first_place = self._found.setdefault(header.sop_uid, (header, place))
        if first_place is place:
            return
        is_same = replace(header, transfer_syntax=first.transfer_syntax) == first
        if is_same and header.transfer_syntax == first.transfer_syntax:
            is_same = pixel_digest(data) == pixel_digest(self._bytes(first_place))
        if is_same:
            raise Decline("It is a copy of another file.")
        self._ambiguous.add(header.sop_uid)
        raise Decline(
            f"It has the SOPInstanceUID of {first_place} but differs from it, so neither is used. "
            "Give only one of them."
        )

    def _members(self, path: Path) -> Iterator[ZipInfo]:
        members = self._zip(path).infolist()
        if len(members) > MAX_ZIP_FILES or sum(one.file_size for one in members) > MAX_ZIP_BYTES:
            raise InputError(
                f"{path} holds more than {MAX_ZIP_FILES:,} files or expands to more than "
                f"{MAX_ZIP_BYTES >> 30} GB. Unpack it, and give the folder."
            )
        names = (member.filename.rpartition("/")[2].upper() for member in members)
        return compress(members, (name not in ("", _INDEX) for name in names))

    def _open(self, place: _Place) -> IO[bytes]:
        if place.member is None:
            if not place.path.is_file():  # To open a pipe would wait for ever.
                raise Decline("It is no regular file, or a link that leads nowhere.")
            return place.path.open("rb")
        # zipfile bounds what a read expands to only for these two methods.
        if place.member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise Decline("The zip compresses it by another method than Deflate. Unpack the zip.")
        if place.member.flag_bits & 1:
            raise Decline("It is encrypted. Unpack the zip with its password.")
        return self._zip(place.path).open(place.member)

    def _bytes(self, place: _Place) -> bytes:
        size = place.member.file_size if place.member else place.path.stat().st_size
        if size > MAX_FILE_BYTES:
            raise Decline(f"It is larger than the limit of {MAX_FILE_BYTES >> 30} GB for a file.")
        with self._open(place) as file:
            return file.read(size)


def read_paths(paths: Iterable[str | Path]) -> Files:
    """Each path is a file, a folder or a zip. What is no DICOM, or is damaged, is only listed."""
    files = Files()
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path} does not exist. Give a DICOM file, a folder or a zip.")
        files.add(path)
    return files


def case_from_files(
    paths: Sequence[str | Path], route: str, tracer: str | None, settings: RoutingSettings
) -> Case:
    """A cohort's member, routed and loaded as the node would. Raises `Decline`."""
    from inference.loading.load import load_case

    files = read_paths(paths)
    decisions = files.decisions(settings, route, tracer)
    manifests = [one.manifest for one in decisions if one.action is Action.RUN and one.manifest]
    if len(manifests) > 1:
        raise Decline(
            f"The files make {len(manifests)} cases for the route {route}. Give each study, or "
            "each contoured region of one, a row of its own."
        )
    if not manifests:
        reasons = [one.reason for one in decisions if one.action is Action.DECLINE]
        raise Decline(reasons[0] if reasons else "There is no DICOM image among the files.")
    return load_case(manifests[0], files.read, settings.lesion_names)[0]


def shortened(names: list[str]) -> list[str]:
    rest = len(names) - _MOST_LISTED
    return [*names[:_MOST_LISTED], f"and {rest} more"] if rest > 1 else names


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or "the zip is damaged or incomplete"
