"""Three routines that SciPy has too. Importing it would take as long as the whole analysis."""

from __future__ import annotations

import numpy as np

_CHUNK = 1 << 15
"""Points at a time, so that the work stays in the processor's cache."""


def trilinear(array: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Values at fractional indices (3 × n). Beyond an edge, the edge's."""
    flat, shape = array.ravel(), np.array(array.shape)[:, None]
    strides = [int(np.prod(array.shape[axis + 1 :])) * (array.shape[axis] > 1) for axis in range(3)]
    last, last_cell = np.float32(shape - 1), np.float32(np.maximum(shape - 2, 0))

    def blend(corner: np.ndarray, parts: np.ndarray, axis: int = 0, offset: int = 0) -> np.ndarray:
        if axis == 3:
            return flat[offset:].take(corner)
        near = blend(corner, parts, axis + 1, offset)
        return near + parts[axis] * (blend(corner, parts, axis + 1, offset + strides[axis]) - near)

    values = np.empty(index.shape[1], np.float32)
    for start in range(0, len(values), _CHUNK):
        inside = index[:, start : start + _CHUNK].clip(0, last)
        cell = np.minimum(np.floor(inside), last_cell)
        z, y, x = cell.astype(np.intp)
        corner = z * strides[0] + y * strides[1] + x
        values[start : start + _CHUNK] = blend(corner, inside - cell)
    return values


def solve_nonnegative(normal: np.ndarray, right: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Least squares with no negative unknown, from its normal equations.

    Block principal pivoting (Portugal 1994), which starts from a guess of the `free` unknowns.
    """
    free = free.copy()
    for attempt in range(20 * len(right)):
        solution = np.zeros(len(right))
        solution[free] = np.linalg.solve(normal[np.ix_(free, free)], right[free])
        wrong = np.flatnonzero(np.where(free, solution, normal @ solution - right) < 0)
        if not len(wrong):
            break
        # Changing all at once can go in circles; changing the last one alone cannot.
        free[wrong if attempt < 5 else wrong[-1]] ^= True
    return solution.clip(0)


def exponential(matrix: np.ndarray) -> np.ndarray:
    """Of a small matrix, by Cayley's approximation, which turns a twist into a true rotation."""
    identity = np.eye(len(matrix))
    return np.linalg.solve(identity - matrix / 2, identity + matrix / 2)
