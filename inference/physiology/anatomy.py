"""What an FDG PET shows of the healthy body. This is all that other rooms use of this one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from inference.errors import WrongAnatomy
from inference.imaging.spheres import sphere_means
from inference.imaging.volume import Volume
from inference.imaging.voxels import Voxels
from inference.physiology.coarse_grid import Survey
from inference.physiology.landmarks import NECK_MM, Landmarks, find_landmarks, is_brain_only
from inference.physiology.liver import SPHERE_MM, reference_point
from inference.physiology.organs import claims
from inference.physiology.uptake import divide

BRAIN = "brain"
PELVIS_MM = -370.0  # From the liver's dome to the bladder
LEVELS = {215: "head or neck", 0: "chest", -270: "abdomen", -420: "pelvis"}  # Above these heights


@dataclass(frozen=True)
class OrganUptake:
    """Avid voxels that are, or may be, an organ's normal uptake."""

    organ: str  # As a radiologist would name it
    voxels: Voxels
    doubtful: bool  # It may be disease.
    counted: bool  # Only doubtful uptake is ever counted: disease is then the likelier.


@dataclass(frozen=True)
class Anatomy:
    """The normal uptake and the landmarks of one scan. A landmark that was not found is None."""

    uptake: tuple[OrganUptake, ...]  # Disjoint, and of any size. Other avid voxels may be lesions.
    organs: Mapping[str, Volume]  # Coarse masks: "liver", "spleen", "lungs", "heart", "aorta"
    tissue_suv: float  # Of muscle and fat
    stature: float  # 1 for an adult, less for a small body
    liver_lps: np.ndarray | None  # The centre of an even 3 cm sphere in the right lobe
    dome_lps: np.ndarray | None  # The middle of the trunk, at the height of the liver's dome
    missing_parts: tuple[str, ...] | None  # Those of "neck" and "pelvis" that were not scanned
    site: Callable[[np.ndarray], str]  # Names the place of a point in LPS: "chest, left", or ""


def examine(pet: Volume, suv_threshold: float, min_lesion_ml: float) -> Anatomy:
    """Find the landmarks of a scan, and the normal uptake among its voxels above the threshold.

    `pet` is in SUV, with its axes as `Volume.reoriented` leaves them. Raises `WrongAnatomy` for a
    scan of the brain alone.
    """
    survey = Survey.of(pet)
    if is_brain_only(survey):
        raise WrongAnatomy(
            "This is a scan of the brain alone. Send the PET of the body.", "brain_only"
        )
    marks = find_landmarks(survey)
    liver_lps = liver_suv = dome_lps = None
    if (point := reference_point(survey, marks)) is not None:
        index = np.rint(survey.voxel_at(point)).clip(0, np.subtract(pet.grid.shape, 1)).astype(int)
        liver_lps = pet.grid.to_patient(index)
        liver_suv = float(sphere_means(pet, index[:, None], SPHERE_MM / 2)[0])
    if marks.dome is not None:
        dome_lps = pet.grid.to_patient(survey.voxel_at(marks.point(0, 0.5, 0)))
    avid = Voxels.at_least(pet, suv_threshold)
    uptake = _organ_uptake(avid, survey, marks, liver_suv, min_lesion_ml) if len(avid) else ()
    return Anatomy(
        uptake=uptake,
        organs={},
        tissue_suv=marks.outline.tissue_suv,
        stature=marks.stature,
        liver_lps=liver_lps,
        dome_lps=dome_lps,
        missing_parts=_missing_parts(marks, uptake),
        site=partial(_site, pet, survey, marks),
    )


def _organ_uptake(
    avid: Voxels, survey: Survey, marks: Landmarks, liver_suv: float | None, min_lesion_ml: float
) -> tuple[OrganUptake, ...]:
    """Return the avid voxels of each rule's claim. Of the claims on a voxel, the first stands."""
    uptake, cell_of = divide(avid, survey, marks)
    made = list(claims(uptake, liver_suv))
    unclaimed = np.ones(len(uptake.suv), bool)
    verdict = np.argmax([*(claim.cells for claim in made), unclaimed], axis=0)[cell_of]
    counts = np.array([*(claim.counted for claim in made), True])
    verdict = _keep_components_whole(avid, verdict, counts, min_lesion_ml)
    return tuple(
        OrganUptake(claim.organ, voxels, claim.doubtful, claim.counted)
        for number, claim in enumerate(made)
        if len(voxels := avid[verdict == number])
    )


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


def _missing_parts(marks: Landmarks, uptake: tuple[OrganUptake, ...]) -> tuple[str, ...] | None:
    """Return which of neck and pelvis lie outside the scan, or None if no landmark tells."""
    if marks.reach_mm is None:
        return None
    low, high = marks.reach_mm
    has_bladder = any(region.organ == "bladder" for region in uptake)
    seen = {
        "neck": marks.brain_base is not None or high >= NECK_MM,
        "pelvis": low <= PELVIS_MM or (has_bladder and low <= PELVIS_MM + 60),
    }
    return tuple(part for part, is_seen in seen.items() if not is_seen)


def _site(pet: Volume, survey: Survey, marks: Landmarks, point_lps: np.ndarray) -> str:
    """Return the level and side of a point, or "" if no landmark tells."""
    (up,), _, (left,) = marks.place(survey.point_of(pet.grid.to_index(point_lps))[None])
    if np.isnan(up):
        return ""
    level = next((name for floor, name in LEVELS.items() if up > floor), "groin or leg")
    return level if abs(left) < 25 else f"{level}, {'left' if left > 0 else 'right'}"
