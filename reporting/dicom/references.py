"""Describes the source series, and encodes the references that results make to its images."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from inference.imaging.source import Source, SourceFrame
from inference.imaging.volume import Grid
from reporting.dicom.encoding import item
from reporting.values import Reference


class UnusableSource(Exception):
    """The source's tags don't allow a reference to it. The message holds none of their values."""


@dataclass(frozen=True)
class SourceSeries:
    """What a result needs to know of a series in order to refer to it and lie on it."""

    study_uid: str
    series_uid: str
    frame_of_reference_uid: str
    is_lossy: bool
    grid: Grid
    frames: tuple[SourceFrame, ...]

    @classmethod
    def of(cls, source: Source) -> SourceSeries:
        """Describe a source, of which only one instance is parsed. Raises `UnusableSource`."""
        first = source.dataset(source.frames[0].sop_uid)
        for keyword in ("StudyInstanceUID", "SeriesInstanceUID"):
            if not first.get(keyword):
                raise UnusableSource(f"the images have no {keyword}")
        if source.grid.shape != (len(source.frames), first.get("Rows"), first.get("Columns")):
            raise UnusableSource("the images' Rows and Columns are not those of the volume")
        return cls(
            first.StudyInstanceUID,
            first.SeriesInstanceUID,
            first.get("FrameOfReferenceUID") or "",
            first.get("LossyImageCompression") == "01",
            source.grid,
            source.frames,
        )

    @property
    def instances(self) -> list[Reference]:
        """Return a reference to each instance of the series, once even if it has many frames."""
        unique = dict.fromkeys((frame.sop_class_uid, frame.sop_uid) for frame in self.frames)
        return [Reference(*uids, self.series_uid) for uids in unique]


def frame_item(frame: SourceFrame, **more: Any) -> bytes:
    """Return an encoded item that refers to one image or frame, with any further elements."""
    return item(
        ReferencedSOPClassUID=frame.sop_class_uid,
        ReferencedSOPInstanceUID=frame.sop_uid,
        ReferencedFrameNumber=frame.frame_number,
        **more,
    )


def series_items(references: Iterable[Reference], instances_keyword: str) -> list[bytes]:
    """Return an encoded item for each series, which lists its instances under that keyword."""
    by_series: dict[str, list[bytes]] = {}
    for each in references:
        instance = frame_item(SourceFrame(each.sop_class_uid, each.sop_uid, None))
        by_series.setdefault(each.series_uid, []).append(instance)
    return [
        item(SeriesInstanceUID=uid, **{instances_keyword: instances})
        for uid, instances in by_series.items()
    ]


def study_item(study_uid: str, references: Iterable[Reference]) -> bytes:
    """Return an encoded item that lists a study's instances by series (PS3.3 C.17.2.1)."""
    series = series_items(references, "ReferencedSOPSequence")
    return item(StudyInstanceUID=study_uid, ReferencedSeriesSequence=series)
