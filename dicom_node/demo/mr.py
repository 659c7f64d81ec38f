"""Synthetic MR studies: a lumbar spine and a head, each with one drawn lesion.

The planted differences follow what radiologists look for, but no number here is a clinical fact.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto

import numpy as np
from scipy.ndimage import gaussian_filter

from inference.case import Case, Clinical, Contour
from inference.imaging.volume import Grid, Volume

Point = Sequence[np.ndarray]  # Left, posterior and superior coordinates that broadcast to a grid


class MrTissue(IntEnum):
    """The tissues of which the synthetic anatomy is made."""

    AIR = 0
    FAT = auto()
    MUSCLE = auto()
    BONE = auto()
    MARROW = auto()
    FLUID = auto()
    NERVE = auto()
    GREY = auto()
    DISC = auto()
    MUCOSA = auto()
    LESION = auto()


# Each sequence's signal of each tissue, in the order of `MrTissue` and without the lesion
SIGNALS = {
    "t1": (0, 900, 300, 60, 620, 150, 470, 380, 290, 340),
    "t1c": (0, 900, 340, 60, 650, 150, 480, 410, 300, 780),
    "t2": (0, 720, 190, 50, 480, 1000, 340, 460, 560, 680),
    "t2fs": (0, 110, 210, 40, 190, 950, 360, 420, 560, 600),
    "dwi": (0, 30, 90, 10, 40, 70, 380, 450, 120, 170),
}
NOISE = 12  # The standard deviation in each of the real and imaginary images


@dataclass(frozen=True)
class Disease:
    """How a lesion looks: its mean signal on each sequence, and its texture."""

    signals: Mapping[str, float]
    mottling: float  # How much the signal varies within the lesion, as a share of it
    grain_mm: float  # The size of those variations


MYELOMA = Disease({"t1": 340, "t2fs": 620}, mottling=0.05, grain_mm=5)
METASTASIS = Disease({"t1": 260, "t2fs": 470}, mottling=0.16, grain_mm=9)
MELANOMA = Disease({"t1": 560, "t2": 360, "t1c": 760, "dwi": 400}, mottling=0.14, grain_mm=9)
LYMPHOMA = Disease({"t1": 370, "t2": 470, "t1c": 590, "dwi": 560}, mottling=0.05, grain_mm=6)


def case(route: str, seed: int, positive: bool = True) -> Case:
    """Return a synthetic patient for an MR route.

    A positive one has myeloma and a negative one a metastasis. For `sinonasal-mr`, they have
    melanoma and lymphoma.
    """
    rng = np.random.default_rng([seed, positive])
    if route == "sinonasal-mr":
        anatomy, disease, drawn_on = _head(rng), MELANOMA if positive else LYMPHOMA, "t2"
        grids = dict.fromkeys(disease.signals, _centred_grid(AXIAL, (12, 120, 96), (4.5, 1.7, 1.7)))
        grids["dwi"] = _centred_grid(AXIAL, (12, 72, 64), (4.5, 2.8, 2.8))
        order_text = "MRI paranasal sinuses with contrast"
    else:
        anatomy, disease, drawn_on = _spine(rng), MYELOMA if positive else METASTASIS, "t1"
        grids = dict.fromkeys(
            disease.signals, _centred_grid(SAGITTAL, (11, 144, 96), (4.4, 1.4, 1.4))
        )
        order_text = "MRI lumbar spine"

    tissues = {grid: anatomy(_coordinates(grid)) for grid in dict.fromkeys(grids.values())}
    volumes = {
        sequence: _simulated_scan(tissues[grid], grid, sequence, disease, rng)
        for sequence, grid in grids.items()
    }
    mask = Volume(tissues[grids[drawn_on]] == MrTissue.LESION, grids[drawn_on])
    return Case(
        route,
        volumes,
        contours=(Contour("Lesion", mask, drawn_on),),
        clinical=Clinical(age_years=float(rng.integers(45, 82)), sex=str(rng.choice(["F", "M"]))),
        order_text=order_text,
        is_synthetic=True,
    )


# The columns of each are the directions in which the slice, row and column indices rise.
AXIAL = np.array([[0, 0, 1], [0, 1, 0], [1, 0, 0]])
SAGITTAL = np.array([[-1, 0, 0], [0, 0, 1], [0, -1, 0]])


def _centred_grid(axes: np.ndarray, shape: tuple[int, ...], spacing_mm: tuple[float, ...]) -> Grid:
    """Return a grid with these axes whose middle lies at the origin."""
    affine = np.eye(4)
    affine[:3, :3] = axes * spacing_mm
    affine[:3, 3] = -affine[:3, :3] @ (np.array(shape) - 1) / 2
    return Grid(shape, affine)


def _coordinates(grid: Grid) -> Point:
    """Return the patient coordinates of the voxels of a grid that is not oblique."""
    indices = np.indices(grid.shape, np.float32, sparse=True)
    axes = np.abs(grid.affine[:3, :3]).argmax(1)
    return [
        float(row[3]) + float(row[axis]) * indices[axis]
        for row, axis in zip(grid.affine[:3], axes, strict=True)
    ]


def _ellipsoid(point: Point, centre: Sequence[float], radii: Sequence[float]) -> np.ndarray:
    """Return the squared distance from an ellipsoid's centre, scaled to be 1 on its surface."""
    x, y, z = (((p - c) / r) ** 2 for p, c, r in zip(point, centre, radii, strict=True))
    return x + y + z


def _lump(point: Point, centre: Sequence[float], radii: Sequence[float]) -> np.ndarray:
    """Return the mask of an ellipsoid with a wavy surface."""
    x, y, z = point
    return _ellipsoid(point, centre, radii) < 1 + 0.3 * np.sin(y / 4 + x / 6) * np.cos(
        z / 5 + x / 7
    )


def _anatomy_from(
    layers: Callable[[Point], Iterator[tuple[np.ndarray, MrTissue]]],
) -> Callable[[Point], np.ndarray]:
    """Return a function from points to tissues, in which later layers cover earlier ones."""

    def tissues(point: Point) -> np.ndarray:
        result = np.zeros(np.broadcast_shapes(*(p.shape for p in point)), np.uint8)
        for where, tissue in layers(point):
            np.copyto(result, np.uint8(tissue), where=where)
        return result

    return tissues


def _spine(rng: np.random.Generator) -> Callable[[Point], np.ndarray]:
    """Return the anatomy of a random lumbar spine, with a lesion in one vertebra."""
    pitch, lordosis, fat = rng.uniform([33, 6, 5], [38, 14, 12]).tolist()
    level = int(rng.integers(-1, 2))
    centre = rng.uniform([-3, -3, -1], [3, 3, 1]) + np.array([0, 0, level * pitch])
    radii = rng.uniform([10, 9, 8], [15, 13, 11])

    def layers(point: Point) -> Iterator[tuple[np.ndarray, MrTissue]]:
        x, y, z = point
        # Straighten the lordosis: discs stay square to the curve.
        y = y + 16 + lordosis * np.cos(z / 55)
        z = z + y * lordosis / 55 * np.sin(z / 55)
        height = (z + pitch / 2) % pitch - pitch / 2  # From the middle of the nearest vertebra
        waist = 1 - 0.1 * np.cos(height / pitch * 2 * np.pi)
        across = (x / 23) ** 2 + (y / 18) ** 2
        canal = (x / 11) ** 2 + ((y - 27) / 8.5) ** 2
        yield y < 72 + fat, MrTissue.FAT
        yield (y > 34) & (y < 70) & (np.sin(y / 2.1 + z / 30 + x) < 0.85), MrTissue.MUSCLE
        yield (y < -22) & (np.sin(y / 7 + x / 9) + np.sin(z / 13 + y / 11) > -0.4), MrTissue.MUSCLE
        process = _ellipsoid((x, y, (z + y / 4) % pitch), (0, 52, pitch / 2), (6, 15, 8))
        yield process < 1.35, MrTissue.BONE
        yield process < 1, MrTissue.MARROW
        yield canal < 1.3, MrTissue.BONE
        yield canal < 1, MrTissue.FLUID
        yield (x / 5) ** 2 + ((y - 28) / 4) ** 2 < np.clip(z / 60, 0.12, 1), MrTissue.NERVE
        yield across < 1.15 * waist, MrTissue.BONE
        body = (across < waist) & (np.abs(height) < pitch / 2 - 5.5)
        yield body, MrTissue.MARROW
        yield (across < 0.95) & (np.abs(height) > pitch / 2 - 4.2 + 1.5 * across), MrTissue.DISC
        yield body & _lump((x, y, z), centre.tolist(), radii.tolist()), MrTissue.LESION

    return _anatomy_from(layers)


def _head(rng: np.random.Generator) -> Callable[[Point], np.ndarray]:
    """Return the anatomy of a random head, with a lesion in one side of the nasal cavity."""
    size, side = float(rng.uniform(0.94, 1.04)), float(rng.choice([-1, 1]))
    centre = rng.uniform([10, -58, -4], [17, -50, 2]) * np.array([side, 1, 1])
    radii = rng.uniform([11, 15, 12], [16, 22, 18])

    def layers(point: Point) -> Iterator[tuple[np.ndarray, MrTissue]]:
        x, y, z = point = [p / size for p in point]
        pair = (np.abs(x), y, z)  # What is drawn here is on both sides.
        head = _ellipsoid(point, (0, 6, 15), (73, 88, 170))
        yield head < 1, MrTissue.FAT
        yield _ellipsoid(point, (0, -76, -8), (13, 21, 34)) < 1, MrTissue.FAT
        yield (head < 0.86) & (y > -30), MrTissue.MUSCLE
        yield _ellipsoid(pair, (55, -26, -12), (8, 20, 40)) < 1, MrTissue.MUSCLE
        yield _ellipsoid(pair, (27, -8, -10), (5, 12, 30)) < 1, MrTissue.FAT
        yield _ellipsoid(pair, (44, -12, -14), (3, 17, 26)) < 1, MrTissue.MARROW
        fossa = _ellipsoid(point, (0, 46, 16), (52, 40, 60))
        yield fossa < 1.2, MrTissue.BONE
        yield fossa < 1, MrTissue.FLUID
        cerebellum = _ellipsoid(pair, (21, 54, 16), (27, 27, 54))
        yield (cerebellum < 1) & (fossa < 0.9), MrTissue.GREY
        yield cerebellum < 0.3 + 0.15 * np.sin(y / 1.6 + pair[0] / 4), MrTissue.NERVE
        yield _ellipsoid(point, (0, 24, 16), (14, 13, 70)) < 1, MrTissue.NERVE
        yield _ellipsoid(point, (0, -2, 4), (12, 6, 40)) < 1, MrTissue.MARROW
        sinus = _ellipsoid(pair, (28, -47, -6), (15, 19, 24))
        yield sinus < 1.25, MrTissue.MUCOSA
        yield sinus < 1, MrTissue.AIR
        cavity = _ellipsoid(point, (0, -52, -2), (13, 39, 40))
        yield cavity < 1.15, MrTissue.MUCOSA
        yield (cavity < 0.9) & (pair[0] > 1.7), MrTissue.AIR
        yield _ellipsoid(pair, (8, -48, -4), (3, 22, 24)) < 1, MrTissue.MUCOSA
        yield _ellipsoid(pair, (31, -58, 30), (12, 12, 12)) < 1, MrTissue.FLUID
        yield _lump(point, centre.tolist(), radii.tolist()), MrTissue.LESION

    return _anatomy_from(layers)


def _simulated_scan(
    tissues: np.ndarray, grid: Grid, sequence: str, disease: Disease, rng: np.random.Generator
) -> Volume:
    """Return one sequence's image of the tissues, with texture, coil bias, blur and noise."""
    lesion_signal = disease.signals[sequence] * rng.lognormal(0, 0.1)
    image = np.array([*SIGNALS[sequence], lesion_signal], np.float32)[tissues]

    lesion = np.nonzero(tissues == MrTissue.LESION)
    waves = rng.normal(0, np.pi / disease.grain_mm, (3, 24))
    phases = grid.to_patient(np.transpose(lesion)) @ waves + rng.uniform(0, 2 * np.pi, 24)
    pattern = np.cos(phases).sum(1) / np.sqrt(12)
    image[lesion] *= np.exp(disease.mottling * rng.lognormal(0, 0.25) * pattern)

    coil = 1 + float(rng.uniform(0, 0.002)) * _coordinates(grid)[1]
    image = gaussian_filter(image, (0, 0.6, 0.6), truncate=2) * coil
    real, imaginary = NOISE * rng.standard_normal((2, *grid.shape), np.float32)
    magnitude = np.sqrt((image + real) ** 2 + imaginary**2)
    return Volume(np.rint(magnitude * float(rng.uniform(0.85, 1.2))), grid)
