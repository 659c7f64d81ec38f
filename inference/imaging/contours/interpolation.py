"""Makes a solid lesion of the outlines that a reader has drawn on some of its slices."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from inference.imaging.contours.polygons import Polygons, fill
from inference.imaging.volume import Grid, PlacedMask, Volume, place


def fill_outlines(outlines: Mapping[int, Sequence[np.ndarray]], grid: Grid) -> PlacedMask:
    """Return the voxels inside any of some closed outlines, which are given by slice.

    An outline holds a (row, column) for each vertex; whole numbers are the centres of pixels.
    """
    field = np.array([(0, 0), np.subtract(grid.shape[1:], 1)])
    parts = []
    for index, polygons in outlines.items():
        for polygon in polygons:
            filled = fill(Polygons.of([polygon], [index]), field, with_outline=np.array([False]))
            parts.append(
                place(Volume(filled.mask, grid.part(filled.corner, filled.mask.shape)), grid)
            )
    return PlacedMask.union(parts, grid)


def interpolate_slices(mask: Volume) -> Volume:
    """Return a mask in which the empty slices between those that were drawn on are filled in.

    The drawn slices stay as they are, and nothing is added beyond the first and the last. This is
    shape-based interpolation (Raya 1990, doi 10.1109/42.52980): each outline becomes a map of
    signed distances, and those maps are interpolated, each around its own centroid. The curves are
    monotone cubics, which round a lesion off where straight lines would cut it short.
    """
    # The receiving process imports this package, and must stay small.
    from scipy.interpolate import PchipInterpolator
    from scipy.ndimage import distance_transform_edt

    placed = place(mask, mask.grid)
    drawn = np.flatnonzero(placed.array.any(axis=(1, 2)))
    if len(drawn) < 2 or np.diff(drawn).max() == 1:
        return mask
    pixels = [np.argwhere(placed.array[index]) for index in drawn]
    centroids = np.array([own.mean(axis=0) for own in pixels])
    pixels = [
        own - centre for own, centre in zip(pixels, centroids.round().astype(int), strict=True)
    ]
    middle = np.max([np.abs(own).max(axis=0) for own in pixels], axis=0) + 1
    pixel_mm = mask.grid.spacing_mm[1:]

    def signed_distances(centred_pixels: np.ndarray) -> np.ndarray:
        inside = np.zeros(2 * middle + 1, bool)
        inside[tuple((centred_pixels + middle).T)] = True
        to_outside, to_inside = (distance_transform_edt(m, pixel_mm) for m in (inside, ~inside))
        # The outline runs half a pixel from the centres on either side of it.
        return np.where(inside, to_outside, -to_inside) + (0.5 - inside) * pixel_mm.min()

    filled = placed.array.copy()
    centroid_at = PchipInterpolator(drawn, centroids)
    distances: dict[int, np.ndarray] = {}
    for gap in np.flatnonzero(np.diff(drawn) > 1).tolist():
        # A gap's curve depends on two outlines on each side, so no more are held in memory.
        near = range(max(gap - 1, 0), min(gap + 3, len(drawn)))
        distances = {
            n: distances[n] if n in distances else signed_distances(pixels[n]) for n in near
        }
        distances_at = PchipInterpolator(drawn[near], np.array(list(distances.values())))
        for index in range(drawn[gap] + 1, drawn[gap + 1]):
            inside = np.argwhere(distances_at(index) > 0) - middle
            inside += centroid_at(index).round().astype(int)
            inside = inside[((inside >= 0) & (inside < filled.shape[1:])).all(axis=1)]
            filled[index][tuple(inside.T)] = True
    return PlacedMask(mask.grid, placed.box, filled).whole()
