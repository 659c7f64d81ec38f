"""The kidneys, the ureters and the bladder, through which FDG is excreted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from inference.lymphoma.claim import Claim
from inference.lymphoma.shapes import Layer, Spheroid, best_fit, unit
from inference.lymphoma.uptake import DIRECTIONS, Uptake

KIDNEY_SPREAD_MM = np.array((28.0, 13.0, 15.0))
KIDNEY_SIZES_MM = ((54, 25), (64, 34))  # Half length, radius
KIDNEY_AND_FAT = (Layer(None, 0, 1.0), Layer(4, 13, -0.85))
LEFT, RIGHT = 1, -1


def kidneys(uptake: Uptake) -> Iterator[Claim]:
    """Found by their parenchyma, which is as bright as liver even when only the pelves are avid."""
    up, _, _ = uptake.place
    if not ((up > -270) & (up < -30)).any():
        return
    found = {side: _fit_kidney(uptake, side) for side in (LEFT, RIGHT)}
    # The clearer kidney shows the level of the other, which a spleen or a mass may mimic.
    clearer = max(found, key=lambda side: found[side][1])
    found[-clearer] = _fit_kidney(uptake, -clearer, found[clearer][0])

    # Parenchyma is fainter than lymphoma, and urine stands out from it in narrow peaks.
    mean_suv = uptake.mean(uptake.suv)
    parenchyma = min(_median_suv(uptake, kidney) for kidney, _ in found.values())
    is_mass = (
        (mean_suv > max(8.5, 1.7 * parenchyma))
        & (mean_suv > 0.48 * uptake.peak)
        & (uptake.part_ml > 15)
    )
    # Nor is it solid, or much brighter in one kidney than in the other.
    is_mass |= uptake.is_bulky & (mean_suv > max(6, 1.7 * parenchyma))
    for side, (kidney, _) in found.items():
        pelvis = kidney.centre + np.array((-10, -12, -16 * side))
        hilum = replace(kidney, centre=pelvis, half_length_mm=32)
        poles = replace(kidney, half_length_mm=kidney.half_length_mm + 14)
        near = (poles.reach(uptake.point, 12) <= 1) | (hilum.reach(uptake.point) <= 1)
        inside = kidney.reach(uptake.point, 2) <= 1
        within = uptake.mean(near) > 0.6
        dilated = (np.linalg.norm(uptake.centre - pelvis, axis=1) < 20) & (uptake.peak > 12)
        yield Claim("kidneys", within & is_mass & dilated, doubtful=True)
        yield Claim("kidneys", within & is_mass, doubtful=True, counted=True)
        yield Claim("kidneys", within & (near | (uptake.total(~near) < 12)))
        # Where parenchyma merges with a spleen or a mass, the fainter side is kidney.
        merged = inside & (uptake.suv < 7) & (uptake.total(inside) > 15)
        yield Claim("kidneys", merged, doubtful=True)


def _median_suv(uptake: Uptake, kidney: Spheroid) -> float:
    points = kidney.centre + np.linspace(0.3, 0.8, 4)[:, None, None] * kidney.surface(DIRECTIONS)
    return float(np.median(uptake.survey.at(points)))


def _fit_kidney(uptake: Uptake, side: int, other: Spheroid | None = None) -> tuple[Spheroid, float]:
    marks, spread = uptake.marks, KIDNEY_SPREAD_MM
    expected = marks.point(-135 + 7 * side, 0.66, 68 * side)
    if other is not None:
        (up,), (depth,), (left,) = marks.place(other.centre[None])
        expected = (expected + 3 * marks.point(up + 12 * side, depth, -left)) / 4
        spread = spread * (0.55, 0.75, 0.8)
    tissue = min(marks.outline.tissue_suv, 2.0)

    def evidence(suv: np.ndarray) -> np.ndarray:
        return np.interp(suv, (1.5 * tissue, min(5 * tissue, 5), 8, 12), (0, 1, 1, 0.7)).astype(
            np.float32
        )

    axis = unit(1, 0.15, -0.24 * side)
    shapes = [
        Spheroid(expected, axis, *np.multiply(size, marks.stature)) for size in KIDNEY_SIZES_MM
    ]
    return best_fit(uptake.survey, evidence, shapes, KIDNEY_AND_FAT, spread, pull=0.04)


def ureters(uptake: Uptake) -> Iterator[Claim]:
    """Thinner than the scanner can resolve, on the way from a kidney to the bladder."""
    up, depth, left = uptake.place
    on_course = (up < -105) & (up > -410) & (depth > 0.33) & (depth < 0.75)
    on_course &= (np.abs(left) > 15) & (np.abs(left) < 80)
    length_mm = uptake.span_mm(uptake.suv > 0)
    calibre = uptake.calibre_mm
    tube = on_course & (calibre < 16) & (length_mm > 2.6 * calibre) & (uptake.peak > 5)
    # Above the pelvis a ureter lies on the psoas, and a chain of nodes on the aorta or the cava.
    is_medial = (up > -240) & (np.abs(left) < 30)
    is_stout = (calibre > 14) | (uptake.part_ml > np.maximum(5, 0.5 * uptake.peak))
    yield Claim("ureters", tube & (is_medial | is_stout), doubtful=True)
    yield Claim("ureters", tube | (on_course & (uptake.part_ml < 1.5) & uptake.grown(tube)))
    pool = on_course & (calibre < 15) & (uptake.peak > 7)
    if tube.any() and pool.any():  # Peristalsis breaks a ureter into beads along one line.
        squeeze = np.array((0.4, 1, 1))
        gap_mm = np.full(len(pool), np.inf)
        gap_mm[pool] = KDTree(uptake.point[tube] * squeeze).query(uptake.centre[pool] * squeeze)[0]
        yield Claim("ureters", gap_mm < 18, doubtful=True)
    yield Claim("ureters", pool & (length_mm > 2.2 * calibre) & (calibre < 13), doubtful=True)
    yield Claim("ureters", pool & (uptake.peak > 9), doubtful=True, counted=True)


def bladder(uptake: Uptake) -> Iterator[Claim]:
    """The part that best fits the bladder's place, in the midline, and urine's concentration."""
    up, depth, left = uptake.place
    floor = up - uptake.span_mm(uptake.suv >= 0.5 * uptake.peak) / 2  # It fills upwards.
    misfit = (left / 16) ** 2 + ((depth - 0.4) / 0.11) ** 2
    if uptake.marks.dome is None:
        misfit += np.where(uptake.peak > 12, 5, np.inf)
    else:
        misfit += np.where(up < -265, ((floor + 375) / 42) ** 2, np.inf)
    misfit += 2.5 * np.log(30 / uptake.peak.clip(max=30)) + np.log(uptake.part_ml / 80) ** 2 / 2
    misfit[(uptake.part_ml < 2) | (uptake.part_ml > 1200)] = np.inf
    best = misfit.argmin()
    if misfit[best] > 14:
        return
    chosen = uptake.part == uptake.part[best]
    if uptake.marks.dome is None and not _is_above_the_legs(uptake, uptake.centre[best]):
        yield Claim("bladder", chosen, doubtful=True, counted=True)
        return
    core = _without_a_mass(uptake, chosen & (uptake.suv >= 0.45 * uptake.peak[best]))
    urine = uptake.grown(core, 2) & (chosen | (uptake.part_ml < 3))
    if uptake.ml[chosen & ~urine].sum() < 8:
        urine |= chosen
    rival = np.where(chosen, np.inf, misfit).min()
    # Where the scan ends above the bladder, a pelvic mass can pass for its top.
    is_cut_off = uptake.point[chosen, 0].min() == 0 and uptake.peak[best] < 35
    unsure = misfit[best] > 9 or rival < misfit[best] + 2 or is_cut_off
    yield Claim("bladder", urine, doubtful=bool(unsure))
    # Urine settles in layers, so a fainter one may lie in front of the core.
    low, high = uptake.point[core].min(axis=0) - 12, uptake.point[core].max(axis=0) + 12
    in_front = ((uptake.point > low - np.array((0, 45, 0))) & (uptake.point < high)).all(axis=1)
    layer = (uptake.mean(in_front) > 0.85) & (uptake.total(uptake.grown(urine)) > 0)
    yield Claim("bladder", layer & (np.abs(left - left[best]) < 15), doubtful=True)
    yield Claim("bladder", chosen, doubtful=True, counted=True)


def _without_a_mass(uptake: Uptake, core: np.ndarray) -> np.ndarray:
    """A mass as bright as the urine has no valley before it, but spoils the bladder's symmetry."""
    points, peak = uptake.point[core], uptake.suv[core].max()
    floor = points[points[:, 0] < points[:, 0].min() + 18].mean(axis=0)
    midline = uptake.marks.outline.at(uptake.marks.outline.midline, floor[0])
    mirrored = points.copy()
    mirrored[:, 2] = 2 * np.clip(floor[2], midline - 12, midline + 12) - points[:, 2]
    has_twin = uptake.survey.at(mirrored) > 0.3 * peak
    lopsided = 0.25 < has_twin.mean() < 0.72 and uptake.ml[core][~has_twin].sum() > 25
    if peak > 35 or not lopsided:
        return core
    kept = core.copy()
    kept[core] = has_twin
    return kept


def _is_above_the_legs(uptake: Uptake, point: np.ndarray) -> bool:
    """With no other landmark, a pelvis shows by the gap between the thighs below it."""
    body = uptake.marks.outline
    below = (body.height < point[0] - 60) & (body.height > point[0] - 260)
    backs = body.front[below, None] + np.outer(body.depth[below], np.linspace(0.2, 0.8, 7))

    def mean_suv(left_mm: float) -> np.ndarray:
        line = np.broadcast_arrays(
            body.height[below, None], backs, body.midline[below, None] + left_mm
        )
        return uptake.survey.at(np.stack(line, axis=-1)).mean(axis=1)

    return bool((mean_suv(0) < 0.5 * np.minimum(mean_suv(-70), mean_suv(70))).any())
