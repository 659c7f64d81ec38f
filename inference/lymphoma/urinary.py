"""The kidneys, the ureters and the bladder, through which FDG is excreted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from inference.lymphoma.claim import Claim
from inference.lymphoma.shapes import Layer, Spheroid, best_fit, unit
from inference.lymphoma.uptake import Uptake

KIDNEY_SPREAD_MM = np.array((28.0, 13.0, 12.0))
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

    for side, (kidney, _) in found.items():
        hilum = replace(
            kidney, centre=kidney.centre + np.array((-10, -12, -16 * side)), half_length_mm=32
        )
        near = (kidney.reach(uptake.point, 11) <= 1) | (hilum.reach(uptake.point) <= 1)
        inside = kidney.reach(uptake.point, 2) <= 1
        is_mass = uptake.total(uptake.is_solid & (uptake.suv > 7)) > 1.5
        within = uptake.mean(near) > 0.65
        yield Claim("kidneys", within & is_mass, doubtful=True, counted=True)
        yield Claim("kidneys", within)
        # Where parenchyma merges with a spleen or a mass, the fainter side is kidney.
        yield Claim("kidneys", inside & (uptake.suv < 7) & (uptake.total(inside) > 15))


def _fit_kidney(uptake: Uptake, side: int, other: Spheroid | None = None) -> tuple[Spheroid, float]:
    marks, spread = uptake.marks, KIDNEY_SPREAD_MM
    expected = marks.point(-135 + 7 * side, 0.66, 66 * side)
    if other is not None:
        (up,), (depth,), (left,) = marks.place(other.centre[None])
        expected = (expected + 3 * marks.point(up + 12 * side, depth, -left)) / 4
        spread = spread * (0.55, 0.75, 0.8)
    tissue = marks.outline.tissue_suv

    def evidence(suv: np.ndarray) -> np.ndarray:
        return np.interp(suv, (1.5 * tissue, 5 * tissue), (0, 1)).astype(np.float32)

    shape = Spheroid(expected, unit(1, 0.15, -0.24 * side), 54 * marks.stature, 25 * marks.stature)
    return best_fit(uptake.survey, evidence, [shape], KIDNEY_AND_FAT, spread, pull=0.04)


def ureters(uptake: Uptake) -> Iterator[Claim]:
    """Thinner than the scanner can resolve, on the way from a kidney to the bladder."""
    up, depth, left = uptake.place
    on_course = (up < -105) & (up > -410) & (depth > 0.33) & (depth < 0.75)
    on_course &= (np.abs(left) > 15) & (np.abs(left) < 80)
    length_mm = uptake.span_mm(uptake.suv > 0)
    calibre = uptake.calibre_mm
    tube = on_course & (calibre < 16) & (length_mm > 2.6 * calibre) & (uptake.peak > 5)
    yield Claim("ureters", tube & (calibre > 14), doubtful=True)
    yield Claim("ureters", tube | (on_course & (uptake.part_ml < 1.5) & uptake.grown(tube)))
    pool = on_course & (calibre < 14) & (uptake.peak > 9)
    yield Claim("ureters", pool, doubtful=True, counted=True)


def bladder(uptake: Uptake) -> Iterator[Claim]:
    """The part that best fits the bladder's place, in the midline, and urine's concentration."""
    up, depth, left = uptake.place
    floor = up - uptake.span_mm(uptake.suv >= 0.5 * uptake.peak) / 2  # It fills upwards.
    misfit = (left / 16) ** 2 + ((depth - 0.4) / 0.11) ** 2
    if uptake.marks.dome is None:
        body = uptake.marks.outline
        is_pelvis = body.at(body.half_width, uptake.centre[:, 0]) > 125
        misfit += np.where(is_pelvis & (uptake.peak > 8), 5, np.inf)
    else:
        misfit += ((floor + 375) / 42) ** 2
    misfit += 2.5 * np.log(30 / uptake.peak.clip(max=30)) + np.log(uptake.part_ml / 80) ** 2 / 2
    misfit[(uptake.part_ml < 2) | (uptake.part_ml > 1200)] = np.inf
    best = misfit.argmin()
    if misfit[best] > 14:
        return
    # Uneven mixing can divide the urine into parts.
    chosen = uptake.part == uptake.part[best]
    core = chosen & (uptake.suv >= 0.45 * uptake.peak[best])
    spill = uptake.grown(core, 2) & (chosen | (uptake.part_ml < 3))
    rest = chosen & ~spill
    if uptake.ml[rest].sum() < 8:
        spill |= rest
    rival = np.where(chosen, np.inf, misfit).min()
    yield Claim("bladder", spill, doubtful=bool(misfit[best] > 9 or rival < misfit[best] + 2))
