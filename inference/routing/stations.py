"""Finds the series that continue a body scan, such as the legs after the trunk."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from inference.dicom.series import Series
from inference.dicom.stacks import plane_normal
from inference.routing.completion import idle_time_s, label
from inference.routing.overlap import share_plane
from inference.routing.reconstruction import TRUNK_MM, is_named_legs
from inference.routing.study import PatientStudy, frame_of_reference, listed

# A series that reaches less far beyond the others is another reconstruction of the same range.
_LEAST_NEW_MM = 50
_LONGEST_LEGS_MM = 1400  # Longer than any legs, and shorter than nearly any adult
_SAME_INPUT = 0.02  # Weights or doses within this share of each other are the same.


@dataclass
class Scan:
    """Gathers the series that are analysed as one scan, and what the report must say of them."""

    parts: list[Series]  # The first gives the grid and the results' identity.
    notes: list[str] = field(default_factory=list)
    omissions: list[str] = field(default_factory=list)  # Each becomes a failed check.
    awaits: str = ""  # What may still come, if the job should wait for it
    wait_s: float = 0.0


class _Range(NamedTuple):
    """Holds the heights, towards the head, between which a series' slices lie."""

    low_mm: float
    high_mm: float


def body_scan(best: Series, others: Sequence[Series], study: PatientStudy) -> Scan:
    """Return `best` with those of `others`, which are in order of rank, that continue it."""
    scan = Scan([best])
    # Of two reconstructions of the legs, the one that is made like the trunk is taken.
    others = sorted(others, key=lambda one: _method(one) != _method(best))
    for series in sorted(others, key=lambda one: not study.progress(one).is_ready):
        if not _continues(series, scan.parts):
            continue
        state = study.progress(series)
        if state.wait_s is not None:
            scan.awaits, scan.wait_s = f"the rest of {label(series)}", state.wait_s
        elif state.has_failed:
            scan.omissions.append(f"A part of the body is not measured: {state.reason}")
        else:
            scan.parts.append(series)
    scan.omissions += _unplaced_legs(scan.parts, others)
    if len(scan.parts) > 1:
        scan.parts = _trunk_first(scan.parts)
        scan.notes.append(f"{listed(map(label, scan.parts))} are joined as one scan.")
        scan.omissions += [*_gaps(scan.parts), *_disagreements(scan.parts)]
    elif _is_legs(best) and not scan.awaits:
        left_s = study.settings.gap_s - idle_time_s(study.series_uids, study.timing)
        if left_s > 0:
            scan.awaits, scan.wait_s = f"the trunk that belongs to {label(best)}", left_s
    return scan


def _continues(series: Series, parts: Sequence[Series]) -> bool:
    """Return whether a series shows a stretch of the same body that none of `parts` shows."""
    first = parts[0]
    if not _shares_coordinates(series, first) or series.tracer not in (first.tracer, None):
        return False
    if _legs_are_misplaced(series, first):
        return False
    own, ranges = _range(series), [_range(part) for part in parts]
    shown_mm, reached_mm = 0.0, own.low_mm
    for one in sorted(ranges):
        start_mm, end_mm = max(one.low_mm, reached_mm), min(one.high_mm, own.high_mm)
        if end_mm > start_mm:
            shown_mm, reached_mm = shown_mm + end_mm - start_mm, end_mm
    is_apart = not shown_mm and all(own.low_mm > b or own.high_mm < a for a, b in ranges)
    return is_apart or own.high_mm - own.low_mm - shown_mm >= _LEAST_NEW_MM


def _is_legs(series: Series) -> bool:
    """Return whether a series is named as the legs, and is too short to be "head to legs"."""
    return is_named_legs(series) and series.extent_mm < _LONGEST_LEGS_MM


def _legs_are_misplaced(series: Series, other: Series) -> bool:
    """Return whether one of two series is the legs, but does not lie below the other's top.

    That happens when the patient is turned round and the scanner keeps the frame of reference.
    """
    if _is_legs(series) == _is_legs(other):
        return False
    legs, body = (series, other) if _is_legs(series) else (other, series)
    return _range(legs).high_mm > _range(body).high_mm - min(body.extent_mm, TRUNK_MM) / 2


def _shares_coordinates(series: Series, other: Series) -> bool:
    """Return whether two series are cross-sections of the body in one frame of reference."""
    is_axial = abs(plane_normal(other.header.frames[0].plane)[2]) > 0.9
    is_same_frame = frame_of_reference(series) == frame_of_reference(other)
    return is_same_frame and is_axial and share_plane(series, other)


def _range(series: Series) -> _Range:
    """Return the stretch of the body that those slices of a series cover that have come."""
    heights = [frame.position[2] for header in series.headers for frame in header.frames]
    return _Range(min(heights), max(heights))


def _method(series: Series) -> str:
    """Return a PET's reconstruction method and filter."""
    return series.header.pet.reconstruction if series.header.pet else ""


def _trunk_first(parts: Sequence[Series]) -> list[Series]:
    """Order stations from the head down, except that the uppermost long one comes first."""
    downwards = sorted(parts, key=lambda one: -_range(one).high_mm)
    named = [one for one in downwards if not _is_legs(one)] or downwards
    trunk = max(named, key=lambda one: min(one.extent_mm, TRUNK_MM))
    return [trunk, *(one for one in downwards if one is not trunk)]


def _unplaced_legs(parts: Sequence[Series], others: Sequence[Series]) -> list[str]:
    """Return a sentence on a series that seems to continue the scan, but cannot be joined to it.

    Such a series is named as the legs, or was acquired with the patient the other way round.
    """
    first = parts[0]
    if any(_is_legs(part) != _is_legs(first) for part in parts):
        return []
    for series in (one for one in others if one not in parts):
        if _shares_coordinates(series, first):
            is_lost = _legs_are_misplaced(series, first)
        else:
            ends = {one.header.patient_position[:2] for one in (series, first)}
            is_lost = ends == {"HF", "FF"} or _is_legs(series) != _is_legs(first)
        if is_lost:
            return [
                f"{label(series)} seems to show another part of the body, and is not measured: "
                f"its coordinates do not continue those of {label(first)}. Read it by eye."
            ]
    return []


def _gaps(parts: Sequence[Series]) -> list[str]:
    """Return a sentence on each stretch of the body between two stations that neither shows."""
    upwards = sorted(parts, key=_range)
    step_mm = max(float(part.grid.spacing_mm[0]) for part in parts if part.grid)
    lows = [_range(part).low_mm for part in upwards[1:]]
    highs = np.maximum.accumulate([_range(part).high_mm for part in upwards[:-1]])
    return [
        f"{low - high - step_mm:.0f} mm of the body below {label(part)} are in no series, and "
        "are not measured."
        for part, low, high in zip(upwards[1:], lows, highs, strict=True)
        if low - high > 2 * step_mm
    ]


def _disagreements(parts: Sequence[Series]) -> list[str]:
    """Return a sentence on each input of the SUV that differs between the stations."""
    pets = [part.header.pet for part in parts if part.header.pet]
    inputs = {
        "PatientWeight": [pet.weight_kg for pet in pets if pet.weight_kg],
        "RadionuclideTotalDose": [pet.dose_bq for pet in pets if pet.dose_bq],
    }
    return [
        f"The joined series disagree on {keyword}, and each was scaled by its own. Correct the "
        "wrong one, and send it again."
        for keyword, values in inputs.items()
        if values and max(values) > min(values) * (1 + _SAME_INPUT)
    ]
