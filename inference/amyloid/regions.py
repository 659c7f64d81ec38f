"""The regions that are measured, as masks on `MNI`.

The built-in cortex and cerebellum are unions of mirrored ellipsoids, cut by the tissue maps. Their
figures were fitted to the standard masks of the GAAIN Centiloid Project (Klunk 2015), for overlap
and for equal shares of grey and white matter.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from inference.amyloid.atlas import MNI, atlas, ellipsoid, mni_axes
from inference.amyloid.sampling import smoothed
from inference.imaging.volume import Volume

Ellipsoid = tuple[tuple[int, int, int], tuple[int, int, int]]
"""Centre and radii in MNI millimetres."""

_CORTEX: tuple[Ellipsoid, ...] = (
    ((0, 36, -16), (16, 19, 9)),
    ((5, -56, 36), (14, 15, 22)),
    ((57, -34, -7), (7, 12, 19)),
    ((33, 33, 21), (14, 12, 14)),
    ((48, -44, -20), (8, 11, 5)),
    ((37, 16, 3), (7, 12, 6)),
    ((13, 55, 5), (19, 9, 24)),
    ((54, -47, 9), (6, 12, 32)),
    ((0, 32, 37), (39, 17, 14)),
    ((28, 22, 32), (18, 10, 20)),
    ((3, 42, 27), (32, 14, 14)),
    ((34, -48, 38), (20, 14, 15)),
    ((16, 11, -4), (10, 7, 7)),
    ((13, -53, 45), (22, 15, 16)),
    ((2, 48, 3), (11, 14, 25)),
    ((0, -44, 40), (14, 29, 9)),
    ((46, -59, 11), (7, 11, 32)),
    ((29, -53, 39), (18, 19, 12)),
    ((29, 44, 6), (15, 13, 21)),
    ((57, -26, -6), (7, 23, 9)),
)
_CEREBELLUM: tuple[Ellipsoid, ...] = (
    ((34, -53, -41), (21, 34, 12)),
    ((12, -58, -24), (20, 22, 6)),
    ((23, -68, -37), (31, 32, 16)),
    ((25, -58, -49), (23, 24, 5)),
    ((20, -53, -30), (17, 21, 10)),
)
_WHITE: tuple[Ellipsoid, ...] = (((26, -16, 34), (9, 40, 11)), ((0, -27, -33), (11, 9, 10)))
"""The centrum semiovale and the pons"""


@dataclass(frozen=True, eq=False)
class Regions:
    cortex: np.ndarray
    cerebellum: np.ndarray
    white: np.ndarray  # For checks only, as is the next
    cerebellar_grey: np.ndarray

    @cached_property
    def lobes(self) -> Mapping[str, np.ndarray]:
        """The parts of `cortex`, which lie well apart."""
        x, y, z = mni_axes(MNI)
        striatum = ellipsoid(MNI, (14, 10, -3), (15, 13, 13)) < 1
        front = (y > -12) & ((x < 45) | (y > 10))
        parts = {
            "frontal": front & ~striatum,
            "precuneus": ~front & (x < 20),
            "parietal": ~front & (x >= 20) & (z >= 22),
            "temporal": ~front & (x >= 20) & (z < 22),
            "striatum": striatum,
        }
        return {name: self.cortex & part for name, part in parts.items()}


@cache
def built_in_regions() -> Regions:
    grey, white = (smoothed(Volume(m, MNI), 8).array for m in (atlas().grey, atlas().white))
    cerebellum = _union(_CEREBELLUM) & (grey + white > 0.75)
    return Regions(
        cortex=_union(_CORTEX) & (grey + white > 0.69) & (white < 0.68),
        cerebellum=cerebellum,
        white=_union(_WHITE),
        cerebellar_grey=cerebellum & (white < 0.15),
    )


def _union(ellipsoids: Sequence[Ellipsoid]) -> np.ndarray:
    mask = np.zeros(MNI.shape, bool)
    for centre, radii in ellipsoids:
        mask |= ellipsoid(MNI, centre, radii) < 1
    return mask
