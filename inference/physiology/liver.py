"""The liver: the reference for the scan's quality, and at times itself above the threshold."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from inference.physiology.claim import Claim
from inference.physiology.coarse_grid import Survey
from inference.physiology.landmarks import Landmarks
from inference.physiology.uptake import DIRECTIONS, Uptake

SPHERE_MM = 30.0
HIGHEST_NORMAL_SUV = 5.5  # An even liver above this is more likely infiltrated than healthy.
HIGHEST_TO_MUSCLE = 6.0  # A healthy liver has 3 to 4 times the SUV of muscle and fat.


def reference_point(survey: Survey, marks: Landmarks) -> np.ndarray | None:
    """The middle of an even stretch of the right lobe, clear of lesions and of its edges."""
    if not marks.liver_seen:
        return None
    block, first = survey.around(marks.point(-55, 0.5, -75), np.array((45, 55, 50)) * marks.stature)
    size = np.rint(SPHERE_MM / survey.step_mm).astype(int) | 1
    inner = tuple(slice(n // 2, -(n // 2) or None) for n in size)
    mean, square = (ndimage.uniform_filter(x, size)[inner] for x in (block, block * block))
    if not mean.size:
        return None
    variation = np.sqrt((square - mean**2).clip(0)) / np.maximum(mean, 1e-3)
    # The commonest level among the even places is the parenchyma's.
    usual = np.median(mean[variation <= np.percentile(variation, 35)])
    misfit = variation + 0.5 * np.abs(mean / max(usual, 1e-3) - 1)
    best = np.unravel_index(misfit.argmin(), misfit.shape)
    return first + (best + size // 2) * survey.step_mm


def liver(uptake: Uptake, liver_suv: float | None) -> Iterator[Claim]:
    """Uptake in the liver or spleen that does not stand out from the liver's own."""
    if liver_suv is None or liver_suv < 2.2:
        return
    up, _, left = uptake.marks.place(uptake.point)
    region = (up < 25) & (up > np.where(left < 0, -220, -140))
    if liver_suv > HIGHEST_NORMAL_SUV:
        whole = region & (left < 20) & (uptake.part_ml > 500)
        yield Claim("liver", whole, doubtful=True, counted=True)
        return
    faint = region & (uptake.suv < 1.35 * liver_suv)
    around = uptake.survey.at(uptake.point[faint, None] + 12 * DIRECTIONS)
    in_organ = faint.copy()
    in_organ[faint] = (np.abs(around / liver_suv - 1) < 0.3).mean(axis=1) > 0.45
    rim = uptake.grown(uptake.suv > 1.6 * liver_suv) & (uptake.peak > 1.6 * liver_suv)
    # A wrong dose or weight raises muscle too; infiltration raises the liver alone.
    stands_out = liver_suv > HIGHEST_TO_MUSCLE * uptake.marks.outline.tissue_suv
    yield Claim("liver", uptake.grown(in_organ, 2) & faint & ~rim, doubtful=stands_out)


def background(uptake: Uptake, liver_suv: float) -> Iterator[Claim]:
    """Marrow, bowel and glands are about as bright as the liver, and pass the threshold with it."""
    is_faint = (uptake.mean(uptake.suv) < 1.4 * liver_suv) & (uptake.peak < 1.9 * liver_suv)
    if liver_suv <= HIGHEST_NORMAL_SUV:
        yield Claim("background", is_faint & ~uptake.is_round & ~uptake.is_bulky, doubtful=True)
