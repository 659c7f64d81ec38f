"""From a case to its tumour burden: the same steps for a report and for a model's inputs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from inference.burden.edits import Review, review
from inference.burden.measure import Burden, measure
from inference.burden.segmentation import TumourMask, segment
from inference.burden.segmenter import segment_outside
from inference.burden.settings import FdgSettings, Thresholds
from inference.case import PET, Case
from inference.errors import Decline
from inference.imaging.spheres import sphere_means
from inference.imaging.volume import Volume
from inference.imaging.voxels import Voxels

LIVER_SPHERE_MM = 30.0


@dataclass(frozen=True)
class BurdenAnalysis:
    pet: Volume  # With its axes towards the head, the back and the left
    settings: FdgSettings
    segmentation: TumourMask
    automatic: Voxels
    review: Review
    burden: Burden
    liver_suv: float | None

    @property
    def is_by_rule(self) -> bool:
        """The lesions are those of our own rules, not a reader's or an outside segmenter's."""
        return not (self.review.replacement or self.settings.segmenter)

    def burden_at(self, thresholds: Thresholds) -> Burden:
        """A model that was trained with other thresholds than the site's gets its own lesions."""
        wanted = thresholds.suv_threshold, thresholds.min_lesion_ml
        is_same = wanted == (self.settings.suv_threshold, self.settings.min_lesion_ml)
        if is_same or not self.is_by_rule:
            return self.burden
        return measure(self.pet, segment(self.pet, *wanted).lesions)


def analyse(case: Case, settings: FdgSettings) -> BurdenAnalysis:
    if PET not in case.volumes or not case.pet.is_suv:
        raise Decline(
            "Tumour burden needs a PET in SUV. Send one with its dose, time and weight.", "no_suv"
        )
    pet = case.volumes[PET].reoriented()
    segmentation = segment(pet, settings.suv_threshold, settings.min_lesion_ml)
    automatic = segmentation.lesions
    if settings.segmenter:
        automatic = segment_outside(pet, settings.segmenter, settings.segmenter_limit_s)
    reviewed = review(case.contours, automatic, settings.lesion_labels)
    lesions = reviewed.replacement.voxels if reviewed.replacement else automatic
    liver_suv = None
    if (liver_lps := segmentation.anatomy.liver_lps) is not None:
        index = np.rint(pet.grid.to_index(liver_lps)).astype(int)
        liver_suv = float(sphere_means(pet, index[:, None], LIVER_SPHERE_MM / 2)[0])
    burden = measure(pet, lesions)
    return BurdenAnalysis(pet, settings, segmentation, automatic, reviewed, burden, liver_suv)
