"""Proposes an MR lesion's outline from a box that a reader has dragged around it.

As in GrabCut (Rother 2004, doi 10.1145/1015706.1015720), the intensities of the lesion and of its
surroundings are learnt from the box, and learnt again from each better outline. A preference for
the middle of the box takes the place of the graph cut. The numbers below were chosen on every
other one of 19 sarcomas on T1 (TCIA Soft-tissue-Sarcoma). A proposal is a start for a reader to
correct, and no measurement.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from inference.imaging.volume import Box, Grid, PlacedMask, Volume

_CELLS = 32  # The box is divided into this many cells along each side, whatever its size.
_MARGIN_CELLS = 5  # The surroundings reach this far beyond the box.
_INTENSITY_BINS = 16
_LEAST_BIN_SHARE = 0.005  # Keeps an intensity that is rare on both sides from deciding anything
_ROUNDS = 4
# A radius of 1 is the surface of the ellipsoid that fills the box.
_CORE_RADIUS, _USUAL_RADIUS, _FIRST_OUTSIDE_RADIUS, _OUTERMOST_RADIUS = 0.64, 0.8, 1.05, 1.5
_LOG_ODDS_PER_RADIUS = 7.0


def propose_lesion(image: Volume, box: Box) -> Volume:
    """Return the mask of the likeliest lesion in a box of an image, on the image's whole grid.

    The lesion is one solid piece within the box. It may be brighter or darker than what surrounds
    it. Where the image shows no contrast, it is an ellipsoid. Raises `ValueError` for an empty box.
    """
    ranges = [range(n)[part] for n, part in zip(image.grid.shape, box, strict=True)]
    if not all(ranges) or any(along.step != 1 for along in ranges):
        raise ValueError("The box must hold at least one voxel of the image.")
    box = tuple(slice(along.start, along.stop) for along in ranges)
    fractions = (np.arange(-_MARGIN_CELLS, _CELLS + _MARGIN_CELLS) + 0.5) / _CELLS
    index = np.array(
        np.meshgrid(*(one.start - 0.5 + fractions * len(one) for one in ranges), indexing="ij")
    )
    values = ndimage.map_coordinates(image.array, index, order=1, mode="nearest")
    is_seen = Grid(image.grid.shape, np.eye(4)).contains(np.moveaxis(index, 0, -1))
    radius = np.sqrt(sum(along**2 for along in np.ix_(*[2 * fractions - 1] * 3)))
    log_odds = _log_odds(np.nan_to_num(values), radius, is_seen)

    in_box = log_odds[(slice(_MARGIN_CELLS, -_MARGIN_CELLS),) * 3]
    zoom = [len(along) / _CELLS for along in ranges]
    inside = ndimage.zoom(in_box, zoom, order=1, mode="nearest", grid_mode=True) > 0
    return PlacedMask(image.grid, box, _largest_solid(inside)).whole()


def _log_odds(values: np.ndarray, radius: np.ndarray, is_seen: np.ndarray) -> np.ndarray:
    """Return the log-odds that each cell is lesion, by its value and its radius in the box.

    `is_seen` marks the cells that lie within the image.
    """
    edges = np.quantile(values, np.linspace(0, 1, _INTENSITY_BINS + 1)[1:-1])
    bins = np.searchsorted(edges, values)

    def log_shares(cells: np.ndarray) -> np.ndarray:
        counts = np.bincount(bins[cells & is_seen], minlength=_INTENSITY_BINS)
        return np.log(counts / max(counts.sum(), 1) + _LEAST_BIN_SHARE).astype(np.float32)

    by_place = _LOG_ODDS_PER_RADIUS * (_USUAL_RADIUS - radius).astype(np.float32)
    inside, outside = radius < _CORE_RADIUS, radius > _FIRST_OUTSIDE_RADIUS
    for _ in range(_ROUNDS):
        by_value = (log_shares(inside) - log_shares(outside))[bins]
        log_odds = by_place + ndimage.gaussian_filter(by_value, 1, truncate=3)
        inside = log_odds > 0
        outside = ~inside & (radius < _OUTERMOST_RADIUS)
    return log_odds


def _largest_solid(mask: np.ndarray) -> np.ndarray:
    """Return a mask's largest connected piece, with the holes in each of its slices filled."""
    labels, count = ndimage.label(mask)
    if not count:
        return mask
    largest = labels == np.bincount(labels.ravel())[1:].argmax() + 1
    return np.array([ndimage.binary_fill_holes(plane) for plane in largest])
