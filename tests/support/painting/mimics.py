"""Healthy uptake that varies from one patient to the next, and can pass for disease."""

# ruff: noqa: RUF005 (a tuple added to a point moves it, and joins nothing)

from __future__ import annotations

import numpy as np
from scipy import ndimage

from inference.physiology.labels import UptakeSource
from tests.support.painting.anatomy import SIDES, MapLabel
from tests.support.painting.canvas import (
    BodyCanvas,
    Matter,
    log_uniform,
    mottle,
    uneven,
    winding,
)
from tests.support.painting.frame import BodyFrame

BOWEL, THROAT = UptakeSource.BOWEL, UptakeSource.MOUTH_OR_THROAT


def paint_gut(canvas: BodyCanvas, frame: BodyFrame, rng: np.random.Generator) -> None:
    """Paint the stomach, loops of small bowel and the colon, which metformin makes very avid."""
    anatomy = canvas.anatomy
    floor, kidneys = anatomy.pelvic_floor, anatomy[MapLabel.KIDNEYS].centre[0]

    def inside(up: float, depth_share: float, width_share: float) -> np.ndarray:
        front, back, half_width = frame.at(up)
        left = anatomy.by_spine(up)[2] + width_share * half_width
        return np.array((up, front + depth_share * (back - front), left))

    state = rng.choice(("quiet", "active", "metformin"), p=(0.62, 0.28, 0.1))
    colon_suv, loop_suv = {
        "quiet": rng.uniform(0.8, 2.2, 2),
        "active": rng.uniform(1.8, 4.2, 2),
        "metformin": (rng.uniform(5, 14), rng.uniform(2, 8)),
    }[state]
    spared = (Matter.AIR, Matter.BONE)
    for _ in range(rng.integers(5, 10)):
        start = inside(
            rng.uniform(floor + 70, max(kidneys, floor + 80)),
            rng.uniform(0.2, 0.42),
            rng.uniform(-0.45, 0.55),
        )
        loop = start + rng.normal(0, (15, 8, 17), (5, 3)).cumsum(axis=0)
        canvas.tube(loop, rng.uniform(6, 11), loop_suv * rng.lognormal(-0.1, 0.3, 5), BOWEL, spared)
    caecum = inside(floor + rng.uniform(80, 140), 0.35, -0.52)
    colon = [
        caecum,
        inside(kidneys - 15, 0.42, -0.68),
        inside(kidneys - rng.uniform(0, 90), 0.15, -0.1),
        inside(kidneys + 35, 0.4, 0.66),
        inside(kidneys - 50, 0.55, 0.72),
        inside(floor + 110, 0.35, 0.55),
        inside(floor + rng.uniform(70, 120), 0.35, rng.uniform(-0.2, 0.2)),
        inside(floor + 60, 0.68, 0),
        inside(floor - 30, 0.62, 0),
    ]
    path = winding(rng, colon, 3, 6)
    stretches = ndimage.gaussian_filter1d(rng.normal(0, 0.7, len(path)), 1.2)
    canvas.tube(
        path,
        rng.uniform(7, 15) * rng.uniform(0.75, 1.25, len(path)),
        colon_suv * np.exp(stretches),
        BOWEL,
        spared,
    )
    for place in path[rng.random(len(path)) < 0.15]:  # Gas
        canvas.fill(
            canvas.without(canvas.ellipsoid(place, rng.uniform(8, 22, 3)), *spared),
            0.2,
            Matter.LUNG,
        )
    if rng.random() < 0.15:  # The anal sphincter
        canvas.fill(
            canvas.ellipsoid(path[-1], rng.uniform(7, (16, 11, 11))), rng.uniform(3, 7), BOWEL
        )


def paint_stomach(canvas: BodyCanvas, rng: np.random.Generator) -> None:
    """Paint the stomach's wall, and at times an inflamed gullet."""
    if rng.random() < 0.2:
        dome, apex = canvas.anatomy.dome, canvas.anatomy.lung_apex
        places = (
            (dome - 30, -45, 22),
            (dome + 25, -28, 5),
            (rng.uniform(0.3, 1) * (apex - dome) + dome, -20, 3),
        )
        gullet = [canvas.anatomy.by_spine(*place) for place in places]
        canvas.tube(gullet, rng.uniform(4, 7), rng.uniform(2.5, 6, 3), BOWEL)
    extent = canvas.anatomy[MapLabel.STOMACH]
    if extent.volume_ml:
        stomach = canvas.region(extent)
        wall = uneven(
            rng,
            stomach,
            rng.uniform(1.2, 3) if rng.random() < 0.85 else rng.uniform(3, 5.5),
            0.25,
            20,
        )
        is_lumen = ndimage.minimum_filter(stomach.cover, rng.choice((3, 5))) > 0
        canvas.fill(stomach, np.where(is_lumen, rng.uniform(0.1, 1), wall), BOWEL)


def paint_throat(canvas: BodyCanvas, rng: np.random.Generator) -> None:
    """Paint the salivary glands, tonsils, tongue, larynx and thyroid, alike on both sides."""
    anatomy = canvas.anatomy
    base, apex = anatomy.brain_base, anatomy.lung_apex

    def level(chance: float, highest: float) -> float:
        return rng.uniform(4, highest) if rng.random() < chance else rng.uniform(1.2, 3.6)

    def pair(
        centre: np.ndarray,
        apart_mm: float,
        radii: tuple[float, ...],
        suv: float,
        paint: UptakeSource,
    ) -> None:
        size = rng.uniform(0.8, 1.3)
        for side in SIDES:
            shape = canvas.ellipsoid(
                centre + (0, 0, side * apart_mm), np.multiply(radii, size * rng.uniform(0.9, 1.1))
            )
            canvas.fill(shape, suv * rng.uniform(0.85, 1.15), paint)

    canvas.fill(canvas.region(anatomy[MapLabel.SALIVARY_GLANDS]), 0.85 * level(0.07, 7), THROAT)
    tonsils = anatomy[MapLabel.SALIVARY_GLANDS].centre * (0, 1, 1) + rng.normal(
        (base - 35, -18, 0), (6, 4, 1)
    )
    lymphoid_suv = level(0.4, 12)
    pair(tonsils, 16, (13, 8, 7), lymphoid_suv, THROAT)
    pair(tonsils + (32, 4, 0), 5, (7, 6, 8), lymphoid_suv * rng.uniform(0.4, 1), THROAT)  # Adenoids
    pair(tonsils + (-20, -8, 0), 7, (8, 5, 8), lymphoid_suv * rng.uniform(0.4, 0.9), THROAT)
    pair(tonsils + (-22, -52, 0), 11, (8, 15, 6), level(0.2, 10), THROAT)  # The floor of the mouth
    if rng.random() < 0.05:  # The tongue
        pair(tonsils + (0, -40, 0), 8, (12, 24, 13), rng.uniform(4, 10), THROAT)
    larynx = anatomy.by_spine(apex + 0.38 * (base - apex), -28)
    pair(larynx, 6, (6, 9, 4.5), level(0.2, 12), THROAT)
    thyroid, thyroid_suv = anatomy.by_spine(apex + rng.uniform(0, 22), -32), level(0.1, 13)
    thyroid_suv *= 1 if thyroid_suv > 4 else 0.6
    goitre = rng.uniform(0.9, 1.4)
    pair(
        thyroid,
        17 * goitre,
        tuple(goitre * np.array((21, 10, 9))),
        thyroid_suv,
        UptakeSource.THYROID,
    )
    canvas.fill(
        canvas.ellipsoid(thyroid + (-8, -12, 0), (7, 4, 14)),
        0.8 * thyroid_suv,
        UptakeSource.THYROID,
    )


def paint_brown_fat(canvas: BodyCanvas, rng: np.random.Generator) -> None:
    """Paint ragged patches on both sides of the neck, over the collarbones and by the spine."""
    anatomy, suv = canvas.anatomy, log_uniform(rng, 5, 18)
    apex = anatomy.lung_apex
    depots = [((apex + 12, -8, 62), (15, 16, 34)), ((apex + 55, 12, 40), (36, 12, 9))]
    if rng.random() < 0.5:
        depots.append(((apex - 25, 0, 112), (20, 13, 18)))
    if rng.random() < 0.6:
        depots += [((apex - 23 * k, 24, 27), (6, 7, 7)) for k in range(rng.integers(3, 9))]
    for (up, back, left), radii in depots:
        for side in SIDES:
            depot = canvas.ellipsoid(
                anatomy.by_spine(up, back, side * left), np.multiply(radii, rng.uniform(0.85, 1.2))
            )
            ragged = depot.times((mottle(rng, depot.cover.shape, 4) + 0.7).clip(0, 1))
            canvas.fill(
                canvas.without(ragged, Matter.AIR),
                suv * rng.uniform(0.7, 1.2),
                UptakeSource.BROWN_FAT,
            )


def paint_other_uptake(canvas: BodyCanvas, frame: BodyFrame, rng: np.random.Generator) -> None:
    """Paint the testes or the womb, and at times muscles that have been at work."""
    anatomy = canvas.anatomy
    bladder = anatomy[MapLabel.BLADDER]
    if anatomy[MapLabel.PROSTATE].volume_ml > 3:
        canvas.fill(canvas.region(anatomy[MapLabel.PROSTATE]), rng.uniform(1.2, 2.8))
        centre, suv = (
            bladder.near(0).centre + rng.normal((-95, -45, 0), (10, 10, 3)),
            rng.uniform(1.5, 4.4),
        )
        canvas.fill(canvas.ellipsoid(centre, (38, 28, 36)), 0.8)
        for side in SIDES:
            canvas.fill(
                canvas.ellipsoid(centre + (rng.normal(0, 4), 0, side * 15), (20, 14, 12)), suv
            )
    else:
        canvas.fill(
            canvas.ellipsoid(bladder.centre + (28, 38, 0), rng.uniform(16, 32, 3)),
            rng.uniform(1.2, 3),
        )
    if rng.random() < 0.06:
        suv = rng.uniform(3, 6.5)
        for side, arm in zip(SIDES, frame.arms, strict=True):
            neck = [
                anatomy.by_spine(anatomy.brain_base - 25, 8, side * 48),
                anatomy.by_spine(anatomy.lung_apex, -48, side * 20),
            ]
            muscle = neck if suv > 5 else arm[1:3]
            canvas.tube(muscle, rng.uniform(6, 11), suv * rng.uniform(0.7, 1.1))


def paint_injection_site(canvas: BodyCanvas, frame: BodyFrame, rng: np.random.Generator) -> None:
    """Paint tracer that stayed at an elbow, a wrist or a hand, in the vein or in the line."""
    arm, paint = frame.arms[rng.integers(2)], UptakeSource.INJECTION_SITE
    joint = rng.choice((1, 2, 3), p=(0.65, 0.22, 0.13))
    outwards = rng.normal((0, -0.7, 0), (0.3, 0.6, 0.7))
    outwards *= ((30, 20, 15)[joint - 1] + frame.fat_mm / 5) / np.linalg.norm(outwards)
    site = arm[joint] + outwards + rng.uniform(-0.05, 0.2) * (arm[joint - 1] - arm[joint])
    is_large = rng.random() < 0.3
    suv = log_uniform(rng, 25, 600) if is_large else log_uniform(rng, 10, 300)
    for _ in range(rng.integers(1, 4)):
        radii = rng.uniform(7, (34, 15, 17)) if is_large else rng.uniform(3, (12, 7, 7))
        spill = canvas.ellipsoid(site + rng.normal(0, (10, 4, 4)), radii)
        canvas.fill(spill, uneven(rng, spill, suv, 0.5), paint)
    if rng.random() < 0.3:
        end = site + rng.uniform(0.2, 0.85) * (arm[joint - 1] - arm[joint])
        canvas.tube(winding(rng, [site, end], 4, 3), 3, log_uniform(rng, 8, 50), paint)
    if rng.random() < 0.15:
        canvas.tube(
            winding(rng, [site, site + 2 * outwards + rng.normal(0, 35, 3)], 3, 8), 2.5, suv, paint
        )
