"""The MIP-CNN's inputs (Ferrández, Sci Rep 2023;13:13111): two projections at 4 mm, in SUV."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from inference.burden.segmentation import TumourMask
from inference.imaging.volume import Grid, Volume, bounding_box
from inference.imaging.voxels import Voxels
from inference.lymphoma.route import Preprocessing
from inference.physiology.coarse_grid import average

PIXEL_MM = 4.0
ROWS, COLUMNS = 275, 200
VIEWS = {"coronal": 1, "sagittal": 2}  # The axis that each looks along


def projections(
    pet: Volume, found: TumourMask, lesions: Voxels, how: Preprocessing
) -> dict[str, np.ndarray]:
    """Each view without the brain; of the lesions alone; and without brain or lesions."""
    widths = PIXEL_MM / pet.grid.spacing_mm
    suv = average(pet.array, widths).clip(0, how.mip_suv_cap)
    to_pet = np.diag([*widths, 1.0])
    to_pet[:3, 3] = (widths - 1) / 2
    grid = Grid(suv.shape, pet.grid.affine @ to_pet)
    is_lesion = _on(lesions, grid)
    suv[_widened(_on(found.brain, grid), 2) & ~is_lesion] = 0
    # With its blurred rim, since that would still show where each lesion was
    tissue = np.minimum(suv, found.landmarks.outline.tissue_suv)
    volumes = {
        "": suv,
        "_lesions": suv * is_lesion,
        "_without_lesions": np.where(_widened(is_lesion, 1), tissue, suv),
    }
    return {
        view + suffix: _framed(volume.max(axis=axis), view, how)
        for suffix, volume in volumes.items()
        for view, axis in VIEWS.items()
    }


def _on(voxels: Voxels, grid: Grid) -> np.ndarray:
    mask = np.zeros(grid.shape, bool)
    mask.flat[Voxels.of_mask(voxels.mask(), grid).flat] = True
    return mask


def _widened(mask: np.ndarray, pixels: int) -> np.ndarray:
    widened = mask.copy()
    if mask.any():
        box = bounding_box(mask, pixels + 1)
        widened[box] = ndimage.binary_fill_holes(ndimage.maximum_filter(mask[box], 2 * pixels + 1))
    return widened


def _framed(mip: np.ndarray, view: str, how: Preprocessing) -> np.ndarray:
    """A scan that is too long loses its legs, and one that is too wide its edges."""
    mip = mip[::-1][:ROWS]
    excess = max(mip.shape[1] - COLUMNS, 0) // 2
    mip = mip[:, excess : excess + COLUMNS]
    rows, columns = ROWS - mip.shape[0], COLUMNS - mip.shape[1]
    above = {"both": rows // 2, "below": 0, "above": rows}[how.mip_padding]
    mip = np.pad(mip, ((above, rows - above), (columns // 2, columns - columns // 2)))
    at_left = how.mip_coronal_left if view == "coronal" else how.mip_sagittal_left
    down, across = 1 if how.mip_top == "head" else -1, 1 if at_left in ("right", "front") else -1
    return np.ascontiguousarray(mip[::down, ::across])
