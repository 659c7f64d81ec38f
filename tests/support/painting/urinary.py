"""Kidneys, ureters, the bladder, and urine that has left the body."""

# ruff: noqa: RUF005 (a tuple added to a point moves it, and joins nothing)

from __future__ import annotations

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from inference.physiology.labels import Organ, UptakeSource
from tests.support.painting.anatomy import SIDES, VOXEL_MM, Extent, MapLabel
from tests.support.painting.canvas import (
    BodyCanvas,
    Matter,
    Shape,
    log_uniform,
    mottle,
    uneven,
    winding,
)
from tests.support.painting.frame import BodyFrame
from tests.support.painting.organs import paint_organ


def paint_urinary_tract(canvas: BodyCanvas, frame: BodyFrame, rng: np.random.Generator) -> None:
    anatomy = canvas.anatomy
    urine_suv = log_uniform(rng, 10, 110) if rng.random() < 0.8 else log_uniform(rng, 3.5, 10)
    cortex_suv = rng.uniform(2, 4.6) if rng.random() < 0.85 else rng.uniform(4.6, 8)
    grafted_side = rng.choice(SIDES) if rng.random() < 0.025 else 0
    for side in SIDES:
        kidney = anatomy.on_side(MapLabel.KIDNEYS, side)
        if kidney.volume_ml < 20 or rng.random() < 0.015:
            continue
        if side == grafted_side:
            place = anatomy[MapLabel.BLADDER].centre + rng.normal((75, -5, side * 65), 8)
            kidney = Extent(kidney.points + np.rint((place - kidney.centre) / VOXEL_MM) * VOXEL_MM)
        pelvis_suv = np.clip(urine_suv * log_uniform(rng, 0.2, 1.5), 3, 80)
        _kidney_and_ureter(canvas, kidney, side, cortex_suv, pelvis_suv, rng)
    has_catheter = rng.random() < 0.05
    _bladder(canvas, urine_suv, has_catheter, rng)
    _outflow(canvas, frame, urine_suv, has_catheter, rng)


def _kidney_and_ureter(
    canvas: BodyCanvas,
    kidney: Extent,
    side: int,
    cortex_suv: float,
    urine_suv: float,
    rng: np.random.Generator,
) -> None:
    shape = canvas.region(kidney, 16)
    fat = ndimage.maximum_filter(shape.cover, 5) * (canvas.organs[shape.box] == Organ.NONE)
    canvas.fill(
        canvas.without(Shape(shape.box, fat), Matter.BONE, Matter.AIR),
        rng.uniform(0.4, 1),
        Matter.FAT,
    )
    is_blocked = rng.random() < 0.03
    suv = rng.uniform(6, 13) if is_blocked else cortex_suv * rng.uniform(0.9, 1.1)
    paint_organ(
        canvas,
        Organ.KIDNEYS,
        shape,
        uneven(rng, shape, suv, rng.uniform(0.05, 0.22), 4),
        UptakeSource.KIDNEYS,
    )

    long_axis = np.linalg.eigh(np.cov(kidney.points.T))[1][:, -1]
    hilum = kidney.centre + rng.normal((-6, -10, -side * 13), 3)
    is_wide = rng.random() < 0.22
    calyx_mm = rng.uniform(5, 11) if is_wide and rng.random() < 0.5 else rng.uniform(2.5, 6)
    for along in rng.uniform(-36, 36, rng.integers(2, 9)):
        calyx = kidney.centre + along * long_axis + rng.normal(0, 6, 3)
        level = max(urine_suv * rng.uniform(0.3, 1.1), suv)
        canvas.fill(
            canvas.ellipsoid(calyx, calyx_mm * rng.uniform(0.8, 1.4, 3)),
            level,
            UptakeSource.KIDNEYS,
        )
        if rng.random() < 0.6:
            canvas.tube([calyx, hilum], 0.6 * calyx_mm, level, UptakeSource.KIDNEYS)
    radii = rng.uniform((12, 9, 10), (30, 20, 24)) if is_wide else rng.uniform(3.5, (14, 9, 10))
    if is_wide:  # A wide pelvis bulges out of the kidney.
        hilum = hilum + np.multiply((-10, -8, -side * 14), rng.uniform(0, 1.2))
    pelvis = canvas.ellipsoid(hilum, radii, Rotation.from_rotvec(rng.normal(0, 0.4, 3)).as_matrix())
    paint_organ(
        canvas,
        Organ.KIDNEYS,
        pelvis,
        uneven(rng, pelvis, urine_suv, rng.uniform(0, 0.2)),
        UptakeSource.KIDNEYS,
    )
    outlet = hilum + rng.normal((-radii[0] - 18, -5, -side * 8), 3)
    canvas.tube([hilum, outlet], (0.65 * radii.min(), 2.5), urine_suv, UptakeSource.KIDNEYS)
    _ureter(canvas, outlet, side, urine_suv, is_wide and rng.random() < 0.3, rng)


def _ureter(
    canvas: BodyCanvas,
    start: np.ndarray,
    side: int,
    urine_suv: float,
    is_dilated: bool,
    rng: np.random.Generator,
) -> None:
    """Paint a ureter, which peristalsis breaks into streaks and beads."""
    anatomy, bladder = canvas.anatomy, canvas.anatomy[MapLabel.BLADDER]
    floor = anatomy.pelvic_floor
    course = [
        anatomy.by_spine(floor + 175, rng.normal(-22, 6), side * rng.uniform(28, 52)),
        anatomy.by_spine(floor + 120, rng.normal(-30, 6), side * rng.uniform(25, 50)),
        (
            floor + 62,
            bladder.centre[1] + rng.normal(42, 8),
            bladder.centre[2] + side * rng.uniform(38, 58),
        ),
        (floor + 18, bladder.centre[1] + 24, bladder.centre[2] + side * 22),
    ]
    path = winding(
        rng,
        [start, *(point for point in course if point[0] < start[0])] + course[-1:],
        3,
        4 if is_dilated else 2,
    )
    filled = 0.95 if is_dilated else rng.choice((0.05, 0.3, 0.6, 0.95))
    radii = rng.uniform(4, 9, len(path)) if is_dilated else rng.uniform(1.8, 4.2, len(path))
    for k in np.flatnonzero(rng.random(len(path) - 1) < filled):
        canvas.tube(
            path[k : k + 2],
            radii[k : k + 2],
            urine_suv * rng.uniform(0.5, 1.4),
            UptakeSource.URETERS,
        )
    if rng.random() < 0.2:
        bead = canvas.ellipsoid(rng.choice(path), rng.uniform((6, 4, 4), (14, 6.5, 6.5)))
        canvas.fill(bead, urine_suv * rng.uniform(0.7, 1.4), UptakeSource.URETERS)


def _bladder(
    canvas: BodyCanvas, urine_suv: float, is_drained: bool, rng: np.random.Generator
) -> None:
    """Paint the map's bladder as it may be at another time: emptier, fuller, taller or leaning."""
    extent = canvas.anatomy[MapLabel.BLADDER]
    floor = np.array((extent.low[0], *extent.centre[1:]))
    box = canvas.box(floor - (20, 100, 100), floor + (190, 100, 100))
    mapped = Shape(box, np.zeros(canvas.suv[box].shape, np.float32))
    if not mapped.cover.size:
        return
    first = np.array([x.flat[0] for x in canvas.offsets(box, floor)])
    stretch = np.eye(3)
    if is_drained or rng.random() < 0.12:
        stretch *= rng.uniform(0.4, 0.8, 3)
    elif rng.random() < 0.55:
        stretch *= rng.uniform((0.9, 0.75, 0.7), (2.1, 1.25, 1.25))
        stretch[0, 0] = min(stretch[0, 0], 160 / (extent.high[0] - extent.low[0] + 1))
        stretch[1:, 0] = rng.normal((-0.15, 0), 0.35)
        stretch[0, 2] = rng.normal(0, 0.25)
    inverse = np.linalg.inv(stretch)
    start = (floor + inverse @ (first - rng.normal(0, (4, 6, 6)))) / VOXEL_MM
    source = (canvas.anatomy.labels == MapLabel.BLADDER).view(np.uint8)
    cover = ndimage.affine_transform(
        source, inverse, start, mapped.cover.shape, np.float32, order=0
    )
    if cover.any() and rng.random() < 0.3:  # A horn, a pouch, or the dome of a full bladder
        for _ in range(rng.integers(1, 3)):
            centre = floor + first + rng.choice(np.argwhere(cover)) * VOXEL_MM + (10, 0, 0)
            cover = np.maximum(
                cover, canvas.ellipsoid_in(box, centre, rng.uniform(12, (42, 30, 30)), np.eye(3))
            )
    cover = ndimage.gaussian_filter(cover, 1.1)
    cover = (
        (cover * (1 + rng.uniform(0, 0.2) * mottle(rng, cover.shape, 12)) - 0.45) * 4 + 0.5
    ).clip(0, 1)
    shape = Shape(box, cover)
    suv = uneven(rng, shape, urine_suv, rng.uniform(0, 0.1), 20)
    if rng.random() < 0.25:  # Fresh urine settles at the back.
        back = canvas.offsets(box, floor + (0, rng.normal(5, 12), 0))[1]
        suv *= np.interp(back, (-15, 15), (rng.uniform(0.2, 0.8), 1))
    paint_organ(canvas, Organ.BLADDER, shape, suv, UptakeSource.BLADDER)
    if is_drained:
        canvas.fill(canvas.ellipsoid(floor + (14, 0, 0), 11), 0.5, UptakeSource.BLADDER)


def _outflow(
    canvas: BodyCanvas,
    frame: BodyFrame,
    urine_suv: float,
    has_catheter: bool,
    rng: np.random.Generator,
) -> None:
    """Paint urine in the urethra, on the skin, or in a catheter and its bag."""
    neck = canvas.anatomy[MapLabel.BLADDER].near(0, 6).centre
    outside = UptakeSource.URINE_OUTSIDE_THE_BODY
    if has_catheter or rng.random() < 0.15:
        urethra = [neck, neck + (-rng.uniform(15, 45), 4, 0)]
        canvas.tube(
            urethra, (rng.uniform(3, 9), 3), urine_suv * rng.uniform(0.4, 1), UptakeSource.BLADDER
        )
    opening = neck + rng.normal((-75, -35, 0), (10, 18, 6))
    if rng.random() < 0.08:
        canvas.fill(
            canvas.ellipsoid(opening, rng.uniform(3, 14, 3)),
            urine_suv * rng.uniform(0.4, 1.5),
            outside,
        )
    if has_catheter:
        side = rng.integers(2)
        thigh = (
            frame.legs[side][0] + rng.uniform(0.3, 0.6) * np.diff(frame.legs[side][:2], axis=0)[0]
        )
        bag = thigh + np.multiply(
            [(0, -90, 0), (0, 0, SIDES[side] * 90)][rng.integers(2)], 1 + frame.fat_mm / 160
        )
        canvas.tube(winding(rng, [neck - (40, 0, 0), opening, bag], 3, 8), 3, urine_suv, outside)
        if rng.random() < 0.6:
            pouch = canvas.ellipsoid(bag, rng.uniform((30, 15, 15), (70, 45, 45)))
            canvas.fill(pouch.times(canvas.paints[pouch.box] == Matter.AIR), urine_suv, outside)
