"""What a scanner makes of a painted body: blurred, noisy and on its own grid."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from inference.imaging.volume import Grid, Volume
from inference.imaging.voxels import Voxels
from inference.physiology.labels import UptakeSource
from tests.support.painting.anatomy import VOXEL_MM
from tests.support.painting.canvas import BodyCanvas, Matter, log_uniform

HOUNSFIELD = {Matter.AIR: -1000, Matter.FAT: -100, Matter.LUNG: -800, Matter.BONE: 350}
SOFT_TISSUE_HU = 40
FWHM_PER_SIGMA = 2.355


@dataclass(frozen=True)
class Scanner:
    spacing_mm: np.ndarray
    fwhm_mm: float
    noise: float  # The relative standard deviation in a liver of SUV 2.2
    overshoot: float  # Resolution recovery rings at edges; below 0, hot organs have a halo.
    field_mm: float

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Scanner:
        """Return a sharp and noisy scanner, an old and smooth one, or one in between."""
        fwhm_mm, pixel_mm = rng.uniform(4, 12), rng.uniform(2.7, 5.5)
        return cls(
            spacing_mm=np.array((rng.uniform(2, 5), pixel_mm, pixel_mm)),
            fwhm_mm=fwhm_mm,
            noise=log_uniform(rng, 0.06, 0.18) * np.sqrt(6.5 / fwhm_mm),
            overshoot=rng.uniform(-0.2, 0.3 if fwhm_mm < 7 else 0),
            field_mm=rng.uniform(520, 760),
        )


@dataclass(frozen=True)
class PaintedScan:
    """A scan, and the truth about each of its voxels."""

    pet: Volume
    sources: np.ndarray  # Of `UptakeSource`
    organs: np.ndarray  # Of `Organ`
    paints: np.ndarray

    def true_lesions(self, suv_threshold: float = 4, min_lesion_ml: float = 3) -> Voxels:
        """Return what a faultless reader would count."""
        avid = Voxels.at_least(self.pet, suv_threshold)
        return avid[self.sources[avid.index] == UptakeSource.LESION].without_specks(min_lesion_ml)

    @cached_property
    def ct(self) -> Volume:
        """A plain CT on the PET's grid, with air, lung, fat, soft tissue and bone."""
        table = np.full(max(Matter) + 1, SOFT_TISSUE_HU, np.float32)
        table[list(HOUNSFIELD)] = list(HOUNSFIELD.values())
        return self.pet.with_array(ndimage.gaussian_filter(table[self.paints], 0.6).round())


def acquire(
    canvas: BodyCanvas, scale: np.ndarray, scanner: Scanner, rng: np.random.Generator
) -> PaintedScan:
    """Scan the whole canvas, as a body whose size along each axis is `scale` times the map's."""
    limits_mm = (np.inf, scanner.field_mm, scanner.field_mm)
    places = [
        _sample_places(count, VOXEL_MM * factor, spacing, limit)
        for count, factor, spacing, limit in zip(
            canvas.suv.shape, scale, scanner.spacing_mm, limits_mm, strict=True
        )
    ]
    sigmas = np.sqrt((scanner.fwhm_mm / FWHM_PER_SIGMA) ** 2 + scanner.spacing_mm**2 / 12)
    sigmas[0] *= rng.uniform(0.85, 1.25)  # Breathing, and another filter along the bed
    blurs = [
        _blur_matrix(at, count, sigma / (VOXEL_MM * factor), scanner.overshoot)
        for at, count, sigma, factor in zip(places, canvas.suv.shape, sigmas, scale, strict=True)
    ]
    suv = _transform(canvas.suv, blurs).clip(0)
    nearest = np.ix_(*(np.rint(at).astype(int) for at in places))
    return PaintedScan(
        Volume(_with_noise(suv, scanner, rng), Grid.axial(suv.shape, scanner.spacing_mm)),
        _strongest_sources(canvas, blurs, suv),
        canvas.organs[nearest],
        canvas.paints[nearest],
    )


def _sample_places(count: int, step_mm: float, spacing_mm: float, limit_mm: float) -> np.ndarray:
    """Return the places of the scanner's voxels along an axis, in the canvas's indices."""
    length_mm = min((count - 1) * step_mm, limit_mm)
    return (np.arange(0, length_mm, spacing_mm) - length_mm / 2) / step_mm + (count - 1) / 2


def _blur_matrix(places: np.ndarray, count: int, sigma: float, overshoot: float) -> np.ndarray:
    def gaussian(width: float) -> np.ndarray:
        squares = ((np.arange(count) - places[:, None]) / width) ** 2
        weights = np.exp(-squares / 2) * (squares < 16)
        return weights / weights.sum(axis=1, keepdims=True)

    return ((1 + overshoot) * gaussian(sigma) - overshoot * gaussian(2 * sigma)).astype(np.float32)


def _transform(array: np.ndarray, matrices: list[np.ndarray]) -> np.ndarray:
    slices, rows, columns = matrices
    return rows @ (np.tensordot(slices, array, 1) @ columns.T)


def _strongest_sources(canvas: BodyCanvas, blurs: list[np.ndarray], suv: np.ndarray) -> np.ndarray:
    """Return, for each voxel of the scan, the source that gives it most of its uptake."""
    sources, strongest, rest = np.zeros(suv.shape, np.uint8), np.zeros_like(suv), suv.copy()
    for source, box in enumerate(ndimage.find_objects(canvas.paints, max(UptakeSource)), start=1):
        if box is None:
            continue
        reached = [
            np.flatnonzero(blur[:, part].any(axis=1)) for blur, part in zip(blurs, box, strict=True)
        ]
        if all(map(len, reached)):
            seen = tuple(slice(rows[0], rows[-1] + 1) for rows in reached)
            matrices = [blur[rows, part] for blur, rows, part in zip(blurs, seen, box, strict=True)]
            share = _transform(canvas.suv[box] * (canvas.paints[box] == source), matrices)
            sources[seen][share > strongest[seen]] = source
            np.maximum(strongest[seen], share, out=strongest[seen])
            rest[seen] -= share
    return sources * (strongest > rest)


def _with_noise(suv: np.ndarray, scanner: Scanner, rng: np.random.Generator) -> np.ndarray:
    """Add counting noise, which is worst in the end slices, and a haze of scatter in the air."""
    grain_mm = scanner.fwhm_mm / FWHM_PER_SIGMA * rng.uniform(0.6, 1, 3)
    filters = [
        _blur_matrix(np.arange(count), count, width, 0)
        for count, width in zip(suv.shape, grain_mm / scanner.spacing_mm, strict=True)
    ]
    grain = _transform(rng.standard_normal(suv.shape, np.float32), filters)
    height_mm = np.arange(len(suv)) * scanner.spacing_mm[0]
    from_end_mm = np.minimum(height_mm, height_mm[-1] - height_mm)
    worse = 1 + log_uniform(rng, 0.3, 5) * np.exp(-from_end_mm / rng.uniform(3, 12))
    grain *= (scanner.noise / grain.std() * worse).astype(np.float32)[:, None, None]
    suv = suv + log_uniform(rng, 0.002, 0.06)
    # Uptake times a skewed factor stays above 0, as a reconstruction's does.
    relative = grain * np.sqrt(2.2 / (suv + 0.4))
    suv *= np.exp(relative.clip(-3, 1.2))
    if rng.random() < 0.12:  # Streaks in an end slice, in the air too
        end = rng.choice((0, -1))
        suv[end] += (
            (grain[end] / grain[end].std() - 1.5).clip(0)
            * log_uniform(rng, 1, 8)
            * (suv[end] + 0.3).clip(0, 1)
        )
    return suv
