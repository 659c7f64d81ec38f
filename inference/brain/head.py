"""Finds the head in a field of view that may hold the neck, the shoulders or the whole body."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from inference.brain.sampling import every, smoothed
from inference.errors import Decline
from inference.imaging.volume import Volume, bounding_box

LARGEST_VOXEL_MM = 7
CRANIUM_MM = 130
"""From the vertex to about the floor of the posterior fossa."""


@dataclass(frozen=True)
class Head:
    volume: Volume  # Cropped to the head, and scaled so that its brain is near 1
    centre_lps: np.ndarray


def find_head(pet: Volume) -> Head:
    """The head is the top of the patient, so a hotter liver further down does not matter."""
    if pet.grid.spacing_mm.max() > LARGEST_VOXEL_MM:
        raise Decline(
            f"The PET's voxels are {pet.grid.spacing_mm.max():.1f} mm long (limit "
            f"{LARGEST_VOXEL_MM}). Send the reconstruction with thin slices."
        )
    coarse = smoothed(pet.crop(every(pet.grid, 4)), 14, 7)
    activity = coarse.array.ravel().clip(0)
    points = coarse.grid.to_patient(np.indices(coarse.grid.shape).reshape(3, -1).T)
    if not activity.any():
        raise Decline("The PET holds no activity. Send the reconstructed brain series.")
    # A brain with little amyloid can have a tenth of the liver's uptake.
    top_mm = _top_mm(points, activity > 0.06 * _typical(activity), coarse.grid.voxel_ml)
    level = _typical(activity[points[:, 2] > top_mm - CRANIUM_MM])
    top_mm = _top_mm(points, activity > 0.35 * level, coarse.grid.voxel_ml)
    cranium = (activity > 0.35 * level) & (points[:, 2] > top_mm - CRANIUM_MM)
    centre = np.median(points[cranium], axis=0)

    near = np.linalg.norm(points - centre, axis=1) < 145
    corners = coarse.crop(bounding_box(near.reshape(coarse.grid.shape))).grid.corners_lps
    index = pet.grid.to_index(corners)
    reach = 7 / pet.grid.spacing_mm
    low, high = (index.min(axis=0) - reach).clip(0), index.max(axis=0) + reach + 1
    head = pet.crop(tuple(slice(int(a), int(b)) for a, b in zip(low, high, strict=True)))
    # Slices of zeros are padding, and must not count as seen.
    head = head.crop(bounding_box(head.array != 0))
    return Head(head.with_array(np.divide(head.array, np.float32(level), order="C")), centre)


def _typical(activity: np.ndarray) -> float:
    """Half of all activity lies in voxels hotter than this, however much air there is."""
    ordered = np.sort(activity)
    total = ordered.cumsum(dtype=float)
    return float(ordered[np.searchsorted(total, total[-1] / 2)])


def _top_mm(points: np.ndarray, body: np.ndarray, voxel_ml: float) -> float:
    """The top of the body but for 20 mL, which may be a marker or noise in the last slices."""
    heights = np.sort(points[body, 2])
    return float(heights[max(len(heights) - 1 - int(20 / voxel_ml), 0)])
