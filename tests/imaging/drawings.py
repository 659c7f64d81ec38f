"""Masks to draw, and the reading of the contour objects that are made of them."""

import numpy as np

from inference.imaging.contours.masks import read_rois
from inference.imaging.contours.target import Target
from inference.imaging.volume import Volume
from tests.imaging.phantom import encode, image_of


def outcomes(contour, slices):
    """Return what comes of each ROI of a contour object on these slices."""
    image = image_of(slices)
    return list(read_rois(encode(contour), [Target(image.series.headers, image.volume.grid)]))


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def ball(grid, radius_mm, centre=(0, 5, 112)):
    points = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1))
    return Volume(np.linalg.norm(points - centre, axis=-1) < radius_mm, grid)


def nested_rings(grid):
    """Return a mask with an island in a hole, and a far-off piece beyond empty slices."""
    mask = np.zeros(grid.shape, bool)
    mask[1:3, 5:25, 4:28] = True
    mask[1:3, 8:22, 8:24] = False
    mask[2, 12:15, 12:17] = mask[7, :3, -2:] = True
    return Volume(mask, grid)
