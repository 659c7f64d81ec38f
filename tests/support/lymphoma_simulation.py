"""Simulated lymphoma in the two real scans and in the demo's phantom.

Each case is a real scan without its tumour, or the phantom. Its organs are re-weighted, lymphoma is
inserted, and the whole is scaled, warped, cropped, made noisier and put on another grid.
Nothing is fitted to these cases: they test the mask on uptake that was not painted.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from dicom_node.demo import body
from dicom_node.demo.body import AvidOrgan
from dicom_node.demo.nodes import grow_lymphoma
from inference.case import PET
from inference.imaging.volume import Box, Grid, Volume, bounding_box
from inference.imaging.voxels import Voxels
from inference.loading.files import case_from_files
from inference.routing.settings import RoutingSettings
from tests.support.scoring import LEAST_ML, THRESHOLD

CONNECTED = np.ones((3, 3, 3))


@dataclass(frozen=True)
class Labels:
    """A real scan's anatomy in voxel indices, model-labelled."""

    tumours: tuple[Box, ...]
    organs: tuple[tuple[AvidOrgan, Box], ...]
    spine: tuple[tuple[int, int, int, int], ...]  # Millimetres above the dome, and the index there


REAL = {
    "body-pet-sarcoma": Labels(
        tumours=(np.s_[8:46, 54:82, 67:93],),
        organs=(
            (AvidOrgan.BRAIN, np.s_[259:267, 34:72, 52:86]),
            (AvidOrgan.HEART, np.s_[162:193, 47:73, 64:87]),
            (AvidOrgan.URINARY, np.s_[54:92, 60:83, 58:79]),
            (AvidOrgan.URINARY, np.s_[106:143, 68:85, 43:61]),
            (AvidOrgan.URINARY, np.s_[113:148, 70:85, 75:93]),
        ),
        spine=(
            (-450, 33, 76, 67),
            (-350, 64, 77, 67),
            (-260, 91, 70, 67),
            (-135, 130, 69, 68),
            (0, 171, 72, 68),
            (110, 205, 71, 68),
            (175, 224, 65, 68),
            (300, 262, 53, 68),
        ),
    ),
    "chest-pet-ct-lung": Labels(
        tumours=(
            np.s_[61:89, 52:71, 47:62],
            np.s_[105:126, 49:66, 56:70],
            np.s_[72:90, 61:69, 65:73],
        ),
        organs=(
            (AvidOrgan.HEART, np.s_[44:66, 40:61, 64:82]),
            (AvidOrgan.URINARY, np.s_[0:28, 58:74, 41:57]),
            (AvidOrgan.URINARY, np.s_[0:28, 57:74, 69:84]),
        ),
        spine=(
            (-450, -89, 60, 63),
            (-135, 8, 60, 63),
            (0, 49, 64, 64),
            (110, 83, 65, 65),
            (300, 141, 53, 66),
        ),
    ),
}


@dataclass(frozen=True)
class Host:
    """A scan without disease."""

    name: str
    pet: Volume
    organs: np.ndarray  # Of `AvidOrgan`
    place: Callable[[ArrayLike], np.ndarray]


@dataclass(frozen=True)
class Trial:
    host: str
    pet: Volume
    truth: Voxels


def real_host(folder: Path) -> Host:
    case = case_from_files([folder / "PT"], "fdg", "fdg", RoutingSettings())
    pet, labels = case.volumes[PET].reoriented(), REAL[folder.name]
    suv, organs = pet.array.copy(), np.zeros(pet.grid.shape, np.uint8)
    for box in labels.tumours:
        suv[box][ndimage.binary_dilation(suv[box] > 2.5)] = 1.2
    for organ, box in labels.organs:
        organs[box][ndimage.binary_closing(ndimage.gaussian_filter(suv[box], 1) > 2.6)] = organ
        organs[box][suv[box] > THRESHOLD] = organ
    heights, *indices = np.array(labels.spine).T

    def place(site: ArrayLike) -> np.ndarray:
        up, back, left = np.asarray(site)
        offset = np.array((0, back, left)) / pet.grid.spacing_mm
        return offset + [np.interp(up, heights, index) for index in indices]

    return Host(folder.name, pet.with_array(suv), organs, place)


def phantom_host(rng: np.random.Generator) -> Host:
    phantom = body.healthy(rng)
    pet = Volume(body.scan(phantom.suv, body.GRID, rng, noise=0.06), body.GRID)
    return Host("phantom", pet, phantom.organs, phantom.place)


def simulate(host: Host, rng: np.random.Generator) -> Trial:
    grid, suv = host.pet.grid, _reweighted(host, rng)
    room = (ndimage.uniform_filter(host.pet.array, 3) > 0.25) & (host.organs == AvidOrgan.NONE)
    disease = np.zeros_like(suv)
    while np.count_nonzero(disease) * grid.voxel_ml < 10:
        total_ml = np.exp(rng.uniform(np.log(10), np.log(2000)))
        count = int(rng.integers(1, min(2 + total_ml / 20, 7)))
        disease = grow_lymphoma(grid, room, host.place, rng, total_ml, count)
    sigma = body.BLUR_MM / grid.spacing_mm
    suv *= 1 - ndimage.gaussian_filter((disease > 0).astype(np.float32), sigma, truncate=3)
    disease = ndimage.gaussian_filter(disease, sigma, truncate=3)

    new_grid, sources = _warp(host, rng)
    suv, disease = (ndimage.map_coordinates(x, sources, order=1) for x in (suv, disease))
    pet = body.add_noise(suv + disease, new_grid, rng, rng.uniform(0.04, 0.16))
    labels, _ = ndimage.label((pet >= THRESHOLD) & (disease > suv), CONNECTED)
    is_large = np.bincount(labels.ravel()) * new_grid.voxel_ml >= LEAST_ML
    return Trial(
        host.name,
        Volume(pet, new_grid),
        Voxels(np.flatnonzero(is_large[labels] & (labels > 0)), new_grid),
    )


def _reweighted(host: Host, rng: np.random.Generator) -> np.ndarray:
    suv = host.pet.array.copy()
    gains = {
        AvidOrgan.BRAIN: rng.uniform(0.55, 1.5),
        AvidOrgan.HEART: rng.choice((0.05, 0.5, 1.0, 1.6)) * rng.uniform(0.8, 1.25),
        AvidOrgan.URINARY: np.exp(rng.uniform(np.log(0.3), np.log(1.7))),
    }
    for organ, gain in gains.items():
        if (host.organs == organ).any():
            box = bounding_box(host.organs == organ, 2)
            near = ndimage.maximum_filter(host.organs[box] == organ, 3)
            suv[box] += near * (gain - 1) * (suv[box] - 1.8).clip(0)
    # Mostly a liver of SUV 1.6 to 3, and at times one near the threshold
    return suv * np.float32(
        rng.uniform(0.8, 1.25) if rng.random() < 0.85 else rng.uniform(1.4, 1.8)
    )


def _warp(host: Host, rng: np.random.Generator) -> tuple[Grid, np.ndarray]:
    """Return a new grid, and for each of its voxels the index in the host that it shows."""
    grid = host.pet.grid
    box = bounding_box(ndimage.uniform_filter(host.pet.array, 5) > 0.2, 4)
    start, stop = np.array([(part.start, part.stop - 1) for part in box], float).T
    if rng.random() < 0.55:  # From the eyes or, less often, from the neck or the chest
        top_mm = rng.uniform(300, 370) if rng.random() < 0.7 else rng.uniform(120, 290)
        stop[0] = min(stop[0], host.place((290, 0, 0))[0] + (top_mm - 290) / grid.spacing_mm[0])
    if rng.random() < 0.3:
        start[0] = max(start[0], host.place((rng.uniform(-450, -200), 0, 0))[0])
    scale = rng.uniform((0.86, 0.85, 0.85), (1.12, 1.25, 1.18))
    pixel_mm = rng.uniform(2.7, 5.4)
    spacing = np.array((rng.uniform(2, 5), pixel_mm, pixel_mm))
    steps = spacing / scale / grid.spacing_mm
    shape = tuple(int(n) for n in (stop - start) / steps + 1)

    sources = np.indices(shape, np.float32)
    for axis, source in enumerate(sources):
        source *= steps[axis]
        source += start[axis]
        shift = rng.normal(0, 9 / grid.spacing_mm[axis], (7, 3, 3))
        for count in shape:  # Each turn stretches the first axis and moves it to the end.
            knots = np.eye(len(shift))
            stretch = ndimage.zoom(knots, (count / len(shift), 1), order=3, mode="nearest")
            shift = np.tensordot(shift, stretch, (0, 1)).astype(np.float32)
        source += shift
        np.clip(source, 0, grid.shape[axis] - 1, out=source)
    return Grid.axial(shape, spacing), sources


def trial(real: Sequence[Host], seed: int, number: int) -> Trial:
    """Return a case. Of five, two come from the body scan, one the chest and two the phantom."""
    rng = np.random.default_rng((seed, number))
    hosts = [*real[:1], *real, None, None]
    return simulate(hosts[number % len(hosts)] or phantom_host(rng), rng)
