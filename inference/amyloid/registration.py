"""Spatial normalisation: Gauss-Newton fits of the template to a scan, from coarse to fine."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, expm, solve_triangular
from scipy.optimize import nnls

from inference.amyloid import warp
from inference.amyloid.head import Head
from inference.amyloid.sampling import points_lps, sample, smoothed
from inference.amyloid.template import Lattice, Template, lattice
from inference.imaging.volume import Grid, Volume


class Level(NamedTuple):
    spacing_mm: float
    blur_mm: float


LEVELS = COARSE, MEDIUM, FINE = Level(12, 14), Level(8, 8), Level(6, 6)
CENTRE_LPS = np.array([0, 19, 12.0])
"""The middle of the cranium in MNI space."""
USUAL_SIZE = 0.92
"""MNI space is larger than nearly every real head."""
PITCHES_DEG = (-25, 0, 25)
SIZES = (0.9, 1, 1.1)
OUTSIDE_WEIGHT = 0.3
BASE_WEIGHT = 0.1
OUTLIER = 0.15
STIFFNESS = 0.15
SHAPE_PRIOR = 0.02


@dataclass(frozen=True)
class Transform:
    """Takes MNI space to the patient: first the warp, then the affine."""

    affine: np.ndarray
    coefficients: np.ndarray = field(default_factory=lambda: np.zeros(warp.SHAPE))

    def resample(self, volume: Volume, grid: Grid) -> Volume:
        """The scan on a grid of MNI space; NaN outside the field of view."""
        points = points_lps(grid) + warp.displacement_mm(self.coefficients, grid)
        return Volume(sample(volume, points, self.affine).reshape(grid.shape), grid)


@dataclass(frozen=True)
class Fit:
    """The scan beside the best mixture of compartments, on a lattice's points."""

    transform: Transform
    lattice: Lattice
    seen: np.ndarray  # Inside the field of view
    scan: np.ndarray
    uptakes: np.ndarray  # Of the compartments
    model: np.ndarray
    weights: np.ndarray

    @property
    def gradients(self) -> np.ndarray:
        """The model's, which has no noise to chase."""
        return (self.uptakes @ self.lattice.gradients).reshape(3, -1)

    @property
    def misfit(self) -> float:
        inside = self.lattice.outside_mm < 2
        seen = inside & self.seen
        if seen.sum() < inside.sum() / 2:
            return np.inf
        error = np.abs(self.scan - self.model)[seen].mean()
        return float(error / (self.scan[seen].std() + 1e-6))


def register(head: Head, template: Template) -> Fit:
    scan, points = _at_level(head, template, COARSE)
    starts = [_start(head, pitch) for pitch in PITCHES_DEG]
    best = min((_fit_affine(scan, points, s, 10) for s in starts), key=lambda fit: fit.misfit)

    scan, points = _at_level(head, template, MEDIUM)
    starts = [best.transform.affine @ _about_centre(np.eye(3) * size) for size in SIZES]
    best = min((_fit_affine(scan, points, s, 8) for s in starts), key=lambda fit: fit.misfit)

    scan, points = _at_level(head, template, FINE)
    return _fit_warp(scan, _fit_affine(scan, points, best.transform.affine, 4), 8)


def _at_level(head: Head, template: Template, level: Level) -> tuple[Volume, Lattice]:
    scan = smoothed(head.volume, level.blur_mm, level.blur_mm / 3)
    return scan, lattice(template, *level)


def _start(head: Head, pitch_deg: float) -> np.ndarray:
    turn = expm(np.radians(pitch_deg) * np.array([[0, 0, 0], [0, 0, -1], [0, 1, 0]]))
    affine = _about_centre(USUAL_SIZE * turn)
    affine[:3, 3] += head.centre_lps - CENTRE_LPS
    return affine


def _about_centre(linear: np.ndarray) -> np.ndarray:
    affine = np.eye(4)
    affine[:3, :3] = linear
    affine[:3, 3] = CENTRE_LPS - linear @ CENTRE_LPS
    return affine


def _compare(scan: Volume, points: Lattice, transform: Transform, last: Fit | None = None) -> Fit:
    moved = points.points
    if transform.coefficients.any():
        moved = moved + warp.displacement_mm(transform.coefficients, points.grid)[:, points.used]
    values = sample(scan, moved, transform.affine)
    seen = ~np.isnan(values)
    values[~seen] = 0
    outside = BASE_WEIGHT + (OUTSIDE_WEIGHT - BASE_WEIGHT) * points.vault
    weights = seen * (1 + (outside - 1) * (points.outside_mm / 8).clip(0, 1))
    if last is not None:
        weights = weights / (1 + ((values - last.model) / OUTLIER) ** 2)
    weighted = points.compartments * weights
    normal = (weighted @ points.compartments.T).astype(float)
    root = np.linalg.cholesky(normal + 1e-5 * (1 + normal.max()) * np.eye(len(normal)))
    uptakes = nnls(root.T, solve_triangular(root, weighted @ values, lower=True))[0]
    uptakes = uptakes.astype(np.float32)
    return Fit(transform, points, seen, values, uptakes, uptakes @ points.compartments, weights)


def _fit_affine(scan: Volume, points: Lattice, affine: np.ndarray, steps: int) -> Fit:
    offsets = (points.points - CENTRE_LPS[:, None]).astype(np.float32)
    offsets = np.vstack([offsets, np.ones_like(offsets[:1])])
    fit = _compare(scan, points, Transform(affine))
    for _ in range(steps):
        step = _affine_step(fit, offsets)
        change = _about_centre(expm(step[:, :3]))
        change[:3, 3] += step[:, 3]
        fit = _compare(scan, points, Transform(fit.transform.affine @ change), fit)
        if np.abs(step * (70, 70, 70, 1)).max() < 0.02 * points.grid.spacing_mm[0]:
            break
    return fit


def _affine_step(fit: Fit, offsets: np.ndarray) -> np.ndarray:
    """A change (3 × 4) of the affine, solved together with a change of the uptakes."""
    motions = (fit.gradients[:, None] * offsets).reshape(12, -1)
    jacobian = np.vstack([motions, fit.lattice.compartments[fit.uptakes > 0]])
    weighted = jacobian * (fit.weights / len(fit.weights))
    normal = (weighted @ jacobian.T).astype(float)
    force = (weighted @ (fit.model - fit.scan)).astype(float)

    strain = log_strain(fit.transform.affine)
    shear = np.zeros((3, 3, 3, 4))
    for a, b in np.ndindex(3, 3):
        shear[a, b, a, b] += 0.5
        shear[a, b, b, a] += 0.5
        shear[a, b, range(3), range(3)] -= (a == b) * 0.25
    prior = shear.reshape(9, 12)
    strain -= np.log(USUAL_SIZE) * np.eye(3)
    normal[:12, :12] += SHAPE_PRIOR * prior.T @ prior
    force[:12] -= SHAPE_PRIOR * prior.T @ prior @ np.c_[strain, np.zeros(3)].ravel()
    normal += np.diag(1e-3 * np.diag(normal) + 1e-9)
    step = np.linalg.solve(normal, force)[:12].reshape(3, 4)
    return step / max(1, np.abs(step * (70, 70, 70, 1)).max() / 10)


def log_strain(affine: np.ndarray) -> np.ndarray:
    """The logarithm of an affine's stretch and shear along MNI's axes, without its rotation."""
    _, sizes, axes = np.linalg.svd(affine[:3, :3])
    return axes.T * np.log(sizes) @ axes


def _fit_warp(scan: Volume, fit: Fit, steps: int) -> Fit:
    points = fit.lattice

    def on_grid(vectors: np.ndarray) -> np.ndarray:
        full = np.zeros((3, np.prod(points.grid.shape)), np.float32)
        full[:, points.used] = vectors
        return full

    stiffness = STIFFNESS * len(points.used) * (warp.stretching() + 1e-5)
    normal = warp.normal_matrix(on_grid(fit.gradients * np.sqrt(fit.weights)), points.grid)
    factor = cho_factor(normal + np.diag(stiffness), check_finite=False)
    for _ in range(steps):
        coefficients = fit.transform.coefficients.ravel()
        forces = on_grid(fit.gradients * (fit.weights * (fit.model - fit.scan)))
        force = warp.project(forces, points.grid) - stiffness * coefficients
        coefficients = coefficients + cho_solve(factor, force, check_finite=False)
        moved = Transform(fit.transform.affine, coefficients.reshape(warp.SHAPE))
        fit = _compare(scan, points, moved, fit)
    return fit
