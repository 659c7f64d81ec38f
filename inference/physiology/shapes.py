"""Finding an organ by its shape, near the place where it is expected."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from inference.physiology.coarse_grid import Survey


@dataclass(frozen=True)
class Spheroid:
    centre: np.ndarray
    axis: np.ndarray  # Of unit length
    half_length_mm: float
    radius_mm: float

    def reach(self, points: np.ndarray, margin_mm: float = 0.0) -> np.ndarray:
        """0 at the centre, and 1 at `margin_mm` outside the surface."""
        return np.sqrt(self.scaled(*self.squares(points), margin_mm))

    def squares(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the points' distances from the centre, along the axis and across it."""
        offset = points - self.centre
        along = (offset @ self.axis) ** 2
        return along, (np.einsum("...i,...i", offset, offset) - along).clip(0)

    def scaled(self, along: np.ndarray, across: np.ndarray, margin_mm: float) -> np.ndarray:
        """The square of `reach`."""
        length, radius = self.half_length_mm + margin_mm, self.radius_mm + margin_mm
        return along / length**2 + across / radius**2

    def surface(self, directions: np.ndarray) -> np.ndarray:
        """The steps from the centre to the surface."""
        return directions / self.reach(self.centre + directions)[:, None]


@dataclass(frozen=True)
class Shell:
    """The space between two margins around a spheroid, and what its mean adds to a match."""

    inner_mm: float | None
    outer_mm: float
    weight: float


def unit(*vector: float) -> np.ndarray:
    return np.array(vector) / np.linalg.norm(vector)


def best_fit(
    survey: Survey,
    evidence: Callable[[np.ndarray], np.ndarray],
    shapes: Sequence[Spheroid],
    layers: Sequence[Shell],
    spread_mm: np.ndarray,
    pull: float,
) -> tuple[Spheroid, float]:
    """The shape, moved to where its layers best match the evidence, and how well they do there.

    The shapes share their expected centre. Straying `spread_mm` from it costs `pull`.
    """
    expected, step = shapes[0].centre, survey.step_mm
    size_mm = max(shape.half_length_mm for shape in shapes) + max(x.outer_mm for x in layers)
    half = np.rint(size_mm / step).astype(int)
    block, first = survey.around(expected, half * step + 2.5 * spread_mm)
    padded = [fft.next_fast_len(n, real=True) for n in block.shape]
    # Past the scan's end the last slice repeats, which must not draw the shape out there.
    level = np.rint(first[0] / step[0]) + np.arange(len(block))
    trust = np.where((level < 0) | (level >= len(survey.suv)), np.float32(0.6), np.float32(1))
    spectrum = fft.rfftn(evidence(block) * trust[:, None, None], padded)
    offsets = _lattice(2 * half + 1, step) - (half * step).astype(np.float32)
    centres = _lattice(block.shape - 2 * half, step) + first + half * step
    cost = pull * (((centres - expected) / spread_mm) ** 2).sum(axis=-1)

    fits = []
    for shape in shapes:
        kernel = _kernel(replace(shape, centre=np.zeros(3)), layers, offsets)
        match = fft.irfftn(spectrum * fft.rfftn(kernel, padded).conj(), padded)
        score = match[tuple(map(slice, cost.shape))] - cost
        best = np.unravel_index(score.argmax(), score.shape)
        fits.append((replace(shape, centre=centres[best]), float(score[best])))
    return max(fits, key=lambda fit: fit[1])


def _lattice(shape: np.ndarray, step_mm: np.ndarray) -> np.ndarray:
    return np.moveaxis(np.indices(tuple(shape)), 0, -1) * step_mm


def _kernel(shape: Spheroid, layers: Sequence[Shell], offsets: np.ndarray) -> np.ndarray:
    kernel = np.zeros(offsets.shape[:-1], np.float32)
    squares = shape.squares(offsets)
    for layer in layers:
        inside = shape.scaled(*squares, layer.outer_mm) <= 1
        if layer.inner_mm is not None:
            inside &= shape.scaled(*squares, layer.inner_mm) > 1
        kernel[inside] += layer.weight / max(inside.sum(), 1)
    return kernel
