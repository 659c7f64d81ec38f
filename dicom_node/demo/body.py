"""A synthetic FDG PET/CT of an adult, from the vertex to the thighs.

Places are (up, back, left) in millimetres from the trunk's axis at the level of the liver's dome,
in a body of average build. Each seed stretches that body and moves its organs a little.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial.transform import Rotation

from dicom_node.demo.nodes import ellipsoid, grow_lymphoma
from inference.case import CT, PET, Case, Clinical, Contour, PetFacts
from inference.imaging.volume import Grid, Volume

GRID = Grid.axial((240, 128, 128), (4.2, 4.2, 4.2), (-266.7, -266.7, -540.0))
BLUR_MM = 2.8  # The standard deviation of a scanner's 6.6 mm FWHM

# The body's outline: up, the centre's distance back, half depth, half width
OUTLINE = np.array(
    [
        (-460, 25, 60, 90),
        (-420, 15, 100, 172),
        (-350, 10, 110, 176),
        (-220, -5, 100, 145),
        (-60, 0, 110, 158),
        (40, 0, 112, 160),
        (140, 10, 92, 175),
        (185, 15, 68, 170),
        (215, 0, 58, 62),
        (300, -15, 58, 56),
    ]
)
# The front of the spine, and of the sacrum's hollow: up, back
SPINE = np.array([(-440, 35), (-350, 35), (-260, 5), (-150, 5), (0, 25), (110, 35), (290, -25)])


class AvidOrgan(IntEnum):
    """The organs whose normal uptake passes the threshold, and which disease does not enter."""

    NONE = 0
    BRAIN = 1
    HEART = 2
    URINARY = 3


class BodyTissue(NamedTuple):
    suv: float
    hu: float
    organ: AvidOrgan = AvidOrgan.NONE


FAT = BodyTissue(0.3, -100)
MUSCLE = BodyTissue(0.7, 45)
LUNG = BodyTissue(0.42, -800)
BLOOD = BodyTissue(1.6, 40)
MARROW = BodyTissue(1.5, 300)


@dataclass(frozen=True)
class Phantom:
    """A body without disease, as it is before a scanner blurs it."""

    suv: np.ndarray
    hu: np.ndarray
    organs: np.ndarray  # Of `AvidOrgan`
    build: np.ndarray  # Its size along each axis, relative to the average

    def place(self, site: ArrayLike) -> np.ndarray:
        """Return the index of a place whose depth is given from the front of the spine."""
        up, back, left = np.asarray(site, float)
        return self._index((up, back + np.interp(up, *SPINE.T), left))

    def _index(self, place: ArrayLike) -> np.ndarray:
        return GRID.to_index((np.asarray(place) * self.build)[::-1])

    def _fill(self, box: tuple[slice, ...], inside: np.ndarray, tissue: BodyTissue) -> None:
        for array, value in zip((self.suv, self.hu, self.organs), tissue, strict=True):
            array[box][inside] = value

    def blob(
        self, tissue: BodyTissue, place: ArrayLike, radii: ArrayLike, turn: Rotation | None = None
    ) -> None:
        """Paint an ellipsoid."""
        size = np.asarray(radii) * self.build
        self._fill(*ellipsoid(GRID, self._index(place), size, turn), tissue)

    def tube(self, tissue: BodyTissue, path: ArrayLike, radius: float) -> None:
        """Paint a row of balls along a path."""
        points = np.asarray(path, float)
        for start, end in pairwise(points):
            steps = int(np.linalg.norm(end - start) / (0.7 * radius)) + 2
            for place in np.linspace(start, end, steps):
                self.blob(tissue, place, radius)

    def trunk(self, tissue: BodyTissue, inset_mm: float) -> None:
        """Paint all that lies so far inside `OUTLINE`."""
        up, back, left = (
            (np.arange(n) - zero) * step / size
            for n, zero, step, size in zip(
                GRID.shape, self._index((0, 0, 0)), GRID.spacing_mm, self.build, strict=True
            )
        )
        for k in np.flatnonzero((up >= OUTLINE[0, 0]) & (up <= OUTLINE[-1, 0])):
            centre, depth, width = (np.interp(up[k], OUTLINE[:, 0], c) for c in OUTLINE.T[1:])
            reach = np.abs((back[:, None] - centre) / (depth - inset_mm)) ** 2.4
            inside = reach + np.abs(left / (width - inset_mm)) ** 2.4 <= 1
            self._fill((slice(k, k + 1),), inside[None], tissue)


def healthy(rng: np.random.Generator) -> Phantom:
    """Return a body of random build, with its arms up or down and at times an injection site."""
    body = Phantom(
        np.zeros(GRID.shape, np.float32),
        np.full(GRID.shape, -1000, np.float32),
        np.zeros(GRID.shape, np.uint8),
        rng.uniform((0.92, 0.9, 0.9), (1.04, 1.12, 1.06)),
    )
    arms_up = bool(rng.random() < 0.65)
    _frame(body, rng, arms_up)
    _head(body, rng)
    _abdomen(body, rng)
    _heart(body, rng)
    _urinary_tract(body, rng)
    if rng.random() < 0.4:
        elbow = (390, -55, 175) if arms_up else (-110, -15, 205)
        site = np.multiply(elbow, (1, 1, rng.choice((-1, 1))))
        body.blob(BodyTissue(rng.uniform(20, 120), 45), site, rng.uniform(5, 11, 3))
    return body


def _frame(body: Phantom, rng: np.random.Generator, arms_up: bool) -> None:
    arm = [(160, 10, 165), (390, -30, 180), (500, -20, 90)]
    if not arms_up:
        arm = [(150, 15, 180), (-110, 10, 207), (-400, -10, 212)]
    leg = [(-420, 10, 88), (-640, 0, 92)]
    for tissue, inset_mm in ((FAT, 0.0), (MUSCLE, rng.uniform(6, 18))):
        body.trunk(tissue, inset_mm)
        for mirror in ((1, 1, -1), (1, 1, 1)):
            body.tube(tissue, np.multiply(arm, mirror), 42 - inset_mm / 2)
            body.tube(tissue, np.multiply(leg, mirror), 84 - inset_mm)
    for side in (-1, 1):
        body.tube(BodyTissue(0.9, 600), np.multiply(arm, (1, 1, side)), 11)
        body.tube(BodyTissue(0.9, 600), np.multiply(leg, (1, 1, side)), 15)
        body.blob(MARROW, (-285, 35, side * 85), (55, 40, 12), _turn(0, side * -35))
        body.blob(LUNG, (45, 8, side * 70), (135, 82, 62))
    body.blob(BodyTissue(1.2, 20), (85, -15, 0), (85, 50, 26))
    body.tube(BLOOD, [(40, -35, -8), (115, -20, 0), (100, 30, 22), (-240, -8, 8)], 12)
    for up in range(-330, 290, 30):
        radius = np.interp(up, (-250, 280), (22, 11))
        body.blob(MARROW, (up, np.interp(up, *SPINE.T) + radius, 0), (14, radius, radius * 1.1))


def _head(body: Phantom, rng: np.random.Generator) -> None:
    nod = _turn(2, rng.uniform(-14, 14))
    grey = rng.uniform(6.5, 12)

    def part(tissue: BodyTissue, offset: ArrayLike, radii: ArrayLike) -> None:
        body.blob(tissue, np.add((330, -30, 0), nod.apply(offset)), radii, nod)

    part(MUSCLE, (-35, -35, 0), (65, 62, 58))
    part(MUSCLE, (30, 0, 0), (80, 99, 79))
    part(BodyTissue(0.6, 900), (33, 0, 0), (70, 93, 73))
    part(BodyTissue(grey, 38, AvidOrgan.BRAIN), (42, 0, 0), (54, 85, 66))
    part(BodyTissue(grey * 0.42, 28, AvidOrgan.BRAIN), (46, 0, 0), (30, 58, 38))
    for side in (-1, 1):
        part(BodyTissue(grey * 0.85, 38, AvidOrgan.BRAIN), (-8, 42, side * 22), (24, 30, 28))
        part(BodyTissue(grey * 0.9, 38, AvidOrgan.BRAIN), (8, -15, side * 42), (20, 38, 19))
        part(BodyTissue(grey, 38, AvidOrgan.BRAIN), (36, -8, side * 17), (12, 20, 10))
        part(BodyTissue(rng.uniform(2.5, 4.5), 45), (-55, -25, side * 16), (11, 8, 7))  # Tonsil


def _abdomen(body: Phantom, rng: np.random.Generator) -> None:
    liver = BodyTissue(rng.uniform(1.9, 2.7), 58)
    body.blob(BodyTissue(0.6, -70), (-170, -25, 0), (150, 58, 115))
    for _ in range(7):
        loop = np.add((-210, -35, 0), rng.uniform((-42, -9, -42), (42, 9, 42), (4, 3)).cumsum(0))
        loop[:, 2] = np.clip(loop[:, 2] + rng.uniform(-60, 60), -100, 100)
        body.tube(BodyTissue(rng.uniform(1.1, 2.6), 30), loop, 12)
    body.blob(liver, (-72, -2, -72), (76, 80, 68))
    body.blob(liver, (-50, -48, -5), (36, 38, 72))
    body.blob(BodyTissue(liver.suv * 0.8, 48), (-60, 48, 98), (50, 38, 28), _turn(0, 30))
    body.blob(BodyTissue(1.3, 20), (-65, -25, 62), (42, 30, 30))  # Stomach


def _heart(body: Phantom, rng: np.random.Generator) -> None:
    centre = rng.normal((22, -42, 42), (8, 5, 6))
    apex_left = _turn(0, rng.uniform(-55, -35)) * _turn(2, rng.uniform(10, 30))
    radii = np.array((36, 50, 36)) * rng.uniform(0.9, 1.12)
    wall = BodyTissue(rng.uniform(6, 16), 45, AvidOrgan.HEART)
    body.blob(BLOOD, np.add(centre, (8, 5, -35)), (48, 48, 52))
    pattern = rng.choice(("hot", "patchy", "cold"), p=(0.5, 0.25, 0.25))
    body.blob(wall if pattern == "hot" else wall._replace(suv=1.9), centre, radii, apex_left)
    if pattern == "patchy":
        for direction in Rotation.random(4, rng).apply((0.68, 0, 0)):
            body.blob(wall, centre + apex_left.apply(direction * radii), rng.uniform(13, 18))
    cavity = BLOOD._replace(organ=AvidOrgan.HEART)
    body.blob(cavity, centre + apex_left.apply((0, 8, 0)), radii - (12, 4, 12), apex_left)


def _urinary_tract(body: Phantom, rng: np.random.Generator) -> None:
    urine = BodyTissue(rng.uniform(12, 55), 10, AvidOrgan.URINARY)
    cortex = BodyTissue(rng.uniform(2.6, 5.2), 35, AvidOrgan.URINARY)
    radii = np.array((24, 31, 33)) * rng.uniform(0.7, 1.5)
    bladder = np.array((-385 + radii[0], -22, 0)) + rng.normal(0, (10, 5, 3))
    level = rng.normal(-135, 12)
    for side in (-1, 1):
        kidney = rng.normal((level + side * 8, 42, side * 68), (7, 4, 4))
        lean = _turn(1, side * 14)
        body.blob(FAT, kidney, (60, 31, 34), lean)
        body.blob(cortex, kidney, (53, 24, 27), lean)
        pelvis = np.add(kidney, (-8, -12, side * -15))
        dilute = urine._replace(suv=urine.suv * rng.uniform(0.3, 0.9))
        body.blob(dilute, pelvis, rng.uniform(6, 12, 3))
        for rise in (-28, 5, 30):
            body.blob(dilute, kidney + lean.apply((rise, 0, 0)), rng.uniform(3, 7))
        course = np.array(
            [pelvis, (-215, 0, side * 40), (-275, -2, side * 38), (-330, 22, side * 46)]
        )
        for stretch in zip(course, [*course[1:], np.add(bladder, (0, 20, side * 20))], strict=True):
            if rng.random() < 0.45:
                body.tube(dilute, stretch, rng.uniform(3, 4.5))
    body.blob(urine, bladder, radii)


def _turn(axis: int, degrees: float) -> Rotation:
    return Rotation.from_rotvec(np.eye(3)[axis] * degrees, degrees=True)


def scan(suv: np.ndarray, grid: Grid, rng: np.random.Generator, noise: float = 0.1) -> np.ndarray:
    """Return what a scanner makes of `suv`: it is blurred, and then noise is added."""
    blurred = ndimage.gaussian_filter(suv, BLUR_MM / grid.spacing_mm, truncate=3)
    return add_noise(blurred, grid, rng, noise)


def add_noise(suv: np.ndarray, grid: Grid, rng: np.random.Generator, noise: float) -> np.ndarray:
    """Add counting noise, whose relative standard deviation in the liver is `noise`."""
    grain = rng.standard_normal(suv.shape, np.float32)
    grain = ndimage.gaussian_filter(grain, 2.2 / grid.spacing_mm, truncate=2.5)
    grain *= noise / grain.std()
    return np.maximum(suv + grain * np.sqrt(2.2 * suv), 0)


def case(route: str, seed: int, positive: bool = True) -> Case:
    """Return a patient with lymphoma. One who will progress has more of it, more widely spread."""
    rng = np.random.default_rng(seed)
    body = healthy(rng)
    total_ml = rng.uniform(300, 900) if positive else rng.uniform(30, 200)
    count = int(rng.integers(4, 8) if positive else rng.integers(1, 3))
    room = (body.hu > -500) & (body.organs == AvidOrgan.NONE)
    lymphoma = grow_lymphoma(GRID, room, body.place, rng, total_ml, count)
    body.hu[lymphoma > 0] = 42
    suv = scan(np.maximum(body.suv, lymphoma), GRID, rng)
    hu = ndimage.gaussian_filter(body.hu, 0.5) + 8 * rng.standard_normal(GRID.shape, np.float32)
    # The weight at which the image holds as much of the dose as a real one does
    weight_kg = round(float(suv.sum()) * GRID.voxel_ml / 1000 / rng.uniform(0.62, 0.72))
    drawn = Contour("Tumour", Volume(lymphoma > 0, GRID), PET)
    return Case(
        route=route,
        volumes={PET: Volume(suv, GRID), CT: Volume(hu.round(), GRID)},
        contours=(drawn,) if route == "pet" else (),  # That route measures only what is drawn.
        tracer="fdg",
        pet=PetFacts(
            weight_kg=weight_kg, dose_mbq=3.5 * weight_kg, uptake_min=int(rng.integers(57, 70))
        ),
        clinical=Clinical(age_years=int(rng.integers(35, 82)), sex=str(rng.choice(("F", "M")))),
        is_synthetic=True,
    )
