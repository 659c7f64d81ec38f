"""The bladder: one smooth body of one liquid, in the midline on the floor of the pelvis."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from inference.physiology.claim import Claim
from inference.physiology.uptake import FACES, Uptake

URINE_SUV = 35.0  # Lymphoma is seldom brighter, and urine often is.


def bladder(uptake: Uptake) -> Iterator[Claim]:
    """The uptake that best fits the bladder's place and urine's concentration."""
    misfit = _misfit(uptake)
    best = misfit.argmin()
    if misfit[best] > 14:
        return
    chosen = uptake.part == uptake.part[best]
    if uptake.marks.dome is None and not _is_above_the_legs(uptake, uptake.centre[best]):
        yield Claim("bladder", chosen, doubtful=True, counted=True)
        return
    is_near = uptake.total(_in_box(uptake, chosen, 15)) > 0
    pool = chosen | (is_near & (np.abs(uptake.place[2]) < 30))
    rival = misfit[~pool].min(initial=np.inf)
    for claim in _divided(uptake.only(pool).by_shape(), chosen[pool], rival):
        cells = pool.copy()
        cells[pool] = claim.cells
        yield replace(claim, cells=cells)


def catheter(uptake: Uptake) -> Iterator[Claim]:
    """Urine in a tube, bag or pad has air on most sides. So has a testis, but that is round."""
    up, _, _ = uptake.place
    low = (up < -300) & (uptake.peak > 8) & ~uptake.is_round
    tissue = uptake.marks.outline.tissue_suv
    around = uptake.survey.at(uptake.point[low, None] + 30 * FACES)
    air, flesh = np.zeros((2, len(low)))
    air[low] = (around < 0.25 * tissue).sum(axis=1)
    flesh[low] = ((around >= 0.25 * tissue) & (around < 4)).sum(axis=1)
    least = np.where(uptake.peak > URINE_SUV, 0.25, 0.5)
    outside = uptake.total(air) > least * uptake.total(air + flesh)
    tube = low & ~uptake.is_bulky & (uptake.total(uptake.grown(outside)) > 0)
    yield Claim("urine outside the body", outside | tube, doubtful=True)


def _misfit(uptake: Uptake) -> np.ndarray:
    up, depth, left = uptake.place
    floor = up - uptake.span_mm(uptake.suv >= 0.5 * uptake.peak) / 2  # It fills upwards.
    misfit = (left / 16) ** 2 + ((depth - 0.4) / 0.11) ** 2
    if uptake.marks.dome is None:
        misfit += np.where(uptake.peak > 12, 5, np.inf)
    else:
        misfit += np.where(up < -265, ((floor + 375) / 42) ** 2, np.inf)
    misfit += 2.5 * np.log(30 / uptake.peak.clip(max=30)) + np.log(uptake.part_ml / 80) ** 2 / 2
    return np.where((uptake.part_ml < 2) | (uptake.part_ml > 1200), np.inf, misfit)


def _divided(bodies: Uptake, suspect: np.ndarray, rival: float) -> Iterator[Claim]:
    """Which of the bodies in and around the suspect part is the bladder, and what the rest are."""
    misfit = _misfit(bodies) + 7 * _rests_on_another(bodies)
    best = misfit.argmin()
    if np.isinf(misfit[best]):
        yield Claim("bladder", suspect, doubtful=True, counted=True)
        return
    body, peak = bodies.part == bodies.part[best], bodies.peak[best]
    touches = ~body & (bodies.total(bodies.grown(body)) > 0)
    # Urine settles in layers from back to front, and the womb can press a bladder into two horns.
    offset = np.abs(bodies.centre - bodies.centre[best])
    abreast = (
        touches & (bodies.mean(_in_box(bodies, body, (12, 60, 60))) > 0.9) & (offset[:, 0] < 15)
    )
    layer = abreast & (offset[:, 2] < 15) & (bodies.part_ml > 8)
    is_alike = np.abs(np.log(bodies.peak / peak)) < 0.3
    horn = abreast & is_alike & (offset[:, 1] < 20) & (bodies.part_ml < 40)
    shreds = touches & (bodies.part_ml <= 8) & (suspect | (bodies.part_ml < 3))
    urine = _without_a_mass(bodies, body) | horn | shreds

    rival = min(rival, misfit[~(body | horn | layer)].min(initial=np.inf))
    # Where the scan ends above the bladder, a pelvic mass can pass for its top.
    is_cut_off = bodies.point[body, 0].min() == 0
    is_uneven = peak < URINE_SUV and _is_uneven(bodies, body)
    may_be_mass = peak < URINE_SUV and (
        is_cut_off or _is_too_tall(bodies, best) or (layer & ~horn).any()
    )
    is_astray = misfit[best] > 9
    unsure = is_astray or rival < misfit[best] + 2 or is_uneven or may_be_mass
    yield Claim("bladder", urine, doubtful=bool(unsure), counted=bool(is_astray and is_uneven))
    pouch = touches & is_alike & (bodies.peak > URINE_SUV) & (bodies.part_ml < 100)
    ureter = touches & suspect & (bodies.calibre_mm < 16) & ~bodies.is_round
    yield Claim("bladder", layer | pouch | ureter, doubtful=True)
    yield Claim("bladder", suspect | body, doubtful=True, counted=True)


def _in_box(uptake: Uptake, cells: np.ndarray, margin_mm: ArrayLike) -> np.ndarray:
    low, high = uptake.point[cells].min(axis=0), uptake.point[cells].max(axis=0)
    return ((uptake.point > low - margin_mm) & (uptake.point < high + margin_mm)).all(axis=1)


def _rests_on_another(bodies: Uptake) -> np.ndarray:
    """Masses of the womb, bowel and nodes lie above and behind a bladder, seldom under it."""
    _, depth, left = bodies.place
    height_mm, _, width_mm = bodies.spans_mm
    # Unlike a urethra or a prostate, a bladder is wide, and flat until it is full.
    is_flat = (width_mm >= 35) & ((width_mm > 1.15 * height_mm) | (bodies.part_ml > 100))
    could_be = is_flat & (bodies.part_ml > 8) & (np.abs(left) < 22) & (depth < 0.6)
    rests = np.zeros(len(left), bool)
    for centre in np.unique(bodies.centre[could_be], axis=0):
        above, behind, _ = (bodies.centre - centre).T
        rests |= (above > 15) & (behind > -15)
    return rests & (bodies.peak < URINE_SUV)


def _is_too_tall(bodies: Uptake, cell: np.intp) -> bool:
    """A bladder is flat until it is full, and has no faint pool under it."""
    core = bodies.suv >= 0.5 * bodies.peak
    height_mm, width_mm = (bodies.span_mm(core, axis)[cell] for axis in (0, 2))
    below = bodies.centre[cell] - (height_mm / 2 + 17, 10, 0) + 12 * FACES * (0.4, 1, 1)
    is_on_pool = np.median(bodies.survey.at(below)) > max(2.5 * bodies.marks.outline.tissue_suv, 2)
    most = 0.9 if is_on_pool else 1.15 if bodies.part_ml[cell] < 300 else np.inf
    return bool(bodies.part_ml[cell] > 40 and height_mm > most * width_mm)


def _is_uneven(bodies: Uptake, body: np.ndarray) -> bool:
    """Urine is the same throughout each level from back to front, and a tumour is not."""
    is_outermost = (bodies.neighbours == np.arange(len(body))[:, None]).any(axis=1)
    inner = ~bodies.grown(~body | is_outermost | (bodies.suv < 0.5 * bodies.peak))
    if bodies.ml[inner].sum() < 5:
        return False
    _, level = np.unique(bodies.point[inner, 1], return_inverse=True)
    usual = np.bincount(level, bodies.suv[inner]) / np.bincount(level)
    return bool(np.std(bodies.suv[inner] / usual[level]) > 0.06)


def _without_a_mass(uptake: Uptake, body: np.ndarray) -> np.ndarray:
    """A mass as bright as the urine may show no waist either, but spoils the bladder's symmetry."""
    peak = uptake.suv[body].max()
    core = body & (uptake.suv >= 0.45 * peak)
    points = uptake.point[core]
    floor = points[points[:, 0] < points[:, 0].min() + 18].mean(axis=0)
    midline = uptake.marks.outline.at(uptake.marks.outline.midline, floor[0])
    mirrored = points.copy()
    mirrored[:, 2] = 2 * np.clip(floor[2], midline - 12, midline + 12) - points[:, 2]
    has_twin = uptake.survey.at(mirrored) > 0.3 * peak
    lopsided = 0.25 < has_twin.mean() < 0.72 and uptake.ml[core][~has_twin].sum() > 25
    if peak > URINE_SUV or not lopsided:
        return body
    kept = core.copy()
    kept[core] = has_twin
    return uptake.grown(kept, 2) & body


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
