"""The body's outline, the base of the brain and the dome of the liver, from the PET alone.

Organs are then sought from these. Distances are those of an average adult.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from inference.physiology.coarse_grid import Survey, average

BRAIN_SUV = 3.0  # Above muscle and blood, and below even a brain that is starved of tracer
DOME_TO_BRAIN_MM = 310.0
NECK_MM = 240.0  # From the dome to the jaw


@dataclass(frozen=True)
class BodyOutline:
    """The trunk or head, without the arms, at each of `height`. All is in the survey's mm."""

    height: np.ndarray
    midline: np.ndarray
    front: np.ndarray
    depth: np.ndarray  # 0 where there is no body in the midline
    half_width: np.ndarray
    core_half_width: np.ndarray  # Of the part that is nearly as deep as the deepest
    tissue_suv: float  # Of muscle and fat

    def at(self, profile: np.ndarray, height: np.ndarray | float) -> np.ndarray:
        return np.asarray(np.interp(height, self.height, profile))


@dataclass(frozen=True)
class Landmarks:
    outline: BodyOutline
    brain_base: float | None  # The height of the cerebellum's underside
    dome: float | None  # The height of the diaphragm; it may lie outside the scan.
    liver_seen: bool
    stature: float  # 1 for an adult, less for a small body

    def point(self, up_mm: float, depth_share: float, left_mm: float) -> np.ndarray:
        """The place that lies so far above the dome, towards the back and left of the midline."""
        assert self.dome is not None
        body, height = self.outline, self.dome + up_mm * self.stature
        back = body.at(body.front + depth_share * body.depth, height)
        return np.array((height, back, body.at(body.midline, height) + left_mm * self.stature))

    def place(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The inverse of `point`, for many. With no dome, the heights are not numbers."""
        body, (height, back, left) = self.outline, points.T
        return (
            (height - (np.nan if self.dome is None else self.dome)) / self.stature,
            (back - body.at(body.front, height)) / np.maximum(body.at(body.depth, height), 1),
            (left - body.at(body.midline, height)) / self.stature,
        )

    @property
    def reach_mm(self) -> tuple[float, float] | None:
        """The heights of the scan's ends above the dome."""
        if self.dome is None:
            return None
        low, high = (self.outline.height[[0, -1]] - self.dome) / self.stature
        return float(low), float(high)


def find_landmarks(survey: Survey) -> Landmarks:
    outline = _outline(survey)
    stature = float(np.clip(np.percentile(outline.half_width, 80) / 140, 0.55, 1))
    brain_base = _brain_base(survey, outline)
    dome = _dome(survey, outline, brain_base, stature)
    liver_seen = dome is not None
    if dome is not None and brain_base is None:  # Raised arms can hide how narrow the head is.
        brain_base = _brain_base(survey, outline, lowest=dome + NECK_MM * stature)
    if dome is None and brain_base is not None:
        stature, dome = 1.0, brain_base - DOME_TO_BRAIN_MM
    return Landmarks(outline, brain_base, dome, liver_seen, stature)


def is_brain_only(survey: Survey) -> bool:
    """Whether the bright part is shaped like a brain, with little below it. Needs no SUV."""
    if survey.suv.shape[0] * survey.step_mm[0] > 450:
        return False
    suv, step = average(survey.suv, np.full(3, 2.0)), survey.step_mm * 2
    grey = np.sort(suv, axis=None)[-min(int(300_000 / step.prod()), suv.size)]
    labels, count = ndimage.label(suv > 0.5 * grey)
    if grey <= 0 or not count:
        return False
    brain = labels == np.bincount(labels.ravel())[1:].argmax() + 1
    cells = np.argwhere(brain)
    height, length, width = (np.ptp(cells, axis=0) + 1) * step
    filled = len(cells) * step.prod() / (height * length * width)
    below_mm = (cells[:, 0].min() - np.argmax((suv > 0.04 * grey).sum(axis=(1, 2)) > 20)) * step[0]
    is_oval = 70 < height < 190 and 95 < width < 185 and 1.05 * width < length < 230
    # A bulky mass can have a brain's size and shape, but it does not fill the body around it.
    around = np.count_nonzero(
        suv[cells[:, 0].min() : cells[:, 0].max() + 1] > min(0.03 * grey, 0.25)
    )
    return bool(is_oval and 0.25 < filled < 0.7 and below_mm < 130 and around < 4 * len(cells))


def _outline(survey: Survey) -> BodyOutline:
    suv, step = average(survey.suv, np.full(3, 2.0)), survey.step_mm * 2
    height, back, left = (
        np.arange(n) * size + size / 4 for n, size in zip(suv.shape, step, strict=True)
    )
    active = suv[suv > 0.15]
    tissue = float(np.median(active)) if active.size else 1.0
    # Scatter and the noise of the end slices leave specks and streaks in the air.
    inside = ndimage.minimum_filter(suv > 0.4 * tissue, (1, 1, 2))
    first = np.where(inside, back[:, None], back[-1]).min(axis=1)
    last = np.where(inside, back[:, None], back[0]).max(axis=1)
    # Lung may fall below the threshold, and air lies between the chin and the chest.
    thickness = np.minimum(last - first + step[1], 1.5 * inside.sum(axis=1) * step[1]).clip(0)
    weight = thickness**4 + 1e-6  # An arm is less than half as deep as the trunk or head.
    midline = _steady((weight * left).sum(axis=1) / weight.sum(axis=1) - step[2] / 2)
    # Where one arm outweighs a thin neck, the rest of the body knows better.
    course = ndimage.median_filter(midline, 31, mode="mirror")
    midline = np.clip(midline, course - 15, course + 15)
    central = (np.abs(left - midline[:, None]) < 60) & (thickness > 0)
    front = np.where(central, first, back[-1]).min(axis=1) - step[1] / 2
    rear = np.where(central, last, back[0]).max(axis=1) + step[1] / 2
    deepest = thickness.max(axis=1, keepdims=True)
    widths = [_steady((thickness > s * deepest).sum(axis=1) * step[2] / 2) for s in (0.5, 0.7)]
    depth = _steady((rear - front).clip(0))
    return BodyOutline(height, midline, _steady(front), depth, widths[0], widths[1], tissue)


def _steady(profile: np.ndarray) -> np.ndarray:
    return ndimage.median_filter(profile, 5, mode="mirror")


def _column(
    survey: Survey, body: BodyOutline, depth_shares: np.ndarray, left: np.ndarray
) -> np.ndarray:
    """For each slice of the survey, the values on a lattice. `left` has a row for each slice."""
    height = np.arange(len(survey.suv)) * survey.step_mm[0]
    back = body.at(body.front, height)[:, None] + np.outer(
        body.at(body.depth, height), depth_shares
    )
    side = body.at(body.midline, height)[:, None] + left
    points = np.broadcast_arrays(height[:, None, None], back[:, :, None], side[:, None, :])
    return survey.at(np.stack(points, axis=-1)).reshape(len(height), -1)


def _brain_base(survey: Survey, body: BodyOutline, lowest: float | None = None) -> float | None:
    """The brain fills the back of the head's midline, where there are no lymph nodes."""
    step = survey.step_mm[0]
    height = np.arange(len(survey.suv)) * step
    strip = _column(survey, body, np.linspace(0.55, 0.92, 14), np.linspace(-30, 30, 13))
    may_be_head = body.at(body.core_half_width, height) < 100 if lowest is None else height > lowest
    is_head = may_be_head & (body.at(body.depth, height) > 70)
    # A mass in the neck can reach back as far, but on one side only.
    shares = (strip > BRAIN_SUV).reshape(len(strip), 14, 13).mean(axis=1)
    is_paired = np.minimum(shares[:, :5].mean(axis=1), shares[:, -5:].mean(axis=1)) > 0.1
    warm = (shares.mean(axis=1) > 0.2) & is_paired & is_head
    for (run,) in reversed(ndimage.find_objects(ndimage.label(warm)[0])):
        length_mm = (run.stop - run.start) * step
        is_cut_off = (len(warm) - run.stop) * step < 8
        # A sphere in a phantom has no shoulders under it.
        below = body.half_width[body.height < height[run.start]]
        has_shoulders = (
            below.max(initial=0) > 1.3 * body.at(body.core_half_width, height[run]).min()
        )
        if (
            (length_mm > 50 or is_cut_off)
            and length_mm < 200
            and (has_shoulders or lowest is not None)
        ):
            return float((run.start - 0.5) * step)
    return None


def _dome(
    survey: Survey, body: BodyOutline, brain_base: float | None, stature: float
) -> float | None:
    """On the right, a long even stretch of liver ends under a long stretch of lung."""
    step = survey.step_mm[0]
    height = np.arange(len(survey.suv)) * step
    half_width = body.at(body.half_width, height)
    band = np.outer(half_width, np.linspace(-0.7, -0.25, 12))
    values = _column(survey, body, np.linspace(0.25, 0.75, 14), band)
    # Disease must not pass for liver, so a much higher SUV earns less.
    level = np.log(np.percentile(values, 45, axis=1).clip(0.5 * body.tissue_suv) / body.tissue_suv)
    level = np.interp(level, np.log((0.5, 4, 7, 12)), np.log((0.5, 4, 4, 2.5)))

    def mean(low_mm: float, high_mm: float) -> np.ndarray:
        offsets = np.linspace(low_mm, high_mm, 12) * stature
        return np.interp(height[:, None] + offsets, height, level, right=0).mean(axis=1)

    liver, lung = mean(-75, -8), mean(12, 100)
    score = liver - lung
    is_trunk = np.minimum(*(body.at(body.half_width, height + d) for d in (-60, 40))) > 85 * stature
    possible = is_trunk & (liver > np.log(1.5)) & (height > 20)
    if brain_base is not None:
        off_mm = (brain_base - height) / stature - DOME_TO_BRAIN_MM
        score -= 0.1 * (off_mm / 50) ** 2
    score[~possible] = 0
    if score.max() < 0.45:
        return None
    best = score.argmax()
    is_liver = level > (liver[best] + lung[best]) / 2
    return float(height[best] + step * (is_liver[best] - 0.5))
