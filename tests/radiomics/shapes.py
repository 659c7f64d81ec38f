"""Small images and lesions."""

import numpy as np

from inference.imaging.volume import Grid, Volume

GRID = Grid.axial((20, 48, 48), (3, 1, 1), (-23.5, -23.5, -28.5))


def noise(grid=GRID, seed=0):
    """Return an image of seeded noise."""
    return Volume(np.random.default_rng(seed).gamma(9, 50, grid.shape).astype(np.float32), grid)


def ball(radius_mm, centre=(0, 0, 0), grid=GRID):
    """Return the mask of a ball."""
    points = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1))
    return Volume(np.linalg.norm(points - centre, axis=-1) <= radius_mm, grid)


def block(index, grid=GRID):
    """Return the mask of the voxels that an index selects."""
    mask = np.zeros(grid.shape, bool)
    mask[index] = True
    return Volume(mask, grid)
