"""Writes the volumes and contours of inspected series as NIfTI files."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import chain, count
from pathlib import Path

from inference.dicom.header import Header
from inference.dicom.series import Series, SeriesKind
from inference.errors import Decline
from inference.imaging.contours.masks import is_drawn_on, lies_on, read_rois
from inference.imaging.contours.target import Target
from inference.imaging.nifti import write_nifti
from inference.imaging.reader import read_image
from inference.imaging.volume import Grid, Volume
from inference.loading.files import Files
from inference.loading.inspection import Entry

_UNSAFE_IN_NAMES = re.compile(r'[\x00-\x1f\x7f-\x9f/\\:*?"<>|]|^\.+')
_LONGEST_PART_BYTES = 100


class _NiftiFolder:
    """Gives each volume a file of its own, whatever the headers call it."""

    def __init__(self, path: Path) -> None:
        path.mkdir(parents=True, exist_ok=True)
        self._path = path
        self._taken: set[str] = set()  # In lower case, as some file systems compare names

    def write(self, volume: Volume, *parts: str) -> str:
        """Write a volume to a new file that is named after `parts`, and return the file's name."""
        safe = (_UNSAFE_IN_NAMES.sub("_", part).encode()[:_LONGEST_PART_BYTES] for part in parts)
        stem = ".".join(part.decode(errors="ignore") for part in safe)
        names = (f"{stem}{suffix}.nii.gz" for suffix in chain([""], (f"-{n}" for n in count(2))))
        name = next(name for name in names if name.lower() not in self._taken)
        self._taken.add(name.lower())
        write_nifti(volume, self._path / name)
        return name


def export_nifti(files: Files, entries: Mapping[Series, Entry], path: Path) -> None:
    """Write every volume and ROI into the folder `path`.

    Each series' entry is given the names of its files, and notes on what could not be written.
    """
    folder = _NiftiFolder(path)
    grids: dict[str, dict[Series, Grid]] = defaultdict(dict)  # By study
    for series, entry in entries.items():
        if series.kind is SeriesKind.IMAGE and (grid := _write_image(files, series, entry, folder)):
            grids[entry.study_uid][series] = grid
    for series, entry in entries.items():
        for header in series.headers if series.kind is SeriesKind.CONTOUR else ():
            _write_contours(files, header, entry, grids[entry.study_uid], folder)


def _write_image(files: Files, series: Series, entry: Entry, folder: _NiftiFolder) -> Grid | None:
    """Write a series' volume and return its grid, or note why that failed and return None."""
    try:
        image = read_image(series.sop_uids, files.read)
    except Decline as why:
        entry.notes.append("No NIfTI file." + ("" if series.reason else f" {why}"))
        return None
    entry.nifti.append(folder.write(image.volume, series.uid))
    if series.header.pet:
        entry.notes.append(image.pet.basis)
    if image.frames:
        entry.notes.append(f"The NIfTI file holds the last of {len(image.frames)} time frames.")
    return image.volume.grid


def _write_contours(
    files: Files, contour: Header, entry: Entry, grids: Mapping[Series, Grid], folder: _NiftiFolder
) -> None:
    """Write each ROI on the series that it names, or else on each in its frame of reference."""
    under = [series for series in grids if lies_on(contour, series.header)]
    if not under:
        entry.notes.append("No NIfTI file: no volume lies in its frame of reference.")
    for series in [one for one in under if is_drawn_on(contour, one.header)] or under:
        try:
            target = Target(series.headers, grids[series])
            for outcome in read_rois(files.read(contour.sop_uid), [target]):
                name = outcome.roi.label
                if outcome.mask:
                    entry.nifti.append(folder.write(outcome.mask, series.uid, name))
                else:
                    entry.notes.append(f'No NIfTI file for "{name}": {outcome.reason}.')
        except Decline as why:
            entry.notes.append(f"No NIfTI file. {why}")
