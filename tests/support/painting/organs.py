"""The organs of the chest, the upper abdomen and the head, in their healthy states."""

# ruff: noqa: RUF005 (a tuple added to a point moves it, and joins nothing)

from __future__ import annotations

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from inference.physiology.labels import Organ, UptakeSource
from tests.support.painting.anatomy import SIDES, VOXEL_MM, MapLabel
from tests.support.painting.canvas import (
    BodyCanvas,
    Matter,
    Paint,
    Shape,
    log_uniform,
    mottle,
    uneven,
)
from tests.support.painting.frame import TissueLevels

TOWARDS_APEX = np.array((-0.35, -0.6, 0.7))


def paint_organ(
    canvas: BodyCanvas, organ: Organ, shape: Shape, suv: np.ndarray | float, paint: Paint
) -> None:
    """Paint an organ, and record where it lies."""
    canvas.fill(shape, suv, paint)
    canvas.organs[shape.box][shape.cover > 0.5] = organ


def paint_lungs(canvas: BodyCanvas, levels: TissueLevels, rng: np.random.Generator) -> None:
    """Paint lungs that are denser towards the back, as they are when the patient lies."""
    extent = canvas.anatomy[MapLabel.LUNGS]
    lungs = canvas.region(extent)
    slope = np.exp(canvas.offsets(lungs.box, extent.centre)[1] * rng.uniform(0, 0.006))
    paint_organ(
        canvas, Organ.LUNGS, lungs, uneven(rng, lungs, levels.lung, 0.15) * slope, Matter.LUNG
    )
    if rng.random() < 0.15:  # An effusion, or a collapsed lobe
        dense = canvas.ellipsoid(rng.choice(extent.points), rng.uniform(25, 90, 3))
        canvas.fill(dense.times(canvas.organs[dense.box] == Organ.LUNGS), rng.uniform(0.6, 2))
    if rng.random() < 0.25:  # A CT taken at a deeper breath leaves a cold band on the diaphragm.
        band = canvas.box(
            (canvas.anatomy.dome - 30, -1e4, -1e4), (canvas.anatomy.dome + 15, 1e4, 1e4)
        )
        canvas.suv[band][canvas.organs[band] == Organ.LUNGS] *= rng.uniform(0.2, 0.6)


def paint_liver_and_spleen(
    canvas: BodyCanvas, levels: TissueLevels, rng: np.random.Generator
) -> None:
    spleen_suv = max(levels.liver * rng.uniform(0.68, 1), 0.85 * levels.marrow)
    for organ, suv in ((Organ.LIVER, levels.liver), (Organ.SPLEEN, spleen_suv)):
        extent = canvas.anatomy[MapLabel[organ.name]]
        if extent.volume_ml:
            shape = canvas.region(extent)
            paint_organ(canvas, organ, shape, uneven(rng, shape, suv, 0.04, 12), UptakeSource.LIVER)


def paint_brain(canvas: BodyCanvas, rng: np.random.Generator) -> None:
    """Paint a folded cortex and deep nuclei around white matter and ventricles."""
    extent = canvas.anatomy[MapLabel.BRAIN]
    brain = canvas.region(extent)
    if not brain.cover.any():
        return
    grey = rng.uniform(6, 17) if rng.random() < 0.85 else rng.uniform(3.5, 6)
    depth_mm = ndimage.distance_transform_edt(brain.cover, VOXEL_MM)
    folds = mottle(rng, brain.cover.shape, 4)
    is_grey = depth_mm + rng.uniform(3, 9) * folds < rng.uniform(13, 24)
    height = canvas.offsets(brain.box, (canvas.anatomy.brain_base, 0, 0))[0]
    is_grey |= (height < 40) & (folds < 1)  # The cerebellum
    suv = np.where(
        is_grey,
        uneven(rng, brain, grey, rng.uniform(0.04, 0.16), 12),
        grey * rng.uniform(0.25, 0.45),
    )
    suv *= np.interp(height, (0, 60), (rng.uniform(0.65, 1), 1))
    paint_organ(canvas, Organ.BRAIN, brain, suv, UptakeSource.BRAIN)
    middle = np.array((canvas.anatomy.brain_base + 70, *extent.centre[1:]))
    width, eye_suv = rng.uniform(4, 13), log_uniform(rng, 2, 11)
    for side in SIDES:
        canvas.fill(
            canvas.ellipsoid(middle + (0, -12, side * 20), (13, 22, 10)),
            grey * 1.05,
            UptakeSource.BRAIN,
        )
        canvas.fill(
            canvas.ellipsoid(middle + (20, 0, side * 12), (width, 36, width)), 1, UptakeSource.BRAIN
        )
        orbit = np.array(
            (middle[0] - 30, extent.near(middle[0] - 15).low[1] + 12, middle[2] + side * 28)
        )
        for sideways in SIDES:  # The eye's muscles
            canvas.tube(
                [orbit + (0, 18, -side * 8), orbit + (0, -10, sideways * 10)],
                3.5,
                eye_suv,
                UptakeSource.BRAIN,
            )
    if rng.random() < 0.08:  # An old infarct, or an operation
        gap = canvas.ellipsoid(rng.choice(extent.points), rng.uniform(15, 45, 3))
        canvas.fill(gap.times(canvas.organs[gap.box] == Organ.BRAIN), 1.5, UptakeSource.BRAIN)
    base = canvas.anatomy.brain_base
    cord = [
        extent.near(0, 16).centre,
        canvas.anatomy.by_spine(base - 50, 17),
        canvas.anatomy.by_spine(base - 120, 19),
    ]
    canvas.tube(cord, 5, np.array((0.35, 0.25, 0)) * grey, UptakeSource.BRAIN)


def paint_heart(canvas: BodyCanvas, levels: TissueLevels, rng: np.random.Generator) -> None:
    """Paint a heart that is cold, patchy or hot, at times with its thinner chambers."""
    extent = canvas.anatomy[MapLabel.HEART]
    heart = canvas.region(extent)
    paint_organ(canvas, Organ.HEART, heart, levels.blood, UptakeSource.HEART)
    pattern = rng.choice(("cold", "patchy", "basal", "hot"), p=(0.2, 0.33, 0.12, 0.35))
    suv = levels.blood * rng.uniform(0.6, 1.6) if pattern == "cold" else log_uniform(rng, 4.5, 26)
    if pattern != "cold" and rng.random() < 0.3:
        rim = heart.cover - ndimage.minimum_filter(heart.cover, 3)
        share = (mottle(rng, rim.shape, 20) + rng.uniform(-0.8, 1)).clip(0, 1)
        canvas.fill(Shape(heart.box, rim * share), suv * rng.uniform(0.3, 0.9), UptakeSource.HEART)
    if rng.random() < 0.08:  # The crista terminalis, or fat in the atrial septum
        spot = canvas.ellipsoid(extent.centre + rng.normal((8, 18, -30), 7), rng.uniform(5, 13, 3))
        canvas.fill(spot, rng.uniform(4, 11), UptakeSource.HEART)

    way = TOWARDS_APEX + rng.normal(0, 0.14, 3)
    way /= np.linalg.norm(way)
    axes = Rotation.align_vectors(way, (1, 0, 0))[0].as_matrix()
    radius = np.clip(34 * np.cbrt(extent.volume_ml / 600), 27, 44) * rng.uniform(0.85, 1.25)
    radii = radius * np.array((rng.uniform(1.15, 1.6), 1, rng.uniform(0.9, 1.1)))
    reach = extent.points @ way
    apex = extent.points[reach > reach.max() - 14].mean(axis=0)
    centre = apex - way * (radii[0] - 8) + rng.normal((2, 7, 2), 3)
    outer = canvas.ellipsoid(centre, radii, axes)
    thickness = rng.uniform(8, 15) if rng.random() < 0.85 else rng.uniform(15, 22)
    cavity = canvas.ellipsoid_in(
        outer.box, centre - 3 * way, np.maximum(radii - thickness, 5), axes
    )
    offsets = canvas.offsets(outer.box, centre)
    along = sum(x * w for x, w in zip(offsets, (way / radii[0]).tolist(), strict=True))
    share = ((along + rng.uniform(0.5, 1)) * 6).clip(0, 1)  # The base is open.
    if pattern == "basal":
        share *= ((rng.uniform(-0.3, 0.3) - along) * 3 + 0.5).clip(0, 1)
    if pattern == "patchy" or (pattern == "basal" and rng.random() < 0.6):
        tilt = sum(
            x * w for x, w in zip(offsets, rng.normal((0, 0.3, 0.3), 0.6) / radius, strict=True)
        )
        patches = mottle(rng, share.shape, rng.choice((8, 12, 20))) + tilt
        share *= (rng.uniform(0.3, 1) * patches + rng.uniform(0, 0.7)).clip(rng.uniform(0, 0.35), 1)
    wall = uneven(rng, outer, suv, rng.uniform(0.04, 0.22), 12) * share * (1 - cavity)
    paint_organ(canvas, Organ.HEART, outer, np.maximum(wall, levels.blood), UptakeSource.HEART)
    for _ in range(2 * (pattern != "cold" and rng.random() < 0.6)):  # The papillary muscles
        place = centre + rng.normal((0, 0.35, 0.25), 0.25) * radius
        muscle = canvas.ellipsoid(place, (14, 7, 7), axes)
        canvas.fill(muscle, suv * rng.uniform(0.7, 1.3), UptakeSource.HEART)
