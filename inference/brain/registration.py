"""Fits the template to a scan by Gauss-Newton steps, from coarse to fine."""

from __future__ import annotations

from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from inference.brain import warp
from inference.brain.atlas import CENTRE_LPS
from inference.brain.fit import MniTransform, TemplateFit, compare
from inference.brain.head import Head
from inference.brain.motion import CORTEX_RADIUS_MM, small_motion
from inference.brain.sampling import smoothed
from inference.brain.template import Template, TemplateLattice, lattice
from inference.imaging.volume import Volume


class Resolution(NamedTuple):
    """The spacing and blur at which scan and template are compared."""

    spacing_mm: float
    blur_mm: float


LEVELS = COARSE, MEDIUM, FINE = Resolution(12, 14), Resolution(8, 8), Resolution(6, 6)
USUAL_SIZE = 0.93
"""The size of a usual head against MNI space, which is larger than nearly every real one."""
PITCHES_DEG = (-25, 0, 25)
"""The tilts of the head from which the coarse fits start."""
SIZES = (0.9, 1, 1.1)
"""Scale factors to try on the best coarse fit.

In a blurred scan a bright scalp looks like cortex, so the coarse fit may be a size off.
"""
SHAPE_PRIOR = 0.02
"""How strongly the affine resists stretch and shear. It was tuned on simulated scans."""
STIFFNESS = 0.11
"""How strongly the warp resists stretching. It was tuned on simulated scans.

A looser warp follows uptake instead of anatomy, and lowers the SUVR of positive scans.
"""

_REACH_MM = np.array([*[CORTEX_RADIUS_MM] * 3, 1])
"""How far a unit change in each column of an affine moves the cortex."""


@dataclass(frozen=True)
class Registration:
    """The best fit of the template to a scan."""

    fit: TemplateFit
    rival_mm: float  # How far away another start ended that fitted about as well


def register(head: Head, template: Template) -> Registration:
    """Register the template to a head: first its pose, then its size, an affine and a warp."""
    fine = smoothed(head.volume, FINE.blur_mm, 3)

    def fits(level: Resolution, starts: list[np.ndarray], steps: int) -> list[TemplateFit]:
        scan = smoothed(fine, np.sqrt(level.blur_mm**2 - FINE.blur_mm**2), level.blur_mm / 3)
        found = (_fit_affine(scan, lattice(template, *level), start, steps) for start in starts)
        return sorted(found, key=attrgetter("misfit"))

    posed, *_ = fits(COARSE, [_start(head, pitch) for pitch in PITCHES_DEG], 10)
    resized = [posed.transform.affine @ _about_centre(size * np.eye(3)) for size in SIZES]
    best, *others = fits(MEDIUM, resized, 10)
    affine = _fit_affine(fine, lattice(template, *FINE), best.transform.affine, 4)
    rivals_mm = [_apart_mm(best, other) for other in others if other.misfit < 1.05 * best.misfit]
    return Registration(_fit_warp(fine, affine, 8), max(rivals_mm, default=0))


def _start(head: Head, pitch_deg: float) -> np.ndarray:
    """Return the affine of a head of the usual size that is tilted by `pitch_deg`."""
    turn = small_motion(np.radians(pitch_deg) * np.array([[0, 0, 0], [0, 0, -1], [0, 1, 0]]))
    affine = _about_centre(USUAL_SIZE * turn)
    affine[:3, 3] += head.centre_lps - CENTRE_LPS
    return affine


def _about_centre(linear: np.ndarray) -> np.ndarray:
    """Return the affine that applies `linear` about the middle of the cranium."""
    affine = np.eye(4)
    affine[:3, :3] = linear
    affine[:3, 3] = CENTRE_LPS - linear @ CENTRE_LPS
    return affine


def _apart_mm(one: TemplateFit, other: TemplateFit) -> float:
    """Return the mean distance between the places where two fits put the brain."""
    change = one.transform.affine - other.transform.affine
    brain = one.lattice.points[:, one.lattice.in_brain]
    return float(np.linalg.norm(change[:3, :3] @ brain + change[:3, 3:], axis=0).mean())


def _fit_affine(
    scan: Volume, points: TemplateLattice, affine: np.ndarray, steps: int
) -> TemplateFit:
    """Improve `affine` by at most `steps` steps, and return the last fit."""
    offsets = np.vstack([points.points - CENTRE_LPS[:, None], np.ones(len(points.used))])
    offsets = offsets.astype(np.float32)
    fit = compare(scan, points, MniTransform(affine))
    for _ in range(steps):
        step = _affine_step(fit, offsets)
        largest_mm = np.abs(step * _REACH_MM).max()
        step /= max(1, largest_mm / 10)
        change = _about_centre(small_motion(step[:, :3]))
        change[:3, 3] += step[:, 3]
        fit = compare(scan, points, MniTransform(fit.transform.affine @ change), fit)
        if largest_mm < 0.02 * points.grid.spacing_mm[0]:
            break
    return fit


def _affine_step(fit: TemplateFit, offsets: np.ndarray) -> np.ndarray:
    """Return the next change (3 × 4) of the affine.

    It is solved together with the uptakes, since a change in them can mimic a motion.
    """
    motions = (fit.gradients[:, None] * offsets).reshape(12, -1)
    jacobian = np.vstack([motions, fit.lattice.compartments[fit.uptakes > 0]])
    weighted = jacobian * (fit.weights / len(fit.weights))
    normal = (weighted @ jacobian.T).astype(float)
    force = (weighted @ (fit.model - fit.scan)).astype(float)

    excess = np.c_[fit.transform.log_strain - np.log(USUAL_SIZE) * np.eye(3), np.zeros(3)]
    normal[:12, :12] += _PRIOR
    force[:12] -= _PRIOR @ excess.ravel()
    normal += np.diag(1e-3 * np.diag(normal) + 1e-9)
    return np.linalg.solve(normal, force)[:12].reshape(3, 4)


def _shape_prior() -> np.ndarray:
    """Return the penalty on an affine: high on stretch and shear, low on size, and else none."""
    changes = np.eye(12).reshape(12, 3, 4)[..., :3]
    strains = (changes + changes.mT) / 2
    strains -= 0.25 * np.trace(strains, axis1=1, axis2=2)[:, None, None] * np.eye(3)
    return SHAPE_PRIOR * np.einsum("aij,bij->ab", strains, strains)


_PRIOR = _shape_prior()


def _fit_warp(scan: Volume, fit: TemplateFit, steps: int) -> TemplateFit:
    """Add a smooth warp to an affine fit, and improve it by `steps` steps."""
    points = fit.lattice

    def on_grid(vectors: np.ndarray) -> np.ndarray:
        full = np.zeros((3, np.prod(points.grid.shape)), np.float32)
        full[:, points.used] = vectors
        return full

    stiffness = STIFFNESS * len(points.used) * (warp.stretching() + 1e-5)
    normal = warp.normal_matrix(on_grid(fit.gradients * np.sqrt(fit.weights)), points.grid)
    inverse = np.linalg.inv(normal + np.diag(stiffness))
    for _ in range(steps):
        coefficients = fit.transform.coefficients.ravel()
        forces = on_grid(fit.gradients * (fit.weights * (fit.model - fit.scan)))
        force = warp.project(forces, points.grid) - stiffness * coefficients
        coefficients = coefficients + inverse @ force
        moved = MniTransform(fit.transform.affine, coefficients.reshape(warp.SHAPE))
        fit = compare(scan, points, moved, fit)
    return fit
