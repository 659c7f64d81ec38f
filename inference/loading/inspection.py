"""Works out what `inspect` says of each series in some files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from inference.dicom.series import Series, SeriesKind, describe
from inference.loading.files import Files
from inference.routing import Action, Decision, RoutingSettings
from inference.routing.mr import sequence_of


@dataclass(frozen=True)
class RoiEntry:
    """Names one ROI of a contour object, and says whether it counts as a lesion."""

    name: str
    is_lesion: bool


@dataclass(frozen=True)
class Entry:
    """Holds what `inspect` says of one series. `inspect --json` prints these fields."""

    series_uid: str
    study_uid: str
    series_number: int | None
    modality: str
    description: str
    instances: int
    shape: tuple[int, ...] | None  # Slices, rows, columns
    spacing_mm: tuple[float, ...] | None
    tracer: str | None
    sequence: str | None
    sequence_basis: str | None
    contours: tuple[RoiEntry, ...]
    action: Action
    route: str | None
    reason: str
    notes: list[str]
    nifti: list[str] = field(default_factory=list)  # The files that were written


def inspect_files(
    files: Files, settings: RoutingSettings, route: str | None, tracer: str | None
) -> dict[Series, Entry]:
    """Route the files and return an entry for each series, study by study, by series number."""
    decisions = files.decisions(settings, route, tracer)
    # A series can be in several decisions, and the one that does most speaks for it.
    decisions.sort(key=lambda one: (one.action is Action.RUN, one.action is Action.DECLINE))
    by_series = {uid: one for one in decisions for uid in one.series_uids}
    entries = {
        series: _entry_for(series, by_series[series.uid], settings)
        for headers in files.studies().values()
        for series in describe(headers)
    }
    # A route that finds no series at all declines under the identity of some other one.
    lacks = {
        d.manifest.identity_uid: d.reason for d in decisions if d.manifest and not d.series_uids
    }
    for series, entry in entries.items():
        if lack := lacks.get(series.header.sop_uid):
            entry.notes.append(lack)
    return entries


def _entry_for(series: Series, decision: Decision, settings: RoutingSettings) -> Entry:
    """Return the entry for a series, given the decision that speaks for it."""
    header, grid, manifest = series.header, series.grid, decision.manifest
    is_mr = series.kind is SeriesKind.IMAGE and series.modality == "MR"
    recognition = sequence_of(series, settings) if is_mr else None
    fault = "" if series.reason in decision.reason else series.reason
    return Entry(
        series_uid=series.uid,
        study_uid=header.study_uid,
        series_number=header.series_number,
        modality=series.modality,
        description=header.series_description,
        instances=len(series.headers),
        shape=grid.shape if grid else None,
        spacing_mm=tuple(grid.spacing_mm.round(4).tolist()) if grid else None,
        tracer=series.tracer or (manifest.tracer if manifest and header.pet else None),
        sequence=recognition.name if recognition else None,
        sequence_basis=recognition.basis if recognition else None,
        contours=_roi_entries(series, settings.lesion_names),
        action=decision.action,
        route=decision.route,
        reason=decision.reason,
        notes=list(filter(None, (fault, *series.notes))),
    )


def _roi_entries(series: Series, lesion_names: Sequence[str]) -> tuple[RoiEntry, ...]:
    """Return an entry for each ROI in a series of contour objects."""
    entries = []
    for facts in filter(None, (header.contour for header in series.headers)):
        lesions = set(facts.lesions(lesion_names))
        entries += [RoiEntry(roi.label, roi in lesions) for roi in facts.rois]
    return tuple(entries)
