"""Sparse sets of voxels give what NumPy and SciPy give on dense masks."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from inference.imaging.volume import Grid
from inference.imaging.voxels import Voxels

GRID = Grid.axial((7, 8, 9), (3, 2, 1.5))
ALL_NEIGHBOURS = np.ones((3, 3, 3))

masks = st.builds(
    lambda seed, density: np.random.default_rng(seed).random(GRID.shape) < density,
    st.integers(0, 2**32),
    st.sampled_from([0, 0.02, 0.08, 0.3]),
)


def sparse(mask):
    return Voxels(np.flatnonzero(mask), GRID)


@given(masks)
def test_components_are_scipys(mask):
    labels, count = ndimage.label(mask, ALL_NEIGHBOURS)
    expected = {tuple(np.flatnonzero(labels == label)) for label in range(1, count + 1)}
    assert {tuple(part.flat) for part in sparse(mask).components()} == expected


@given(masks, masks)
def test_union_intersection_and_difference(one, other):
    assert (sparse(one) | sparse(other)).equals(sparse(one | other))
    assert (sparse(one) & sparse(other)).equals(sparse(one & other))
    assert (sparse(one) - sparse(other)).equals(sparse(one & ~other))


@given(masks, masks)
def test_touching_keeps_whole_components(one, other):
    contacts = one & ndimage.binary_dilation(other, ALL_NEIGHBOURS)
    expected = ndimage.binary_propagation(contacts, ALL_NEIGHBOURS, one)
    assert sparse(one).touching(sparse(other)).equals(sparse(expected))


@given(masks)
def test_dilation_goes_by_millimetres(mask):
    ball = np.linalg.norm((np.indices((3, 5, 5)).T - (1, 2, 2)) * GRID.spacing_mm, axis=3).T <= 4.2
    assert sparse(mask).dilated(4.2).equals(sparse(ndimage.binary_dilation(mask, ball)))
