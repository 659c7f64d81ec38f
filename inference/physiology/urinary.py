"""The kidneys and the ureters, through which FDG is excreted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from inference.physiology.bladder import URINE_SUV
from inference.physiology.claim import Claim
from inference.physiology.shapes import Shell, Spheroid, best_fit, unit
from inference.physiology.uptake import DIRECTIONS, Uptake

KIDNEY_SPREAD_MM = np.array((28.0, 13.0, 15.0))
KIDNEY_SIZES_MM = ((54, 25), (64, 34))  # Half length, radius
KIDNEY_AND_FAT = (Shell(None, 0, 1.0), Shell(4, 13, -0.85))
SEEN = 0.2  # A kidney matches at 0.3 to 0.8, and an empty place at about 0.1.
LEFT, RIGHT = 1, -1


def kidneys(uptake: Uptake) -> Iterator[Claim]:
    """Found by their parenchyma, which is as bright as liver even when only the pelves are avid."""
    up, _, _ = uptake.place
    if not ((up > -340) & (up < -30)).any():
        return
    found = {side: _fit_kidney(uptake, side) for side in (LEFT, RIGHT)}
    # The clearer kidney shows the level of the other, which a spleen or a mass may mimic.
    clearer = max(found, key=lambda side: found[side][1])
    found[-clearer] = _fit_kidney(uptake, -clearer, found[clearer][0])

    parenchyma = min(_median_suv(uptake, kidney) for kidney, _ in found.values())
    for side, (kidney, _) in found.items():
        yield from _in_kidney(uptake, kidney, side, max(parenchyma, 2.5))
    if min(match for _, match in found.values()) < SEEN:
        yield from _pelvic_kidney(uptake)


def _pelvic_kidney(uptake: Uptake) -> Iterator[Claim]:
    """A kidney that is missing from its place may lie in the pelvis, or have a graft there."""
    for side in (LEFT, RIGHT):
        expected = uptake.marks.point(-285, 0.4, 50 * side)
        kidney, match = _fit(uptake, expected, side, np.array((20.0, 15.0, 20.0)))
        near, parenchyma = kidney.reach(uptake.point, 10) <= 1, _median_suv(uptake, kidney)
        has_urine = (uptake.suv[near] > 1.8 * parenchyma).any()
        if match > 1.5 * SEEN and parenchyma < 7 and has_urine:
            within = (uptake.mean(near) > 0.6) & (uptake.mean(uptake.suv) < 10)
            yield Claim("pelvic kidney", within, doubtful=True)


def _in_kidney(uptake: Uptake, kidney: Spheroid, side: int, parenchyma: float) -> Iterator[Claim]:
    """`parenchyma` is the SUV of the fainter kidney."""
    pelvis = kidney.centre + np.array((-10, -12, -16 * side))
    hilum = replace(kidney, centre=pelvis, half_length_mm=32)
    poles = replace(kidney, half_length_mm=kidney.half_length_mm + 14)
    near = (poles.reach(uptake.point, 12) <= 1) | (hilum.reach(uptake.point) <= 1)
    inside = kidney.reach(uptake.point, 2) <= 1
    within = uptake.mean(near) > 0.6
    whole = within & (near | (uptake.total(~near) < 12))

    # A kidney that is blocked, or infiltrated, is bright from pole to pole and keeps its shape.
    own = _median_suv(uptake, kidney)
    heights = uptake.point[within & (uptake.suv > 0.8 * own), 0]
    is_even = len(heights) > 0 and np.ptp(heights) > 1.3 * kidney.half_length_mm
    is_even = is_even and uptake.ml[within & (uptake.suv > 0.6 * own)].sum() < 300
    is_odd = bool(is_even and own > np.clip(1.7 * parenchyma, 6, 10))
    parenchyma = own if is_even else parenchyma

    # Parenchyma is fainter than lymphoma, and urine stands out from it in narrow peaks.
    mean_suv, least_suv = uptake.mean(uptake.suv), max(6, 1.7 * parenchyma)
    is_broad = (mean_suv > 8.5) & (mean_suv > 0.48 * uptake.peak) & (uptake.part_ml > 15)
    is_mass = within & (mean_suv > least_suv) & (is_broad | uptake.is_bulky)
    is_mass &= uptake.suv > 1.3 * parenchyma
    is_mass |= uptake.lumps(within, 13, least_suv, parenchyma)
    if is_mass.any():
        # Only the pelvis can swell into a ball of urine.
        masses = uptake.only(is_mass)
        dilated = is_mass.copy()
        dilated[is_mass] = (masses.peak > URINE_SUV) | (
            (np.linalg.norm(masses.centre - pelvis, axis=1) < 20)
            & (masses.peak > 12)
            & (masses.part_ml < 60)
        )
        yield Claim("kidneys", dilated, doubtful=True)
        yield Claim("kidneys", is_mass, doubtful=True, counted=True)
    # A calyx is narrower than the pelvis, so a smaller ball stands out away from that.
    may_be_mass = within & (uptake.peak < URINE_SUV)
    is_outer = np.linalg.norm(uptake.point - pelvis, axis=1) > 18
    lumps = uptake.lumps(may_be_mass, 11.5, least_suv, parenchyma)
    lumps |= uptake.lumps(may_be_mass & is_outer, 8, max(7.5, 2.2 * parenchyma), parenchyma)
    yield Claim("kidneys", lumps, doubtful=True)
    yield Claim("kidneys", whole, doubtful=is_odd)
    # Where parenchyma merges with a spleen or a mass, the fainter side is kidney.
    merged = inside & (uptake.suv < min(7, 1.7 * parenchyma)) & (uptake.total(inside) > 15)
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
    return _fit(uptake, expected, side, spread)


def _fit(
    uptake: Uptake, expected: np.ndarray, side: int, spread: np.ndarray
) -> tuple[Spheroid, float]:
    marks = uptake.marks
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
    length_mm = uptake.spans_mm[0]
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
