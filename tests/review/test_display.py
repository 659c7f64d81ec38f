from base64 import b64decode

import numpy as np

from inference.imaging.volume import Grid, Volume
from inference.imaging.voxels import Voxels
from inference.review import display
from inference.review.display import Display


def test_a_pooled_and_turned_image_keeps_its_hot_voxel_and_outline_in_place(monkeypatch):
    monkeypatch.setattr(display, "MOST_SHOWN_VOXELS", 3000)
    grid = Grid.axial((10, 41, 40), (3, 2, 2)).crop(np.s_[::-1, :, ::-1])  # Feet first
    suv = np.full(grid.shape, 0.5, np.float32)
    suv[2, 7, 30], suv[0, 0, 0] = 12.5, -1
    pet = Volume(suv, grid)
    shown = Display.of(pet)
    pixels = np.frombuffer(shown.pixels(), "<f2").reshape(shown.geometry["shape"])
    assert pixels.size <= 3000 and (pixels.min(), pixels.max()) == (0.5, 12.5)
    place = np.array(shown.geometry["affine"]) @ [*np.argwhere(pixels == 12.5)[0], 1]
    assert np.abs(place - grid.to_patient((2, 7, 30))).max() <= 2
    runs = np.frombuffer(b64decode(shown.runs([Voxels.at_least(pet, 4)])), "<i4")
    assert runs.tolist() == [pixels.argmax(), 1, 1]


def test_the_ct_fills_the_same_space_as_the_pet():
    shown = Display.of(Volume(np.ones((4, 10, 12), np.float32), Grid.axial((4, 10, 12), (3, 5, 4))))
    for grid in (shown.volume.grid, shown.backdrop_grid):
        corners = grid.to_patient([np.full(3, -0.5), np.subtract(grid.shape, 0.5)])
        assert np.allclose(corners, [(-2, -2.5, -1.5), (46, 47.5, 10.5)])
    assert shown.backdrop_grid.shape == (4, 35, 34)
