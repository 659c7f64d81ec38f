"""Measures how well the template explains a scan under one transform."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import nnls

from inference.brain import warp
from inference.brain.atlas import CENTRE_LPS, MNI
from inference.brain.sampling import axes_lps, points_lps, sample
from inference.brain.template import TemplateLattice
from inference.imaging.volume import Grid, Volume

VAULT_WEIGHT = 0.3
BASE_WEIGHT = 0.1
"""The weights of points outside the brain, over the vault and below it. Heads differ most there."""
OUTLIER = 0.15
"""A point that differs from the model by this share of the brain's uptake has half its weight."""


@dataclass(frozen=True)
class MniTransform:
    """A mapping from MNI space to the patient: first the warp, then the affine."""

    affine: np.ndarray
    coefficients: np.ndarray = field(default_factory=lambda: np.zeros(warp.SHAPE))

    @property
    def log_strain(self) -> np.ndarray:
        """The logarithm of the affine's stretch and shear, without its rotation."""
        _, sizes, axes = np.linalg.svd(self.affine[:3, :3])
        return axes.T * np.log(sizes) @ axes

    def displacement_mm(self, points: TemplateLattice) -> np.ndarray:
        """Return how far the warp moves each of the lattice's points, as 3 × points."""
        return warp.displacement_mm(self.coefficients, points.grid)[:, points.used]

    def resample(self, volume: Volume, grid: Grid) -> Volume:
        """Return the scan on a grid of MNI space, with NaN outside its field of view."""
        points = warp.displacement_mm(self.coefficients, grid)
        for coordinate, axis in zip(points, axes_lps(grid), strict=True):
            coordinate.reshape(grid.shape)[:] += axis
        return Volume(sample(volume, points, self.affine).reshape(grid.shape), grid)

    def means(self, volume: Volume, *masks: np.ndarray) -> list[float]:
        """Return the scan's mean in each of some masks on `MNI`."""
        points = points_lps(MNI) + warp.displacement_mm(self.coefficients, MNI)
        values = (sample(volume, points[:, mask.ravel()], self.affine) for mask in masks)
        return [float(np.nanmean(each)) for each in values]

    @property
    def rigid(self) -> np.ndarray:
        """The motion that takes an upright head, centred on the origin, to where it lay."""
        left, _, right = np.linalg.svd(self.affine[:3, :3])
        motion = np.eye(4)
        motion[:3, :3] = left @ right  # The rotation that is nearest to the affine
        motion[:3, 3] = self.affine[:3] @ [*CENTRE_LPS, 1]
        return motion

    def upright(self, volume: Volume, grid: Grid) -> Volume:
        """Return the scan turned upright and centred on the origin, in its own size and shape.

        It is NaN outside its field of view.
        """
        return Volume(sample(volume, points_lps(grid), self.rigid).reshape(grid.shape), grid)

    def to_patient(self, *masks: np.ndarray) -> list[Volume]:
        """Return masks on `MNI` as they lie in the patient."""
        # The warp is small and smooth, so its inverse is nearly its negative.
        shift = warp.displacement_mm(self.coefficients, MNI)[::-1] / np.float32(MNI.spacing_mm[0])
        index = np.indices(MNI.shape, np.int16).reshape(3, -1) - shift.round().astype(np.int16)
        flat = np.ravel_multi_index(tuple(index), MNI.shape, mode="clip").reshape(MNI.shape)
        grid = Grid(MNI.shape, self.affine @ MNI.affine)
        return [Volume(mask.ravel()[flat], grid) for mask in masks]


@dataclass(frozen=True)
class TemplateFit:
    """A scan and the mixture of compartments that is most like it, on a lattice's points."""

    transform: MniTransform
    lattice: TemplateLattice
    seen: np.ndarray  # Which points lie inside the field of view
    scan: np.ndarray
    uptakes: np.ndarray  # The uptake of each compartment
    model: np.ndarray
    weights: np.ndarray

    @property
    def gradients(self) -> np.ndarray:
        """The gradients of the model. Unlike the scan's, they hold no noise for a fit to chase."""
        return (self.uptakes @ self.lattice.gradients).reshape(3, -1)

    @property
    def misfit(self) -> float:
        """How badly the model fits inside the brain, from 0 (perfectly) upwards.

        The outside is left out: a fit that lays the cortex on a bright scalp has only air outside
        it, and air fits perfectly.
        """
        return 1 - self.likeness(self.lattice.in_brain)

    def likeness(self, where: np.ndarray) -> float:
        """Return the correlation of scan and model at the points `where`.

        What the depth below the brain's surface explains is removed first, so that a featureless
        ball scores 0.
        """
        used = where & self.seen
        if used.sum() < where.sum() / 3:
            return 0
        depth = np.vander(self.lattice.outside_mm[used].clip(-25) / 25, 4)
        values = np.stack([self.scan[used], self.model[used]], axis=1)
        scan, model = (values - depth @ np.linalg.lstsq(depth, values)[0]).T
        return float(scan @ model / (np.linalg.norm(scan) * np.linalg.norm(model) + 1e-3))


def compare(
    scan: Volume, points: TemplateLattice, transform: MniTransform, last: TemplateFit | None = None
) -> TemplateFit:
    """Fit the uptakes of the compartments to the scan, as `transform` places it.

    Points that the `last` fit explained badly count for less.
    """
    moved = points.points
    if transform.coefficients.any():
        moved = moved + transform.displacement_mm(points)
    values = sample(scan, moved, transform.affine)
    seen = ~np.isnan(values)
    values[~seen] = 0
    outside = BASE_WEIGHT + (VAULT_WEIGHT - BASE_WEIGHT) * points.vault
    weights = seen * (1 + (outside - 1) * (points.outside_mm / 8).clip(0, 1))
    if last is not None:
        weights = weights / (1 + ((values - last.model) / OUTLIER) ** 2)
    weighted = points.compartments * weights
    normal = (weighted @ points.compartments.T).astype(float)
    normal += 1e-5 * (1 + normal.max()) * np.eye(len(normal))
    # The Cholesky factor poses the same least-squares problem with one row for each compartment.
    factor = np.linalg.cholesky(normal)
    uptakes = nnls(factor.T, np.linalg.solve(factor, weighted @ values))[0].astype(np.float32)
    return TemplateFit(
        transform, points, seen, values, uptakes, uptakes @ points.compartments, weights
    )
