"""Calibrates the series of one PET scan, and says how and when it was acquired."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from inference.case import PetFacts, TypedSuvInputs
from inference.dicom.elements import Elements
from inference.dicom.pet import PetParameters
from inference.errors import Decline
from inference.imaging.pet.decay import SliceTiming, acquisition_starts_s, read_timing
from inference.imaging.pet.suv import (
    SuvScaling,
    plausible_height_cm,
    proportional_factors,
    suv_factors,
)


class TimeSpan(NamedTuple):
    """Says when an image was acquired. What the headers do not tell is None."""

    start_min: float | None  # After the injection
    duration_min: float | None


@dataclass(frozen=True)
class CalibratedSeries:
    """Says how the slices of one PET series are scaled, and when they were acquired."""

    factors: Sequence[float]  # Each slice's real values are multiplied by its factor.
    facts: PetFacts
    spans: Sequence[TimeSpan]  # One for each time frame


class PetSeries(NamedTuple):
    """Holds the attributes of the slices of one PET series, one time frame after the other."""

    views: Sequence[Elements]
    parameters: PetParameters
    frame_count: int


def calibrate(
    scan: Sequence[PetSeries], needs_suv: bool, typed: TypedSuvInputs | None = None
) -> list[CalibratedSeries]:
    """Scale each series of one scan to SUV, by its own dose and its own time of decay correction.

    If any of them has no SUV, this raises `Decline` when it `needs_suv`. Otherwise all of them
    stay in the scanner's units, corrected for decay to one time.
    """
    stated = scan[0].parameters
    if typed:
        scan = [one._replace(parameters=_with_typed(one.parameters, typed)) for one in scan]
    timings = [[read_timing(view) for view in one.views] for one in scan]
    try:
        scalings = [
            suv_factors(one.views, own, one.parameters)
            for one, own in zip(scan, timings, strict=True)
        ]
        is_suv = True
    except Decline as why:
        if needs_suv or len({one.parameters.units for one in scan}) > 1:
            raise
        factors = proportional_factors(timings, scan[0].parameters)
        scalings, is_suv = [SuvScaling(own, f"No SUV: {why}") for own in factors], False
    if typed and scalings[0].is_scanners and _contradicts(typed, stated):
        raise Decline(
            "The scanner has computed these SUVs from the header's weight, dose and time, so a "
            "typed value cannot correct them. Clear it, or send the series in Bq/mL.",
            "typed_value_unusable",
        )
    calibrated = []
    for one, own, scaling in zip(scan, timings, scalings, strict=True):
        pet = one.parameters
        whole, *spans = _time_spans(own, pet, one.frame_count)
        dose_mbq = pet.dose_bq / 1e6 if pet.dose_bq else None
        weight_kg, height_cm = pet.weight_kg or None, plausible_height_cm(one.views[0])
        facts = PetFacts(is_suv, weight_kg, dose_mbq, *whole, scaling.basis, height_cm)
        calibrated.append(CalibratedSeries(scaling.factors, facts, spans))
    return calibrated


def _with_typed(pet: PetParameters, typed: TypedSuvInputs) -> PetParameters:
    """Return a header's parameters with the typed values in place of its own."""
    injected = pet.injected
    if typed.injected_at:
        day, time = pet.injected[0][:8], f"{typed.injected_at:%H%M%S}"
        injected = (day + time if len(day) == 8 else "", time)
    dose_bq = typed.dose_mbq * 1e6 if typed.dose_mbq else pet.dose_bq
    weight_kg = typed.weight_kg or pet.weight_kg
    return replace(pet, weight_kg=weight_kg, dose_bq=dose_bq, injected=injected)


def _contradicts(typed: TypedSuvInputs, stated: PetParameters) -> bool:
    """Return whether a value is typed for which the header has one too."""
    return bool(
        (typed.weight_kg and stated.weight_kg)
        or (typed.dose_mbq and stated.dose_bq)
        or (typed.injected_at and any(stated.injected))
    )


def _time_spans(
    timings: Sequence[SliceTiming], pet: PetParameters, frame_count: int
) -> list[TimeSpan]:
    """Return the span of the whole series, followed by that of each of its time frames."""
    starts_s = acquisition_starts_s(timings, pet)
    starts = np.array(starts_s or [0.0] * len(timings)).reshape(frame_count, -1) / 60
    durations = np.array([timing.duration_s or np.nan for timing in timings]) / 60
    ends = starts + durations.reshape(starts.shape)

    def span(frames: slice | int) -> TimeSpan:
        start = float(starts[frames].min())
        duration = float(ends[frames].max()) - start
        return TimeSpan(start if starts_s else None, None if np.isnan(duration) else duration)

    return [span(slice(None)), *map(span, range(frame_count))]
