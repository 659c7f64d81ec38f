"""Takes a case to its tumour burden, by the same steps for a report and for a model's inputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from inference.burden.body import ImagedBody, measure_body, refuse_a_wrong_weight
from inference.burden.edits import Review, review
from inference.burden.foci import MeasuredFocus, list_foci
from inference.burden.measure import Burden, MeasuredRegion, measure
from inference.burden.references import ReferenceOrgan, ReferenceUptake, find_references
from inference.burden.segmentation import TumourMask, segment, with_lesions, without_organs
from inference.burden.segmenter import run_segmenter
from inference.burden.settings import BurdenSettings, Thresholds
from inference.case import CT, PET, Case
from inference.errors import Decline
from inference.imaging.volume import Volume
from inference.imaging.voxels import Voxels
from inference.text.words import longest_in


@dataclass(frozen=True)
class BurdenAnalysis:
    """All that has been found and measured in one PET, before it is put into words."""

    pet: Volume  # Its axes run towards the head, the back and the left.
    settings: BurdenSettings
    body: ImagedBody
    segmentation: TumourMask  # Its lesions are the automatic ones, before any edits.
    organs: Mapping[str, Voxels]  # Those that an outside segmenter has marked
    review: Review
    burden: Burden
    foci: tuple[MeasuredFocus, ...]
    references: Mapping[ReferenceOrgan, ReferenceUptake]

    @property
    def is_edited(self) -> bool:
        """Whether a reader has shaped the mask."""
        return self.review.is_edited

    @property
    def counted_in_doubt(self) -> Voxels:
        """The counted voxels that may be normal uptake."""
        return self.segmentation.union(doubtful=True, counted=True) & self.burden.voxels

    def burden_at(self, thresholds: Thresholds) -> Burden:
        """Return the burden for a model, which may have been trained with other thresholds.

        The lesions of a reader or of an outside segmenter are the same for every model.
        """
        wanted = thresholds.suv_threshold, thresholds.min_lesion_ml
        is_same = wanted == (self.settings.suv_threshold, self.settings.min_lesion_ml)
        if is_same or self.is_edited or self.settings.segmenter:
            return self.burden
        mask = segment(self.pet, *wanted)
        return measure(self.pet, mask.lesions, mask.normal_uptake)

    def site_of(self, region: MeasuredRegion) -> str:
        """Name the organ that holds most of a region, or else its side and region, or return ""."""
        for name, organ in self.organs.items():
            if 2 * len(organ & region.voxels) > len(region.voxels):
                return name
        anatomy = self.segmentation.anatomy
        return anatomy.site(region.voxels).name if anatomy else ""


def analyse(case: Case, settings: BurdenSettings) -> BurdenAnalysis:
    """Find a PET's foci, apply the reader's corrections, and measure what is counted.

    Raises `Decline`, or `ToolFailure` if an outside segmenter fails.
    """
    analysis = corrected(analyse_automatically(case, settings), case)
    if not (analysis.is_edited or settings.has_automatic_mask):
        raise Decline(
            "There is no region to measure. Mark the lesions in the console, send a SEG or an "
            "RTSTRUCT with them, or set a `segmenter` for this route.",
            "no_usable_contour",
        )
    return analysis


def analyse_automatically(case: Case, settings: BurdenSettings) -> BurdenAnalysis:
    """Return the analysis before any reader's correction. Raises as `analyse` does."""
    if PET not in case.volumes or not case.pet.is_suv:
        raise Decline(
            "Tumour burden needs a PET in SUV. Send one with its dose, time and weight.", "no_suv"
        )
    pet = case.volumes[PET].reoriented()
    body = measure_body(pet)
    refuse_a_wrong_weight(body, case.pet.weight_kg)
    mask, organs = _automatic_mask(pet, case.volumes.get(CT), settings)
    burden = measure(pet, mask.lesions, mask.normal_uptake)
    foci = list_foci(pet, mask, burden, {}, settings.suv_threshold)
    masks = {name: voxels.mask() for name, voxels in organs.items()}
    references = find_references(pet, mask.anatomy, masks) if mask.anatomy else {}
    unedited = Review(burden.voxels)
    return BurdenAnalysis(pet, settings, body, mask, organs, unedited, burden, foci, references)


def corrected(automatic: BurdenAnalysis, case: Case) -> BurdenAnalysis:
    """Return an automatic analysis with the case's contours and its reader's work applied."""
    pet, settings, mask = automatic.pet, automatic.settings, automatic.segmentation
    reviewed = review(case.contours, pet, automatic.foci, settings, case.work.edits)
    moved = {
        organ: ReferenceUptake.at(pet, organ, np.array(case.work.references[organ].centre_lps))
        for organ in ReferenceOrgan
        if organ in case.work.references
    }
    analysis = replace(automatic, review=reviewed, references={**automatic.references, **moved})
    if not reviewed.is_edited:
        return analysis
    # What the reader has kept or decided on is no longer in doubt.
    decided = Voxels.union(reviewed.decided, pet.grid)
    regions = tuple(
        replace(region, voxels=region.voxels - decided) if region.doubtful else region
        for region in mask.regions
        if not (region.counted and reviewed.is_replaced)
    )
    burden = measure(pet, reviewed.counted, mask.normal_uptake, automatic.burden)
    mask = replace(mask, regions=regions)
    foci = list_foci(pet, mask, burden, reviewed.dropped, settings.suv_threshold)
    return replace(analysis, segmentation=mask, burden=burden, foci=foci)


def _automatic_mask(
    pet: Volume, ct: Volume | None, settings: BurdenSettings
) -> tuple[TumourMask, Mapping[str, Voxels]]:
    """Return the mask of the organ rules and of the outside segmenter, and the latter's organs."""
    nothing = Voxels.union((), pet.grid)
    mask = TumourMask(avid=nothing, lesions=nothing)
    if settings.has_organ_rules:
        mask = segment(pet, settings.suv_threshold, settings.min_lesion_ml)
    if not settings.segmenter:
        return mask, {}
    answer = run_segmenter(pet, ct, settings)
    if answer.organs and (settings.has_organ_rules or answer.lesions is None):
        normal = {
            name: voxels
            for name, voxels in answer.organs.items()
            if longest_in(name, settings.segmenter_normal_organs)
        }
        mask = without_organs(mask, pet, normal, settings)
    if answer.lesions is not None:
        mask = with_lesions(mask, answer.lesions, settings.min_lesion_ml)
    return mask, answer.organs
