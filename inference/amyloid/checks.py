"""Each check passes, warns or raises `Decline`.

Most faults raise the SUVR: FDG, an early frame and a dim or missing cerebellum all read as
positive. So whatever is doubtful is declined.
"""

from __future__ import annotations

import numpy as np

from inference.amyloid.atlas import MNI
from inference.amyloid.centiloid import Tracer
from inference.amyloid.frames import LateImage
from inference.amyloid.regions import Regions
from inference.amyloid.registration import Fit
from inference.errors import Decline, WrongAnatomy
from inference.findings import Check

READ_VISUALLY = "Read the scan visually."
LEAST_CORRELATION = 0.75
LEAST_COVERAGE = 0.97
GREY_TO_WHITE = (0.3, 0.8)
LEAST_SYMMETRY = 0.82
LEAST_POSITIVE_CORTEX_TO_WHITE = 0.58
MOST_MOTION_MM = 8


def check_timing(start_min: float | None, tracer: Tracer) -> Check:
    opens, closes = tracer.window_min
    window = f"the window of {tracer.label} is {opens} to {closes} min"
    if start_min is None:
        return Check("Uptake time", False, f"Unknown; {window}, and other times shift the value.")
    began = f"{start_min:.0f} min after injection"
    if not 0.55 * opens <= start_min <= closes + 50:
        raise Decline(
            f"The scan began {began}, but {window}. Send the late-phase series, or correct the "
            "injection time at the scanner and send the study again."
        )
    if opens - 10 <= start_min <= closes:
        return Check("Uptake time", True, began)
    effect = "low" if start_min < opens else "high"
    return Check("Uptake time", False, f"{began}, but {window}. The value may read {effect}.")


def check_motion(image: LateImage) -> Check:
    detail = f"{image.frames} frames aligned, by up to {image.motion_mm:.1f} mm"
    if image.motion_mm <= MOST_MOTION_MM:
        return Check("Head motion", True, detail)
    raise Decline(
        f"The head moved {image.motion_mm:.0f} mm between frames (limit {MOST_MOTION_MM}), so "
        "their attenuation correction does not fit. Reconstruct the still frames as one image."
    )


def check_registration(fit: Fit) -> Check:
    inside = fit.seen & (fit.lattice.outside_mm < 2)
    correlation = np.corrcoef(fit.scan[inside], fit.model[inside])[0, 1]
    if not correlation >= LEAST_CORRELATION:
        raise WrongAnatomy("The PET does not fit a brain. Send the late-phase brain series.")
    return Check("Registration", True, f"correlation {correlation:.2f} with the template")


def check_coverage(image: np.ndarray, regions: Regions) -> Check:
    for name, mask in (("cerebellum", regions.cerebellum), ("cortex", regions.cortex)):
        covered = float(np.mean(image[mask] > 0))
        if covered < LEAST_COVERAGE:
            raise Decline(
                f"Only {covered:.0%} of the {name} is in the scan ({LEAST_COVERAGE:.0%} is "
                "needed). Send a series that reaches from the vertex to below the cerebellum."
            )
    return Check("Coverage", True, "cortex and cerebellum are in the field of view")


def check_pattern(suvr: np.ndarray, regions: Regions) -> Check:
    """Late amyloid tracers stay in white matter and leave the cerebellar cortex, plaques or not."""
    ratio = np.nanmean(suvr[regions.cerebellar_grey]) / np.nanmean(suvr[regions.white])
    low, high = GREY_TO_WHITE
    detail = f"cerebellar cortex is {ratio:.2f} of white matter (expected {low} to {high})"
    if ratio > high:
        raise Decline(
            f"The uptake looks like FDG or an early perfusion frame: {detail}. Check the tracer, "
            "and send the attenuation-corrected late-phase series."
        )
    if ratio < low:
        raise Decline(
            f"The cerebellum is too faint to be the reference: {detail}. Check the attenuation "
            "correction, and that the series holds the whole cerebellum."
        )
    return Check("Uptake pattern", True, detail)


def check_reference(suvr: np.ndarray, regions: Regions) -> Check:
    sides = [np.nanmean(suvr[side]) for side in halves(regions.cerebellum)]
    detail = f"the fainter hemisphere has {min(sides) / max(sides):.0%} of the other's uptake"
    if min(sides) < LEAST_SYMMETRY * max(sides):
        raise Decline(
            f"The cerebellum cannot be the reference: {detail} ({LEAST_SYMMETRY:.0%} is needed). "
            f"Look for an infarct, surgery or a shifted attenuation map. {READ_VISUALLY}"
        )
    return Check("Cerebellum", True, detail)


def check_positive(suvr: np.ndarray, regions: Regions) -> Check:
    """A second opinion that does not use the cerebellum."""
    ratio = np.nanmean(suvr[regions.cortex]) / np.nanmean(suvr[regions.white])
    detail = f"cortex is {ratio:.2f} of white matter"
    if ratio < LEAST_POSITIVE_CORTEX_TO_WHITE:
        raise Decline(
            f"The SUVR is high, but {detail}, as in a negative scan. A faint cerebellum can cause "
            f"this: check the attenuation correction. {READ_VISUALLY}"
        )
    return Check("Grey-white contrast", True, f"{detail}, which fits a raised load")


def halves(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The patient's right and left."""
    side = np.arange(MNI.shape[2]) - MNI.shape[2] // 2
    return mask & (side < 0), mask & (side > 0)
