"""The SUV 4.0 method (Boellaard, J Nucl Med 2024;65:1343), with the reader's part automated."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from inference.burden.measure import sphere_means
from inference.errors import Decline, WrongAnatomy
from inference.imaging.volume import Volume
from inference.imaging.voxels import Voxels
from inference.physiology.coarse_grid import Survey
from inference.physiology.landmarks import Landmarks, find_landmarks, is_brain_only
from inference.physiology.liver import SPHERE_MM, reference_point
from inference.physiology.organs import BRAIN, claims
from inference.physiology.uptake import divide

SPECK_ML = 0.7  # Outlining smaller shreds of an organ would only clutter the picture.
MOST_AVID_ML = 25_000  # Twice the largest tumour burdens, organs included


@dataclass(frozen=True)
class OrganUptake:
    """Uptake that is, or may be, an organ's."""

    organ: str
    voxels: Voxels
    doubtful: bool
    counted: bool


@dataclass(frozen=True)
class LiverReference:
    index: np.ndarray  # Of the sphere's centre
    suv_mean: float


@dataclass(frozen=True)
class TumourMask:
    lesions: Voxels
    regions: tuple[OrganUptake, ...]
    landmarks: Landmarks
    liver: LiverReference | None
    survey: Survey
    brain: Voxels

    def union(self, *, doubtful: bool, counted: bool) -> Voxels:
        chosen = [r.voxels for r in self.regions if (r.doubtful, r.counted) == (doubtful, counted)]
        flat = np.concatenate([self.lesions.flat[:0], *(voxels.flat for voxels in chosen)])
        return Voxels(np.sort(flat), self.lesions.grid)


def segment(pet: Volume, suv_threshold: float, min_lesion_ml: float) -> TumourMask:
    """`pet` is in SUV, with its axes as `Volume.reoriented` leaves them."""
    survey = Survey.of(pet)
    _refuse_the_unmeasurable(survey, suv_threshold)
    landmarks = find_landmarks(survey)
    reference = _liver_reference(pet, survey, landmarks)
    avid = Voxels.at_least(pet, suv_threshold)
    if not len(avid):
        return TumourMask(avid, (), landmarks, reference, survey, avid)

    uptake, cell_of = divide(avid, survey, landmarks)
    made = list(claims(uptake, reference.suv_mean if reference else None))
    unclaimed = np.ones(len(uptake.suv), bool)
    verdict = np.argmax([*(claim.cells for claim in made), unclaimed], axis=0)[cell_of]
    counts = np.array([*(claim.counted for claim in made), True])
    verdict = _keep_components_whole(avid, verdict, counts, min_lesion_ml)

    is_lesion = counts[verdict]
    is_lesion[is_lesion] = avid[is_lesion].component_ml() >= min_lesion_ml - 1e-9
    sizeable = avid.component_ml() >= min(min_lesion_ml, SPECK_ML)
    regions = []
    for number, claim in enumerate(made):
        voxels = avid[(verdict == number) & (is_lesion == claim.counted) & sizeable]
        if claim.doubtful:
            voxels = voxels.without_specks(min_lesion_ml)
        if len(voxels):
            regions.append(OrganUptake(claim.organ, voxels, claim.doubtful, claim.counted))
    brain = avid[np.array([*(c.organ == BRAIN and not c.counted for c in made), False])[verdict]]
    return TumourMask(avid[is_lesion], tuple(regions), landmarks, reference, survey, brain)


def _refuse_the_unmeasurable(survey: Survey, suv_threshold: float) -> None:
    if is_brain_only(survey):
        raise WrongAnatomy("This is a scan of the brain alone. Send the PET of the body.")
    avid_ml = np.count_nonzero(survey.suv >= suv_threshold) * survey.cell_ml
    if avid_ml > MOST_AVID_ML:
        raise Decline(
            f"{avid_ml / 1000:.0f} litres of the scan have an SUV of {suv_threshold:g} or more, "
            "which no patient has. Correct the dose, weight or injection time, and send it again."
        )


def _liver_reference(pet: Volume, survey: Survey, marks: Landmarks) -> LiverReference | None:
    point = reference_point(survey, marks)
    if point is None:
        return None
    index = np.rint(survey.voxel_at(point)).clip(0, np.subtract(pet.grid.shape, 1)).astype(int)
    return LiverReference(index, float(sphere_means(pet, index[:, None], SPHERE_MM / 2)[0]))


def _keep_components_whole(
    avid: Voxels, verdict: np.ndarray, counts: np.ndarray, least_ml: float
) -> np.ndarray:
    """Cells are coarser than voxels, so a component is only divided if both shares matter."""
    labels = avid.labels
    votes = np.zeros((labels.max() + 1, len(counts)), np.int32)
    np.add.at(votes, (labels, verdict), 1)
    counted, aside = votes[:, counts].sum(axis=1), votes[:, ~counts].sum(axis=1)
    is_whole = np.minimum(counted, aside) * avid.grid.voxel_ml < min(least_ml, 1.5)
    majority = counted > aside
    winner = np.where(counts == majority[:, None], votes, -1).argmax(axis=1)
    return np.where(
        is_whole[labels] & (counts[verdict] != majority[labels]), winner[labels], verdict
    )
