"""Measures a lesion's diameters as a reader would with a ruler on its outline."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from inference.imaging.voxels import Voxels

_ANGLES = np.radians(np.arange(0, 180, 2))  # The long axis is then found to within 0.02%.
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])


@dataclass(frozen=True)
class Diameters:
    """The size of an outline, from edge to edge."""

    long_axis_mm: float  # The greatest in any axial slice
    short_axis_mm: float  # At right angles to it, in the same slice
    length_mm: float  # From head to foot

    @property
    def longest_mm(self) -> float:
        """The greater of the long axis and the length."""
        return max(self.long_axis_mm, self.length_mm)


def diameters(voxels: Voxels) -> Diameters:
    """Measure at least one voxel, on a grid whose first axis runs along the patient."""
    spacing_mm = voxels.grid.spacing_mm
    # Only the ends of each run of voxels can be outermost.
    gaps = (np.diff(voxels.flat) > 1) | (np.diff(voxels.index[1]) != 0)
    slices, *in_plane = voxels[np.append(True, gaps) | np.append(gaps, True)].index
    along = (np.transpose(in_plane) * spacing_mm[1:]) @ _DIRECTIONS
    starts = np.flatnonzero(np.diff(slices, prepend=-1))
    widths = np.maximum.reduceat(along, starts) - np.minimum.reduceat(along, starts)
    widths += np.linalg.norm(_DIRECTIONS.T * spacing_mm[1:], axis=1)  # Half a voxel at each end
    widest, angle = np.unravel_index(widths.argmax(), widths.shape)
    across = (angle + len(_ANGLES) // 2) % len(_ANGLES)
    return Diameters(
        float(widths[widest, angle]),
        float(widths[widest, across]),
        float((slices[-1] - slices[0] + 1) * spacing_mm[0]),
    )
