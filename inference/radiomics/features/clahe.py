"""Contrast limited adaptive histogram equalisation (Zuiderveld 1994), slice by slice.

scikit-image's stretches each slice to its own range, which would put steps between the slices of a
lesion. Here all slices share the volume's range, and no intensities are merged.
"""

import numpy as np

from inference.radiomics.features.jit import compiled

TILES = 8  # Along each side of a slice, as in OpenCV and scikit-image
BINS = 256


def equalised(image: np.ndarray, clip: float) -> np.ndarray:
    """Return the equalised image, on a scale of 0 to 256.

    No tile's contrast grows by much more than the factor `clip`.
    """
    low, high = float(image.min()), float(image.max())
    result = np.zeros(image.shape, np.float32)
    if low == high:
        return result
    tiles = min(TILES, *image.shape[1:])
    rows, columns = ((np.arange(n) + 0.5) * tiles / n for n in image.shape[1:])
    first_bin = (rows.astype(int)[:, None] * tiles + columns.astype(int)) * BINS
    for plane, target in zip(image, result, strict=True):
        position = (plane.astype(float, order="C") - low) * (BINS / (high - low))
        bins = first_bin + np.minimum(position.astype(int), BINS - 1)
        counts = np.bincount(bins.ravel(), minlength=tiles**2 * BINS).reshape(tiles, tiles, BINS)
        heights = np.minimum(counts * (BINS / counts.sum(-1, keepdims=True)), clip)
        heights += 1 - heights.mean(-1, keepdims=True)  # What was clipped is spread evenly.
        _blend(position, heights, heights.cumsum(-1) - heights, rows, columns, target)
    return result


@compiled
def _blend(
    position: np.ndarray,
    heights: np.ndarray,
    below: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    target: np.ndarray,
) -> None:
    """Fill `target` with each pixel's rank in its four nearest tiles, weighted by nearness.

    `position` is each pixel's value in bins. `heights` holds the tiles' clipped histograms, and
    `below` their sums up to each bin. `rows` and `columns` are the pixels' places in tiles.
    """
    last = len(heights) - 1
    for row in range(len(rows)):
        y = min(max(rows[row] - 0.5, 0.0), last)
        for column in range(len(columns)):
            x = min(max(columns[column] - 0.5, 0.0), last)
            level = min(int(position[row, column]), BINS - 1)
            part = position[row, column] - level
            value = 0.0
            for i in range(int(y), min(int(y) + 1, last) + 1):
                for j in range(int(x), min(int(x) + 1, last) + 1):
                    weight = (1 - abs(y - i)) * (1 - abs(x - j))
                    value += weight * (below[i, j, level] + part * heights[i, j, level])
            target[row, column] = value
