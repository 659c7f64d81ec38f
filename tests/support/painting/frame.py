"""What the organ maps lack: trunk, head, limbs, skeleton and the great vessels."""

# ruff: noqa: RUF005 (a tuple added to a point moves it, and joins nothing)

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from inference.physiology.labels import Organ
from tests.support.painting.anatomy import SIDES, Extent, MapLabel, MappedBody
from tests.support.painting.canvas import BodyCanvas, Matter, Shape, uneven


@dataclass(frozen=True)
class BodyFrame:
    """A body's build and posture."""

    fat_mm: float
    outline: np.ndarray  # Rows of height, front, back and half width, under the fat
    arms: tuple[np.ndarray, ...]  # Shoulder, elbow, wrist and fingers of each
    legs: tuple[np.ndarray, ...]  # Hip, knee and ankle of each

    def at(self, up: float) -> tuple[float, ...]:
        """Return the trunk's front, back and half width at a height."""
        heights, *columns = self.outline.T
        return tuple(float(np.interp(up, heights, column)) for column in columns)


@dataclass(frozen=True)
class TissueLevels:
    """The SUV of a patient's ordinary tissues."""

    fat: float
    muscle: float
    lung: float
    blood: float
    marrow: float
    liver: float

    @classmethod
    def draw(cls, rng: np.random.Generator) -> TissueLevels:
        liver = rng.uniform(1.8, 2.7)
        is_stimulated = rng.random() < 0.08
        return cls(
            fat=rng.uniform(0.18, 0.55),
            muscle=rng.uniform(0.45, 0.95) if rng.random() < 0.92 else rng.uniform(1, 1.6),
            lung=rng.uniform(0.25, 0.75),
            blood=liver * rng.uniform(0.55, 0.88),
            marrow=rng.uniform(2.5, 4.2) if is_stimulated else rng.uniform(0.9, 2.3),
            liver=liver,
        )


def draw_frame(anatomy: MappedBody, fat_mm: float, rng: np.random.Generator) -> BodyFrame:
    """Return a body that fits around the organs, with its arms up, down or one of each."""
    outline = _outline(anatomy, fat_mm, rng)
    half_width = outline[:, 3].max()
    are_raised = [(True, True), (False, False), (True, False), (False, True)][
        rng.choice(4, p=(0.53, 0.41, 0.03, 0.03))
    ]
    spread, lift, folded = rng.uniform(-25, 45), rng.uniform(0, 1), rng.random() < 0.4
    bend = rng.uniform(0, 130)
    arms, legs = [], []
    for side, is_raised in zip(SIDES, are_raised, strict=True):
        shoulder = anatomy.by_spine(anatomy.lung_apex - 15, -5, side * (half_width - 10))
        out = 30 + fat_mm + spread / 3
        if is_raised:
            steps = [(10, 0, -15), (255, -130 * lift, spread), (430, -30, -100), (480, 0, -150)]
        elif folded:
            front = outline[:, 1].min() - shoulder[1] - fat_mm - 20
            steps = [
                (0, 0, 0),
                (-270, -20, out),
                (-330 - 130 * lift, front, -70),
                (-350 - 200 * lift, front, -140),
            ]
        else:
            steps = [
                (0, 0, 0),
                (-290, 20 - 50 * lift, out),
                (-530, -90 * lift, out - 10),
                (-650, -110 * lift, out - 35),
            ]
        arms.append(shoulder + (steps + rng.normal(0, 8, (4, 3))) * (1, 1, side))
        hip = anatomy[MapLabel.BLADDER].centre * (0, 1, 1) + (anatomy.pelvic_floor, 25, side * 88)
        steps = [(0, 0, 0), (-420, -bend, rng.uniform(-15, 30)), (-820, 20, rng.uniform(-30, 20))]
        legs.append(hip + np.multiply(steps, (1, 1, side)))
    return BodyFrame(fat_mm, outline, tuple(arms), tuple(legs))


def _outline(anatomy: MappedBody, fat_mm: float, rng: np.random.Generator) -> np.ndarray:
    labels = (MapLabel.LUNGS, MapLabel.LIVER, MapLabel.KIDNEYS, MapLabel.HEART, MapLabel.STOMACH)
    viscera = Extent(np.concatenate([anatomy[label].points[::3] for label in labels]))
    floor, apex, pelvis = (
        anatomy.pelvic_floor,
        anatomy.lung_apex,
        anatomy[MapLabel.BLADDER].centre[1],
    )
    half_width, wall = (viscera.high[2] - viscera.low[2]) / 2, rng.uniform(12, 26)
    hips, belly = (
        half_width + rng.uniform(0, 35),
        fat_mm * rng.uniform(0, 1.3) + rng.uniform(-20, 10),
    )
    waist = (floor + 130 + anatomy[MapLabel.KIDNEYS].centre[0]) / 2
    upper_belly = viscera.near(anatomy.dome - 60, 40)
    rows = [
        (floor - 85, pelvis, pelvis + 80, hips - 50),
        (floor - 40, pelvis - 50, pelvis + 115, hips),
        (floor + 60, pelvis - 62 - belly / 2, pelvis + 120, hips),
        (
            waist,
            upper_belly.low[1] - belly,
            anatomy.by_spine(waist)[1] + 75,
            half_width + rng.uniform(-15, 15) + belly / 2,
        ),
        (
            anatomy.dome - 60,
            upper_belly.low[1] - wall,
            upper_belly.high[1] + wall,
            half_width + wall,
        ),
    ]
    for share, extra in ((0.1, 0), (0.45, 5), (0.75, 20)):
        up = anatomy.dome + share * (apex - anatomy.dome)
        level = viscera.near(up)
        rows.append(
            (
                up,
                level.low[1] - wall - extra / 2,
                level.high[1] + wall + extra,
                half_width + wall + extra / 2,
            )
        )
    neck = rng.uniform(45, 60)
    for up, front, back, width in (
        (apex + 5, 65, 70, half_width + 20),
        (min(apex + rng.uniform(30, 55), anatomy.brain_base - 10), neck, neck + 8, neck + 8),
        (anatomy.brain_base + 15, neck, neck + 12, neck),
    ):
        middle = anatomy.by_spine(up)[1]
        rows.append((up, middle - front, middle + back, width))
    return np.array(sorted(rows))


def canvas_for(anatomy: MappedBody, frame: BodyFrame, bottom: float, top: float) -> BodyCanvas:
    """Return an empty canvas that holds the body between two heights."""
    limbs = np.concatenate([*frame.arms, *(leg[:2] for leg in frame.legs)])
    brain, margin = anatomy[MapLabel.BRAIN], frame.fat_mm * 1.3 + 12
    front = min(frame.outline[:, 1].min() - margin - 20, limbs[:, 1].min() - 60, brain.low[1] - 40)
    back = max(frame.outline[:, 2].max() + margin, brain.high[1] + 20)
    reach = 55 + frame.fat_mm / 2
    return BodyCanvas(
        anatomy, (bottom, front, limbs[:, 2].min() - reach), (top, back, limbs[:, 2].max() + reach)
    )


def paint_frame(
    canvas: BodyCanvas, frame: BodyFrame, levels: TissueLevels, rng: np.random.Generator
) -> None:
    """Paint fat, muscle, bone and blood."""
    bulk = rng.uniform(0.8, 1.15)
    skin = levels.fat * rng.uniform(1, 2.2)
    layers = (
        (frame.fat_mm, skin, Matter.FAT),
        (frame.fat_mm - 5, levels.fat, Matter.FAT),
        (0, levels.muscle, 0),
    )
    for fat_mm, suv, paint in layers:
        canvas.fill(_trunk(canvas, frame, fat_mm), suv, paint)
        for arm, leg in zip(frame.arms, frame.legs, strict=True):
            canvas.tube(
                arm,
                np.multiply((48, 34, 23, 18), bulk) + np.multiply((0.5, 0.35, 0.15, 0.1), fat_mm),
                suv,
                paint,
            )
            canvas.tube(
                leg,
                np.multiply((76, 50, 32), bulk) + np.multiply((0.7, 0.35, 0.15), fat_mm),
                suv,
                paint,
            )
    _head(canvas, frame, levels, rng)
    _breasts(canvas, frame, levels, rng)
    _belly(canvas, frame, levels, rng)
    whole = Shape(np.s_[:, :, :], canvas.suv)
    canvas.suv *= uneven(rng, whole, 1, rng.uniform(0.05, 0.25), rng.choice((8, 12, 20)))


def _trunk(canvas: BodyCanvas, frame: BodyFrame, fat_mm: float) -> Shape:
    heights = frame.outline[:, 0]
    box = canvas.box((heights[0], -1e4, -1e4), (heights[-1], 1e4, 1e4))
    up, back, left = canvas.offsets(box, (0, 0, 0))
    spine = canvas.anatomy.spine
    front, rear, half_width, midline, fat = (
        ndimage.gaussian_filter1d(np.interp(up, x, y), 3, axis=0, mode="nearest").astype(np.float32)
        for x, y in (
            *((heights, column) for column in frame.outline.T[1:]),
            (spine[:, 0], spine[:, 2]),
            (heights[[2, -5, -2]], np.multiply((1, 0.7, 0.3), fat_mm)),
        )
    )
    depth_share = np.abs(back - (front + rear) / 2) / ((rear - front) / 2 + fat)
    width_share = np.abs(left - midline) / (half_width + fat)
    return Shape(box, (depth_share**2.6 <= 1 - width_share**2.6).astype(np.float32))


def _head(
    canvas: BodyCanvas, frame: BodyFrame, levels: TissueLevels, rng: np.random.Generator
) -> None:
    anatomy = canvas.anatomy
    glands = anatomy[MapLabel.SALIVARY_GLANDS].centre
    face = np.array((anatomy.brain_base - 12, glands[1] - 32, glands[2]))
    radii = np.array((68, 66, 58)) * rng.uniform(0.9, 1.1) + frame.fat_mm / 6
    canvas.fill(canvas.ellipsoid(face, radii), levels.muscle * rng.uniform(0.9, 1.6))
    brain = canvas.region(anatomy[MapLabel.BRAIN], 24)
    scalp = ndimage.uniform_filter(brain.cover, 7, mode="nearest") > 0.06
    canvas.fill(
        Shape(brain.box, scalp.astype(np.float32)),
        levels.muscle * rng.uniform(0.8, 1.8),
        Matter.BONE,
    )
    canvas.fill(
        canvas.ellipsoid(face + (20, -30, 0), rng.uniform(8, 24, 3)), 0.2, Matter.LUNG
    )  # Sinuses


def _breasts(
    canvas: BodyCanvas, frame: BodyFrame, levels: TissueLevels, rng: np.random.Generator
) -> None:
    if rng.random() < 0.45:
        up, size = canvas.anatomy.dome + rng.uniform(0, 50), rng.uniform(35, 55) + frame.fat_mm / 2
        suv = rng.uniform(levels.fat, 1.3)
        for side in SIDES:
            centre = (
                up,
                frame.at(up)[0] + 15 - frame.fat_mm / 2,
                canvas.anatomy.by_spine(up)[2] + side * 95,
            )
            canvas.fill(
                canvas.without(canvas.ellipsoid(centre, (size, 0.8 * size, size)), 0),
                suv,
                Matter.FAT,
            )


def _belly(
    canvas: BodyCanvas, frame: BodyFrame, levels: TissueLevels, rng: np.random.Generator
) -> None:
    """Paint the fat and collapsed gut within the abdominal wall, and the mediastinum."""
    anatomy = canvas.anatomy
    up = (anatomy.dome + anatomy.pelvic_floor) / 2
    front, back, half_width = frame.at(up)
    centre = (up, (front + back) / 2 - 12, anatomy.by_spine(up)[2])
    cavity = canvas.ellipsoid(centre, (anatomy.dome - up, (back - front) / 2 - 22, half_width - 15))
    canvas.fill(cavity, uneven(rng, cavity, rng.uniform(0.4, 1.2), 0.35), Matter.FAT)
    path = [anatomy.by_spine(anatomy.dome, -55), anatomy.by_spine(anatomy.lung_apex - 25, -35)]
    canvas.tube(path, (48, 28), levels.blood * rng.uniform(0.5, 0.9))


def paint_skeleton(
    canvas: BodyCanvas, frame: BodyFrame, levels: TissueLevels, rng: np.random.Generator
) -> None:
    """Paint the red marrow, which is as bright as the liver after chemotherapy."""
    anatomy, marrow = canvas.anatomy, levels.marrow
    up = anatomy.pelvic_floor + 60
    while up < anatomy.brain_base - 10:
        radius = np.interp(up, (anatomy.pelvic_floor + 150, anatomy.brain_base), (23, 10))
        vertebra = canvas.ellipsoid(anatomy.by_spine(up), (0.65 * radius, 0.85 * radius, radius))
        canvas.fill(vertebra, marrow * rng.uniform(0.95, 1.25), Matter.BONE)
        arch = canvas.ellipsoid(anatomy.by_spine(up, 1.9 * radius), (6, 12, radius))
        canvas.fill(arch, marrow * 0.7, Matter.BONE)
        up += 1.5 * radius
    heights = (anatomy.dome, anatomy.lung_apex - 40)
    sternum = [(up, frame.at(up)[0] + 10, anatomy.by_spine(up)[2]) for up in heights]
    canvas.tube(sternum, 8, 0.85 * marrow, Matter.BONE)
    for side, arm, leg in zip(SIDES, frame.arms, frame.legs, strict=True):
        wing = anatomy.by_spine(anatomy.pelvic_floor + 110, 22, side * 78)
        turn = Rotation.from_rotvec((side * 40, 0, 0), degrees=True).as_matrix()
        canvas.fill(canvas.ellipsoid(wing, (50, 58, 9), turn), 0.9 * marrow, Matter.BONE)
        canvas.tube(
            [wing, leg[0] + (15, 0, 0), leg[0] + (-35, 25, -side * 30)],
            12,
            0.8 * marrow,
            Matter.BONE,
        )
        for limb in (arm, leg):
            shaft = [limb[0], limb[0] + rng.uniform(0.2, 0.5) * (limb[1] - limb[0]), limb[1]]
            canvas.tube(shaft, (15, 10, 9), (0.7 * marrow, levels.muscle, 0), Matter.BONE)


def paint_vessels(
    canvas: BodyCanvas, frame: BodyFrame, levels: TissueLevels, rng: np.random.Generator
) -> None:
    """Paint the aorta, the venae cavae and their branches."""
    anatomy, heart = canvas.anatomy, canvas.anatomy[MapLabel.HEART]
    radius, fork = rng.uniform(11, 16), anatomy.pelvic_floor + 150
    arch = min(heart.high[0] + 35, anatomy.lung_apex - 40)
    root = heart.near(heart.high[0] - 15).centre + (0, -12, -10)
    chest = [
        root,
        (arch - 15, root[1], root[2]),
        anatomy.by_spine(arch, -35, 10),
        anatomy.by_spine(arch - 20, -5, 28),
        anatomy.by_spine(anatomy.dome, -18, 22),
    ]
    canvas.tube(chest, radius, levels.blood)
    for start, end in pairwise(chest):
        rod = canvas.rod(np.array(start), np.array(end), radius, radius)
        canvas.organs[rod.box][rod.cover > 0.5] = Organ.BLOOD_POOL
    for side, leg in zip(SIDES, frame.legs, strict=True):
        down = [
            anatomy.by_spine(anatomy.dome, -25, side * 18),
            anatomy.by_spine(fork, -30, side * 12),
            leg[0] + (15, -50, -side * 20),
            leg[1],
        ]
        canvas.tube(down, (radius - 2, 9, 7, 4), levels.blood)
        neck = [
            anatomy.by_spine(arch, -45, side * 15),
            anatomy.by_spine(anatomy.brain_base - 20, -8, side * 34),
        ]
        canvas.tube(neck, (9, 6), levels.blood)
