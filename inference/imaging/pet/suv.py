"""Computes the factor that takes each slice of a PET to SUV by body weight, in g/mL.

The rules are those of the manual of IBSI's SUV reference objects
(https://github.com/oncoray/suv_computation).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean

from inference.dicom.elements import Elements, PrivateTag
from inference.dicom.pet import PetParameters, units_of
from inference.errors import Decline
from inference.imaging.pet.decay import (
    CURE,
    SliceTiming,
    acquisition_starts_s,
    half_life_of,
    injection_of,
    reference_times,
    since_injection_s,
)
from inference.imaging.volume import Volume

# The least and the most that are plausible
WEIGHT_KG = (2, 400)
HEIGHT_CM = (40, 250)
DOSE_MBQ = (3, 5000)
# No other vendor uses this group, so a block with no creator is taken whoever the maker is.
_PHILIPS_TO_SUV = PrivateTag(0x7053, "PHILIPS PET PRIVATE GROUP", 0x00, maker="")
_PHILIPS_TO_BQML = _PHILIPS_TO_SUV._replace(offset=0x09)


@dataclass(frozen=True)
class SuvScaling:
    """Says how a PET's slices are scaled to SUV, and from which inputs."""

    factors: Sequence[float]  # Each slice's rescaled values are multiplied by its factor.
    basis: str  # The reference time, dose and weight, in words
    is_scanners: bool = False  # The scanner has put the dose, time and weight into the values.


def suv_factors(
    views: Sequence[Elements], timings: Sequence[SliceTiming], pet: PetParameters
) -> SuvScaling:
    """Return each slice's factor to SUV. Raises `Decline`, naming the attribute at fault."""
    units, suv_type, mappings = units_of(views[0])
    if mappings and any(units_of(view)[:2] != (units, suv_type) for view in views):
        raise Decline(
            "The frames' RealWorldValueMappingSequence (0040,9096) gives different units. Send "
            "the series as the scanner wrote it, or as classic PET images.",
            "invalid_value_mapping",
        )
    if units == "BQML":
        return _from_activity(timings, pet)
    if units == "CNTS":
        return _from_philips_counts(views, timings, pet, suv_type)
    if units == "GML" and suv_type in ("", "BW"):
        return SuvScaling([1.0] * len(views), "SUVbw as the scanner computed it", is_scanners=True)
    if units in ("GML", "CM2ML"):
        return _from_other_suv(views, pet, "BSA" if units == "CM2ML" else suv_type)
    raise Decline(
        f"Units (0054,1001) is {units[:16] or 'missing'}, from which no SUV follows. Send the "
        "attenuation-corrected series, in Bq/mL.",
        "unusable_units",
    )


def proportional_factors(
    scan: Sequence[Sequence[SliceTiming]], pet: PetParameters
) -> list[list[float]]:
    """Return factors that correct all slices of a scan's series for decay to one time.

    That makes them comparable with each other, which is all that a PET with no SUV needs.
    """
    unchanged = [[1.0] * len(series) for series in scan]
    correction = scan[0][0].correction
    has_own_times = correction == "NONE" or (correction == "START" and len(scan) > 1)
    if not has_own_times or len({one.acquired for series in scan for one in series}) == 1:
        return unchanged
    try:
        half_life_s = half_life_of(pet)
        moments = [reference_times(series, half_life_s)[0] for series in scan]
    except Decline:
        if correction == "NONE":
            raise
        return unchanged  # Each series is consistent in itself, so ratios within it are right.
    first = moments[0][0]
    return [[2 ** min(one.after(first) / half_life_s, 100) for one in own] for own in moments]


def looks_like_suv(pet: Volume) -> bool:
    """Return whether a PET's values can be SUVs.

    No patient has a litre at an SUV over 100, and nearly every scan in Bq/mL has.
    """
    sample = pet.crop((slice(None, None, 3),) * 3)
    hot = int((sample.array > 100).sum())
    return hot * sample.grid.voxel_ml < 1000 and hot < 0.1 * sample.array.size


def _from_activity(timings: Sequence[SliceTiming], pet: PetParameters) -> SuvScaling:
    """Return the scaling of a PET in Bq/mL: the weight over the decayed dose."""
    weight_kg = _weight_kg(pet)
    dose_mbq = (pet.dose_bq or 0) / 1e6
    if 0 < dose_mbq < 1e-3:
        raise Decline(
            f"RadionuclideTotalDose (0018,1074) is {pet.dose_bq:g}, which may be mCi or MBq. It "
            f"must be in Bq. {CURE}",
            "ambiguous_dose",
        )
    _require_plausible(dose_mbq, DOSE_MBQ, "RadionuclideTotalDose (0018,1074)", "MBq", "dose")
    undecayed = weight_kg / dose_mbq / 1000
    basis = f"SUVbw from {weight_kg:g} kg and {dose_mbq:.1f} MBq"
    corrections = {timing.correction for timing in timings}
    if corrections == {"ADMIN"}:
        return SuvScaling([undecayed] * len(timings), f"{basis}, with decay to the injection")
    if corrections not in ({"START"}, {"NONE"}):
        raise Decline(
            "DecayCorrection (0054,1102) is missing, or is not one of START, ADMIN and NONE "
            f"throughout. {CURE}",
            "no_decay_correction",
        )
    half_life_s, injection = half_life_of(pet), injection_of(pet, timings[0].utc_offset_s)
    moments, reference = reference_times(timings, half_life_s)
    elapsed_s = {one: since_injection_s(one, injection, half_life_s) for one in set(moments)}
    # A dynamic scan may start before the injection, but no scan ends before it.
    if max(acquisition_starts_s(timings, pet) or elapsed_s.values()) <= 0:
        raise Decline(
            f"RadiopharmaceuticalStartTime (0018,1072) is {injection}, which is not before the "
            f"scan. {CURE}",
            "injection_after_scan",
        )
    return SuvScaling(
        [undecayed * 2 ** (elapsed_s[moment] / half_life_s) for moment in moments],
        f"{basis} at {injection}, decayed to {reference}; half-life {half_life_s:.0f} s",
    )


def _from_philips_counts(
    views: Sequence[Elements], timings: Sequence[SliceTiming], pet: PetParameters, suv_type: str
) -> SuvScaling:
    """Return the scaling of a PET in counts, from Philips' private factor to SUV or to Bq/mL."""
    to_suv = [view.number(_PHILIPS_TO_SUV) or 0 for view in views]
    if min(to_suv) > 0 and suv_type in ("", "BW"):
        return SuvScaling(to_suv, "SUVbw by the scanner's own factor (7053,1000)", is_scanners=True)
    to_bqml = [view.number(_PHILIPS_TO_BQML) or 0 for view in views]
    if min(to_bqml) <= 0:
        raise Decline(
            "Units (0054,1001) is CNTS, and Philips' scale factors (7053,1000) and (7053,1009) are "
            "missing or zero. Send the series with its private attributes, or in Bq/mL.",
            "no_counts_factor",
        )
    activity = _from_activity(timings, pet)
    factors = [a * b for a, b in zip(to_bqml, activity.factors, strict=True)]
    return SuvScaling(factors, f"{activity.basis}; Bq/mL by the scanner's factor (7053,1009)")


def _from_other_suv(views: Sequence[Elements], pet: PetParameters, suv_type: str) -> SuvScaling:
    """Return the scaling of a PET that holds SUV by lean mass, ideal mass or surface area."""
    weight_kg, height_cm = _weight_kg(pet), _stated_height_cm(views[0])
    _require_plausible(height_cm, HEIGHT_CM, "PatientSize (0010,1020)", "cm", "height")
    if suv_type == "BSA":
        area_cm2 = 1e4 * 0.007184 * height_cm**0.725 * weight_kg**0.425  # Du Bois
        factor = 1000 * weight_kg / area_cm2
    else:
        factor = weight_kg / reference_mass_kg(
            suv_type, weight_kg, height_cm, views[0].text("PatientSex")
        )
    basis = (
        f"SUVbw from the scanner's SUV{suv_type.lower()}, {weight_kg:g} kg and {height_cm:.0f} cm"
    )
    return SuvScaling([factor] * len(views), basis, is_scanners=True)


def plausible_height_cm(view: Elements) -> float | None:
    """Return the patient's height, or None if it is missing or is no person's."""
    height_cm = _stated_height_cm(view)
    return height_cm if HEIGHT_CM[0] <= height_cm <= HEIGHT_CM[1] else None


def _stated_height_cm(view: Elements) -> float:
    """Return PatientSize, which should be in metres but is often in centimetres, or 0."""
    size = view.number("PatientSize") or 0
    return size if size > 3 else size * 100


def reference_mass_kg(suv_type: str, weight_kg: float, height_cm: float, sex: str) -> float:
    """Return the lean or ideal mass on which an SUVType is based (PS3.3, section C.8.9.1.1.3)."""
    squared = (weight_kg / height_cm) ** 2
    bmi = weight_kg / (height_cm / 100) ** 2
    james_female = 1.07 * weight_kg - 148 * squared
    by_type = {
        "LBM": (1.10 * weight_kg - 120 * squared, james_female),
        "LBMJAMES128": (1.10 * weight_kg - 128 * squared, james_female),
        "LBMJANMA": (9270 * weight_kg / (6680 + 216 * bmi), 9270 * weight_kg / (8780 + 244 * bmi)),
        "IBW": (48 + 1.06 * (height_cm - 152), 45.5 + 0.91 * (height_cm - 152)),
    }
    if suv_type not in by_type:
        raise Decline(
            f"SUVType (0054,1006) is {suv_type[:16]}, which is unknown. Send Bq/mL.",
            "unknown_suv_type",
        )
    male, female = by_type[suv_type]
    norm_kg = {"M": male, "F": female, "O": mean((male, female))}.get(sex.upper())
    if norm_kg is None:
        raise Decline(
            f"PatientSex (0010,0040) is missing, and SUVType {suv_type} needs it. {CURE}", "no_sex"
        )
    if norm_kg < 1:
        raise Decline(
            f"PatientWeight and PatientSize give no {suv_type} above zero. Send Bq/mL.",
            "implausible_lean_mass",
        )
    return norm_kg


def _weight_kg(pet: PetParameters) -> float:
    """Return the patient's weight. Raises `Decline` if it is missing or implausible."""
    return _require_plausible(
        pet.weight_kg or 0, WEIGHT_KG, "PatientWeight (0010,1030)", "kg", "weight"
    )


def _require_plausible(
    value: float, limits: tuple[float, float], attribute: str, unit: str, quantity: str
) -> float:
    """Return `value`, or raise `Decline` if it is zero or outside `limits`.

    `attribute` and `unit` stand in the message, and `quantity` in the reason code.
    """
    if not value:
        raise Decline(
            f"{attribute} is missing or zero, so there is no SUV. {CURE}", f"no_{quantity}"
        )
    if not limits[0] <= value <= limits[1]:
        raise Decline(
            f"{attribute} gives {value:g} {unit}, outside the plausible {limits[0]} to "
            f"{limits[1]} {unit}, so there is no SUV. {CURE}",
            f"implausible_{quantity}",
        )
    return value
