"""From a PET to its SUVR image in MNI space: spatial normalisation, then count normalisation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from inference.amyloid import checks
from inference.amyloid.centiloid import TRACERS, AmyloidTracer
from inference.amyloid.frames import late_image
from inference.amyloid.site import SuvrMethod
from inference.brain.atlas import MNI, atlas
from inference.brain.registration import register
from inference.brain.sampling import smoothed
from inference.case import Case
from inference.errors import Decline
from inference.findings import Check
from inference.imaging.volume import Volume

_NETWORK_BOX = (slice(19, 87), slice(13, 108), slice(13, 92))
"""SPM's bounding box in `MNI`: z −50 to 84, y 76 to −112 and x 78 to −78."""


@dataclass(frozen=True)
class NormalisedScan:
    image: np.ndarray  # SUVR on `MNI`; NaN outside the field of view
    method: SuvrMethod
    checks: tuple[Check, ...]

    @property
    def suvr(self) -> float:
        return self.mean(self.method.regions.cortex)

    def mean(self, mask: np.ndarray) -> float:
        return float(np.nanmean(self.image[mask]))

    def network_input(self, smoothing_fwhm_mm: float) -> np.ndarray:
        """95 × 79 × 68: front to back, right to left, and upwards."""
        image = smoothed(Volume(np.nan_to_num(self.image), MNI), smoothing_fwhm_mm).array
        stripped = image * atlas().brain
        return np.ascontiguousarray(stripped[_NETWORK_BOX].transpose(1, 2, 0))


def normalise(case: Case, method: SuvrMethod) -> NormalisedScan:
    tracer, regions = _tracer_of(case), method.regions
    late = late_image(case, tracer)
    passed = [checks.check_timing(late.start_min, tracer)]
    if late.frames > 1:
        passed.append(checks.check_motion(late))
    registration = register(late.head, method.template)
    image = registration.fit.transform.resample(late.head.volume, MNI).array
    checks.require_head(registration.fit)
    passed.append(checks.check_coverage(image, regions))
    checks.require_no_focus(registration.fit)
    passed.append(checks.check_registration(registration))
    passed += [checks.check_pattern(image, regions), checks.check_reference(image, regions)]
    image /= np.nanmean(image[regions.cerebellum])
    return NormalisedScan(image, method, tuple(passed))


def _tracer_of(case: Case) -> AmyloidTracer:
    if case.tracer not in TRACERS:
        raise Decline(
            f"The tracer is {case.tracer or 'unknown'}, and each has its own Centiloid line. "
            f"Name one of {', '.join(TRACERS)} in the header, by the called AE title or with "
            "--tracer.",
            "unknown_amyloid_tracer",
        )
    return TRACERS[case.tracer]
