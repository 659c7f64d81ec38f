"""The arrays that a body is painted on, and the brushes."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from inference.imaging.volume import Box
from inference.physiology.labels import UptakeSource
from tests.support.painting.anatomy import VOXEL_MM, Extent, MappedBody

NOISE_SIZE = 64


class Matter(IntEnum):
    """What fills a voxel, beyond the sources of uptake that have names of their own."""

    AIR = len(UptakeSource)
    FAT = auto()
    LUNG = auto()
    BONE = auto()


Paint = Matter | UptakeSource


@dataclass(frozen=True)
class Shape:
    """How much of each voxel in a box of the canvas is covered, from 0 to 1."""

    box: Box
    cover: np.ndarray

    def times(self, factor: ArrayLike) -> Shape:
        return Shape(self.box, self.cover * factor)


class BodyCanvas:
    """A body's true uptake, before a scanner blurs it. Points are those of the anatomy."""

    def __init__(self, anatomy: MappedBody, low: ArrayLike, high: ArrayLike) -> None:
        self.anatomy = anatomy
        self.origin = np.floor(np.divide(low, VOXEL_MM)) * VOXEL_MM
        shape = tuple(((high - self.origin) / VOXEL_MM).astype(int) + 1)
        self.suv = np.zeros(shape, np.float32)
        self.paints = np.full(shape, Matter.AIR, np.uint8)
        self.organs = np.zeros(shape, np.uint8)

    def box(self, low: ArrayLike, high: ArrayLike) -> Box:
        """Return the box of voxels between two corners."""
        ends = (np.array((low, high)) - self.origin) / VOXEL_MM + ((0,), (2,))
        return tuple(map(slice, *ends.clip(0, self.suv.shape).astype(int).tolist()))

    def offsets(self, box: Box, point: ArrayLike) -> list[np.ndarray]:
        """Return how far a box's voxels lie from a point, as an array for each axis."""
        starts = (self.origin - point).astype(np.float32)
        return [
            i.astype(np.float32) * VOXEL_MM + s for i, s in zip(np.ogrid[box], starts, strict=True)
        ]

    def ellipsoid(
        self, centre: ArrayLike, radii: ArrayLike, axes: ArrayLike | None = None
    ) -> Shape:
        """Return an ellipsoid. The columns of `axes` are the directions of its radii."""
        radii, axes = np.ones(3) * radii, np.eye(3) if axes is None else np.asarray(axes)
        reach = np.linalg.norm(axes * radii, axis=1) + VOXEL_MM / 2
        box = self.box(centre - reach, centre + reach)
        return Shape(box, self.ellipsoid_in(box, centre, radii, axes))

    def ellipsoid_in(
        self, box: Box, centre: ArrayLike, radii: np.ndarray, axes: np.ndarray
    ) -> np.ndarray:
        """Return how much of each of a box's voxels an ellipsoid covers."""
        up, back, left = self.offsets(box, centre)
        squares = sum((a * up + b * back + c * left) ** 2 for a, b, c in (axes / radii).T.tolist())
        return _soft((1 - np.sqrt(squares)) * float(radii.min()))

    def rod(self, start: np.ndarray, end: np.ndarray, radius: float, end_radius: float) -> Shape:
        """Return a straight piece of tube with round ends."""
        reach = max(radius, end_radius) + VOXEL_MM / 2
        box = self.box(np.minimum(start, end) - reach, np.maximum(start, end) + reach)
        offsets, way = self.offsets(box, start), (end - start).tolist()
        along = sum(x * w for x, w in zip(offsets, way, strict=True)) / (
            sum(w * w for w in way) + 1e-6
        )
        along = along.clip(0, 1)
        distance = np.sqrt(sum((x - along * w) ** 2 for x, w in zip(offsets, way, strict=True)))
        return Shape(box, _soft(float(radius) + along * float(end_radius - radius) - distance))

    def region(self, extent: Extent, margin_mm: float = 8) -> Shape:
        """Return the voxels of an organ, in a box with a margin around them."""
        box = self.box(extent.low - margin_mm, extent.high + margin_mm)
        cover = np.zeros(self.suv[box].shape, np.float32)
        index = np.rint((extent.points - self.origin) / VOXEL_MM).astype(int)
        index -= [part.start for part in box]
        cover[tuple(index[((index >= 0) & (index < cover.shape)).all(axis=1)].T)] = 1
        return Shape(box, cover)

    def without(self, shape: Shape, *paints: Paint) -> Shape:
        """Return the part of a shape where none of these paints lies."""
        is_free = np.ones(256, bool)
        is_free[list(paints)] = False
        return shape.times(is_free[self.paints[shape.box]])

    def fill(self, shape: Shape, suv: ArrayLike, paint: Paint = UptakeSource.BACKGROUND) -> None:
        """Paint over what is there. A voxel takes the paint that gives it most of its uptake."""
        old = self.suv[shape.box]
        new = shape.cover * np.asarray(suv, np.float32)
        old *= 1 - shape.cover
        self.paints[shape.box][(new > old) | (shape.cover > 0.9)] = paint
        old += new

    def tube(
        self,
        path: ArrayLike,
        radii: ArrayLike,
        suv: ArrayLike,
        paint: Paint = UptakeSource.BACKGROUND,
        sparing: tuple[Paint, ...] = (),
    ) -> None:
        """Paint along a path. Radius and uptake may be given for each of its points."""
        points = np.asarray(path, float)
        radii, levels = (np.broadcast_to(x, len(points)) for x in (radii, suv))
        for k, (start, end) in enumerate(pairwise(points)):
            rod = self.rod(start, end, radii[k], radii[k + 1])
            self.fill(self.without(rod, *sparing) if sparing else rod, levels[k], paint)


def _soft(depth_mm: np.ndarray) -> np.ndarray:
    return (depth_mm / VOXEL_MM + 0.5).clip(0, 1)


@cache
def _noise(grain_mm: int) -> np.ndarray:
    white = np.random.default_rng(grain_mm).standard_normal((NOISE_SIZE,) * 3, np.float32)
    smooth = ndimage.gaussian_filter(white, grain_mm / VOXEL_MM, mode="wrap")
    return (smooth - smooth.mean()) / smooth.std()


def mottle(rng: np.random.Generator, shape: tuple[int, ...], grain_mm: int) -> np.ndarray:
    """Return smooth noise of standard deviation 1, cut at random from an endless pattern."""
    noise = _noise(grain_mm).transpose(rng.permutation(3))
    for axis, count in enumerate(shape):
        places = rng.integers(NOISE_SIZE) + rng.choice((-1, 1)) * np.arange(count)
        noise = noise.take(places % NOISE_SIZE, axis)
    return noise


def uneven(
    rng: np.random.Generator, shape: Shape, suv: float, spread: float, grain_mm: int = 8
) -> np.ndarray:
    """Return uptake for a shape's box that varies about `suv` by the share `spread`."""
    return float(suv) * np.exp(float(spread) * mottle(rng, shape.cover.shape, grain_mm))


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def winding(rng: np.random.Generator, path: ArrayLike, pieces: int, stray_mm: float) -> np.ndarray:
    """Return a path with each leg cut into pieces, whose joints stray from the straight line."""
    points = np.asarray(path, float)
    steps = np.linspace(0, len(points) - 1, (len(points) - 1) * pieces + 1)
    finer = np.stack([np.interp(steps, range(len(points)), axis) for axis in points.T], axis=1)
    finer[1:-1] += rng.normal(0, stray_mm, finer[1:-1].shape)
    return finer
