"""Masks as a few plain values, which can be stored as JSON."""

from __future__ import annotations

import zlib
from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from inference.imaging.volume import Grid

if TYPE_CHECKING:
    from inference.imaging.voxels import Voxels


@dataclass(frozen=True)
class PackedMask:
    """Some voxels of a grid in patient space."""

    shape: tuple[int, ...]
    affine: tuple[float, ...]  # The grid's, row by row
    # The distances between the voxels' rising flat indices: 32 bits each, deflated, in Base64
    gaps: str

    @classmethod
    def of(cls, voxels: Voxels) -> PackedMask:
        """Pack a set of voxels, which may be empty."""
        gaps = np.diff(voxels.flat, prepend=0).astype("<u4").tobytes()
        shape, affine = tuple(map(int, voxels.grid.shape)), voxels.grid.affine.ravel().tolist()
        return cls(shape, tuple(affine), b64encode(zlib.compress(gaps)).decode())

    def on(self, grid: Grid) -> Voxels:
        """Return the voxels of a grid whose centres lie in the mask."""
        from inference.imaging.voxels import Voxels  # The receiving process must stay small.

        own = Grid(self.shape, np.reshape(self.affine, (4, 4)))
        flat = np.frombuffer(zlib.decompress(b64decode(self.gaps)), "<u4").cumsum(dtype=np.intp)
        if own.matches(grid):
            return Voxels(flat, grid)
        return Voxels.of_mask(Voxels(flat, own).mask(), grid)
