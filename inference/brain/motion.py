"""Aligns two images of the same head by a rigid motion."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from inference.brain.head import Head
from inference.brain.sampling import sample, smoothed
from inference.imaging.volume import Volume

BLUR_MM = 12
"""Both images are smoothed this much, so that noise does not steer the fit."""
SKULL_RADIUS_MM = 110
NECK_BELOW_CENTRE_MM = 60
"""Only the skull is compared, since the neck does not move with it."""
CORTEX_RADIUS_MM = 70
"""A rotation by one radian moves the cortex about this far."""
SETTLED_MM = 0.05
MOST_STEPS = 20


@dataclass(frozen=True)
class RigidMotion:
    """How a head has moved from one image to another."""

    affine: np.ndarray  # From the first image's patient space to the second's
    mean_mm: float  # How far the points of the head have moved, on average


def small_motion(change: np.ndarray) -> np.ndarray:
    """Return the matrix that applies a small linear `change` (Cayley's transform).

    Unlike the identity plus `change`, it is an exact rotation if `change` is antisymmetric.
    """
    identity = np.eye(len(change))
    return np.linalg.solve(identity - change / 2, identity + change / 2)


def align(head: Head, other: Volume) -> RigidMotion:
    """Return the rigid motion that takes `head` to the same head in `other`."""
    fixed, moving = smoothed(head.volume, BLUR_MM, 6), smoothed(other, BLUR_MM, 4)
    grid = fixed.grid
    points = grid.to_patient(np.indices(grid.shape).reshape(3, -1).T) - head.centre_lps
    in_skull = np.linalg.norm(points, axis=1) < SKULL_RADIUS_MM
    used = in_skull & (points[:, 2] > -NECK_BELOW_CENTRE_MM)
    points, target = points[used], fixed.array.ravel()[used]
    gradients = np.reshape(np.gradient(fixed.array), (3, -1)).T[used]
    gradients = gradients @ np.linalg.inv(grid.affine[:3, :3])
    jacobian = np.c_[gradients, np.cross(points, gradients)]

    centre = np.eye(4)
    centre[:3, 3] = head.centre_lps
    motion = np.eye(4)
    for _ in range(MOST_STEPS):
        values = sample(moving, points.T, centre @ motion)
        seen = ~np.isnan(values)
        # The other image's brightness is one more unknown.
        values = values[seen] / max(values[seen].mean(), 1e-12)
        step = np.linalg.lstsq(np.c_[jacobian[seen], values], target[seen])[0]
        shift_mm, turn = step[:3], step[3:6]
        twist = np.zeros((4, 4))
        twist[:3] = np.c_[np.cross(np.eye(3), turn), shift_mm]
        motion = motion @ small_motion(twist)
        if np.abs([shift_mm, turn * CORTEX_RADIUS_MM]).max() < SETTLED_MM:
            break
    moved_mm = np.linalg.norm(points @ motion[:3, :3].T + motion[:3, 3] - points, axis=1).mean()
    return RigidMotion(centre @ motion @ np.linalg.inv(centre), float(moved_mm))
