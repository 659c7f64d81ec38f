"""Synthetic amyloid PET: a head of known tissue uptakes, aged, posed, blurred and made noisy."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt
from scipy.spatial.transform import Rotation

from inference.brain.atlas import MNI, atlas, blob, ellipsoid, mni_axes, ramp
from inference.brain.sampling import along_axes, gaussian_matrix, points_lps, sample, smoothed
from inference.brain.template import below_tentorium, brainstem
from inference.case import PET, Case, Clinical, PetFacts
from inference.imaging.volume import Grid, Volume

SCANNER = Grid.axial((80, 104, 104), (2.5, 2.5, 2.5), (-128.75, -128.75, -104))
CEREBELLAR_SUV = 0.7


@dataclass(frozen=True)
class SyntheticHead:
    """The traits of a synthetic head. Uptakes are relative to the cerebellar cortex."""

    cortex: float = 1.0
    white: float = 2.2
    scalp: float = 0.6
    marrow: float = 0.7  # Of the skull
    skull_mm: float = 7
    patchiness: float = 0.1  # Of the cortex's uptake; the scalp has three times as much.
    ventricles_mm: float = 0  # How far they have grown
    atrophy_mm: float = 0  # How far the brain has drawn back from the skull
    fwhm_mm: float = 5.5


def case(route: str, seed: int, positive: bool = True) -> Case:
    """Return a synthetic florbetaben scan, taken 90 minutes after injection."""
    rng = np.random.default_rng([seed, positive])
    head = in_mni(random_patient(rng, rng.uniform(1.9, 2.5) if positive else 0.9), rng)
    pet = scanned(head, rng)
    return Case(
        route,
        {PET: pet.with_array(pet.array * np.float32(CEREBELLAR_SUV))},
        tracer="florbetaben",
        pet=PetFacts(
            weight_kg=float(rng.integers(55, 95)), dose_mbq=300, uptake_min=90, duration_min=20
        ),
        clinical=Clinical(age_years=float(rng.integers(58, 86)), sex=str(rng.choice(["F", "M"]))),
        is_synthetic=True,
    )


def random_patient(rng: np.random.Generator, cortex: float) -> SyntheticHead:
    """Return a head with ordinary random traits, and about this uptake in its cortex."""
    return SyntheticHead(
        cortex=cortex * rng.uniform(0.95, 1.05),
        white=rng.uniform(2.0, 2.4),
        scalp=rng.uniform(0.4, 1.0),
        marrow=rng.uniform(0.4, 1.1),
        skull_mm=rng.uniform(6, 9),
        ventricles_mm=rng.uniform(0, 4),
        atrophy_mm=rng.uniform(0, 2),
        fwhm_mm=rng.uniform(4.5, 7),
    )


def in_mni(patient: SyntheticHead, rng: np.random.Generator) -> Volume:
    """Paint the head as a scanner would blur it, but in MNI space and without noise."""
    anatomy = atlas()
    _, y, z = mni_axes(MNI)
    outside_mm, depth_mm = _distance_mm(anatomy.brain), _distance_mm(~anatomy.brain)
    stem = brainstem(MNI)
    cerebrum = (1 - below_tentorium(MNI)) * (1 - stem)

    plaques = patient.cortex - 1
    spared = np.maximum(ramp(-75 - y, 30), ramp(12 - np.hypot(y + 22, (z - 60) / 3), 12))
    cortex = (1 + plaques * (1 - 0.5 * spared)) * (1 + patient.patchiness * _smooth_noise(rng, 30))
    grey = cortex * cerebrum + patient.white * stem + (1 - cerebrum - stem)
    brain = anatomy.grey * grey + anatomy.white * patient.white
    brain *= ramp(_distance_mm(ventricles(depth_mm)) - patient.ventricles_mm - 1, 2)
    brain *= 1 - cerebrum * ramp(patient.atrophy_mm + 1 - depth_mm, 2) * anatomy.brain

    bone = ramp(outside_mm - 3, 2) * ramp(3 + patient.skull_mm - outside_mm, 2)
    face = blob(MNI, (0, 30, -55), (68, 62, 62), 8)
    neck = blob(MNI, (0, -42, -80), (64, 62, 80), 8)
    skin = np.maximum(ramp(9 + patient.skull_mm - outside_mm, 2), np.maximum(face, neck))
    sinuses = blob(MNI, (14, 48, -46), (20, 26, 16))
    soft = skin * (1 - sinuses) * ramp(outside_mm - 3 - patient.skull_mm, 2)
    around = bone * patient.marrow + soft * patient.scalp
    around *= np.exp(3 * patient.patchiness * _smooth_noise(rng, 25))
    return smoothed(Volume(brain + around, MNI), patient.fwhm_mm)


def ventricles(depth_mm: np.ndarray) -> np.ndarray:
    """Return the fluid deep in the cerebrum, given each voxel's depth below the brain's surface."""
    deep = (ellipsoid(MNI, (12, -14, 14), (22, 48, 18)) < 1) & (depth_mm > 30)
    return deep & (atlas().grey + atlas().white < 0.3)


def scanned(
    head: Volume,
    rng: np.random.Generator,
    grid: Grid = SCANNER,
    noise: float = 0.12,
    turn_deg: float = 8,
    shape_mm: float = 1.5,
) -> Volume:
    """Return a noisy scan of the head, with a shape of its own and lying somewhat askew."""
    turn = Rotation.from_euler("xyz", rng.uniform(-1, 1, 3) * (2, 1, 1) * turn_deg, degrees=True)
    size = rng.uniform(0.87, 0.97) * rng.uniform(0.96, 1.04, 3)
    to_mni = np.eye(4)
    to_mni[:3, :3] = turn.as_matrix() / size[:, None]
    to_mni[:3, 3] = np.array([0, 18, 8]) + rng.uniform(-6, 6, 3)
    bends = np.stack([_smooth_noise(rng, 50, grid).ravel() for _ in range(3)])
    points = points_lps(grid) + shape_mm * bends
    image = np.nan_to_num(sample(head, points, to_mni)).reshape(grid.shape)
    return with_noise(Volume(image, grid), rng, noise)


def with_noise(scan: Volume, rng: np.random.Generator, noise: float) -> Volume:
    """Return the scan with a scanner's noise, which is `noise` where the uptake is 1."""
    image, grid = scan.array, scan.grid
    grain = smoothed(Volume(rng.standard_normal(grid.shape, np.float32), grid), 4).array
    noisy = image + noise * np.sqrt(image.clip(0)) * grain / grain.std()
    return Volume(noisy.clip(0).astype(np.float32), grid)


def _distance_mm(mask: np.ndarray) -> np.ndarray:
    """Return each voxel's distance from a mask on `MNI` that is the same on both sides."""
    half = distance_transform_edt(~mask[..., MNI.shape[2] // 2 :], sampling=2).astype(np.float32)
    return np.concatenate([half[..., :0:-1], half], axis=2)


def _smooth_noise(rng: np.random.Generator, fwhm_mm: float, grid: Grid = MNI) -> np.ndarray:
    """Return a random field with a standard deviation of 1 that varies over about `fwhm_mm`."""
    knots = (np.multiply(grid.shape, grid.spacing_mm) * 2 // fwhm_mm).astype(int) + 2
    matrices = [
        gaussian_matrix(k, np.linspace(0, k - 1, n), 2)
        for k, n in zip(knots, grid.shape, strict=True)
    ]
    field = along_axes(rng.standard_normal(tuple(knots), np.float32), matrices)
    return field / field.std()
