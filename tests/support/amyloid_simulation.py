"""Amyloid SUVR under seeded changes to known scans: `python -m tests.support.amyloid_simulation`.

`real` changes one native scan and four group averages. `phantom` makes harder heads than those,
from the same tissue maps as the template, so it tests robustness and not anatomical accuracy.
The other rows give both kinds the ailments of a memory clinic, at several amyloid loads.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from dicom_node.demo import brain
from inference.amyloid.centiloid import TRACERS, Status, classify
from inference.amyloid.measure import normalise
from inference.amyloid.pipeline import extract
from inference.amyloid.route import AmyloidSettings
from inference.amyloid.site import site_method
from inference.brain.atlas import MNI, ramp
from inference.brain.regions import built_in_regions
from inference.brain.sampling import axes_lps, smoothed
from inference.case import PET, Case
from inference.errors import Decline
from inference.imaging.nifti import read_nifti
from inference.imaging.volume import Grid, Volume
from tests.support.amyloid_ailments import (
    FAINT_PARTS,
    Ailments,
    unevenly,
    with_faint,
    with_perfusion,
    with_pushing_ventricles,
)

KNOWN = {
    "fbp_291467": ("florbetapir", 1.36),  # GAAIN's value; the others are under GAAIN's masks.
    "averages/Template_FBB_neg": ("florbetaben", 1.020),
    "averages/Template_FBB_pos": ("florbetaben", 1.554),
    "averages/Template_FBP_neg": ("florbetapir", 1.041),
    "averages/Template_FBP_pos": ("florbetapir", 1.505),
}


AILING = {
    "ailing negative": ((-8, 6), False),
    "ailing negative, faint cerebellum": ((-8, 6), True),
    "ailing intermediate": ((12, 28), False),
    "ailing positive": ((40, 60), False),
}
"""The range of Centiloids, and whether the cerebellum is faint."""


@dataclass(frozen=True)
class Trial:
    name: str
    pet: Volume
    tracer: str
    suvr: float  # The truth


@dataclass(frozen=True)
class Outcome:
    name: str
    error_percent: float = np.nan
    error_centiloids: float = np.nan
    true_status: Status | None = None
    status: Status | None = None
    reason: str = ""  # If declined


def known_trials(folder: Path) -> list[Trial]:
    return [
        Trial(Path(name).name, read_nifti(folder / f"{name}.nii.gz").reoriented(), tracer, suvr)
        for name, (tracer, suvr) in KNOWN.items()
    ]


def real_trials(folder: Path, seed: int, count: int) -> Iterator[Trial]:
    known = known_trials(folder)
    for number in range(count):
        trial = known[number % len(known)]
        yield replace(trial, pet=changed(trial.pet, np.random.default_rng([seed, number])))


def phantom_trials(seed: int, count: int) -> Iterator[Trial]:
    regions = built_in_regions()
    for number in range(count):
        rng = np.random.default_rng([seed, number])
        positive = number % 2 == 1
        patient = brain.SyntheticHead(
            cortex=rng.uniform(1.7, 3.0) if positive else rng.uniform(0.8, 1.0),
            white=rng.uniform(1.7, 2.9),
            scalp=rng.uniform(0.15, 2.0),
            marrow=rng.uniform(0.15, 2.0),
            skull_mm=rng.uniform(3, 12),
            patchiness=rng.uniform(0.05, 0.18),
            ventricles_mm=rng.uniform(0, 9),
            atrophy_mm=rng.uniform(0, 4),
            fwhm_mm=rng.uniform(3.5, 9),
        )
        head = brain.in_mni(patient, rng)
        suvr = head.array[regions.cortex].mean() / head.array[regions.cerebellum].mean()
        pet = brain.scanned(head, rng, noise=rng.uniform(0.05, 0.35), turn_deg=15, shape_mm=2.5)
        yield Trial("positive" if positive else "negative", pet, "florbetaben", float(suvr))


class Sources:
    """Four heads in MNI space at any amyloid load, with their SUVR under the standard masks."""

    NAMES = ("FBB average", "FBP average", "fbp_291467", "phantom")

    def __init__(self, folder: Path) -> None:
        self.masks = [
            read_nifti(folder / "voi" / f"voi_{name}_2mm.nii.gz").on(MNI).array > 0.5
            for name in ("ctx", "WhlCbl")
        ]
        self.fdg = read_nifti(folder / "averages" / "fdg.nii.gz").on(MNI)
        native, *averages = known_trials(folder)
        case = Case("amyloid", {PET: native.pet}, tracer=native.tracer)
        real = np.nan_to_num(normalise(case, site_method(AmyloidSettings())).image)
        phantoms = [
            brain.in_mni(brain.SyntheticHead(n), np.random.default_rng(0)) for n in (0.9, 2.2)
        ]
        fbb_low, fbb_high, fbp_low, fbp_high, low, high = (
            head.array / head.array[self.masks[1]].mean()
            for head in (*(each.pet.on(MNI) for each in averages), *phantoms)
        )
        heads = (
            ("florbetaben", fbb_low, fbb_high - fbb_low),
            ("florbetapir", fbp_low, fbp_high - fbp_low),
            ("florbetapir", real, real * (1 - (fbp_low + 0.05) / (fbp_high + 0.05))),
            ("florbetaben", low, high - low),
        )
        self._heads = dict(zip(self.NAMES, heads, strict=True))

    def suvr(self, head: Volume) -> float:
        cortex, cerebellum = self.masks
        return float(head.array[cortex].mean() / head.array[cerebellum].mean())

    def trial(self, name: str, centiloid: float, ailments: Ailments) -> Trial:
        """In MNI space. The head has this load before its ailments, and the truth is after them."""
        tracer, head, plaques = self._heads[name]
        line, cortex = TRACERS[tracer].line, self.masks[0]
        lacking = (centiloid - line(head[cortex].mean())) / line.slope
        loaded = (head + lacking / plaques[cortex].mean() * plaques).clip(0)
        ailing = ailments.of(Volume(loaded.astype(np.float32), MNI))
        return Trial(name, ailing, tracer, self.suvr(ailing))


def ailing_trials(
    sources: Sources, seed: int, count: int, centiloids: tuple[int, int], faint: bool = False
) -> Iterator[Trial]:
    """A `faint` one has lost 10 to 20% of its cerebellum's uptake, and half of those are early."""
    for number in range(count):
        rng = np.random.default_rng([seed, number, centiloids[1], faint])
        # Each ailment is marked in half of the heads, and slight in the others.
        degrees = rng.uniform(0, 0.4, 4) + 0.6 * rng.integers(0, 2, 4)
        ventricles_mm, *others = degrees * (12, 0.3, 0.25, 10)
        pushing_mm = ventricles_mm * rng.uniform(0, 0.5)
        ailments = Ailments(rng.uniform(-0.1, 0.1), ventricles_mm - pushing_mm, *others)
        name = sources.NAMES[number % len(sources.NAMES)]
        trial = sources.trial(name, rng.uniform(*centiloids), ailments)
        head = unevenly(trial.pet, rng)
        trial = replace(trial, suvr=sources.suvr(head))
        if faint:
            head = with_perfusion(head, sources.fdg, rng.integers(2) * rng.uniform(0.1, 0.4))
            head = with_faint(head, rng.choice(FAINT_PARTS), rng.uniform(0.1, 0.2))
        head = with_pushing_ventricles(head, pushing_mm)
        yield replace(trial, pet=brain.scanned(head, rng, noise=rng.uniform(0.05, 0.2)))


def changed(pet: Volume, rng: np.random.Generator) -> Volume:
    """The same brain with more scalp and a neck, resized, turned, moved and scanned again."""
    body, centre, level = _with_scalp_and_neck(pet, rng)
    turn = Rotation.from_euler("xyz", rng.uniform(-20, 20, 3), degrees=True).as_matrix()
    motion = np.eye(4)
    motion[:3, :3] = turn * rng.uniform(0.85, 1.1)
    motion[:3, 3] = rng.uniform(-40, 40, 3) - motion[:3, :3] @ centre
    moved = Volume(body.array, Grid(body.grid.shape, motion @ body.grid.affine))

    slice_mm, pixel_mm = rng.uniform(1, 3, 2)
    matrix = 400 if rng.random() < 0.25 else int(320 / pixel_mm)
    spacing = np.array([slice_mm, pixel_mm, pixel_mm])
    shape = (int(rng.uniform(290, 380) / slice_mm), matrix, matrix)
    origin = (-matrix * pixel_mm / 2, -matrix * pixel_mm / 2, 140 - shape[0] * slice_mm)
    scan = moved.on(Grid.axial(shape, spacing, origin))
    active = scan.array > 0
    counts = scan.array[active]
    # Up to 30% in a 2 mm voxel, and as much more in a smaller one as its fewer counts give
    noise = rng.uniform(0, 0.3) * np.sqrt(0.008 / scan.grid.voxel_ml * level * counts)
    scan.array[active] = (counts + noise * rng.standard_normal(len(counts), np.float32)).clip(0)
    return scan


def _with_scalp_and_neck(pet: Volume, rng: np.random.Generator) -> tuple[Volume, np.ndarray, float]:
    smooth = smoothed(pet, 8).array
    level = float(np.median(smooth[smooth > 0.3 * smooth.max()]))
    head = ndimage.binary_fill_holes(smooth > 0.22 * level, axes=(1, 2))
    centre = pet.grid.to_patient(ndimage.center_of_mass(head))
    depth_mm = ndimage.distance_transform_edt(head, pet.grid.spacing_mm)
    scalp = smoothed(pet.with_array(head & (depth_mm < 7)), 6).array
    array = np.pad(pet.array + rng.uniform(0, 0.7) * level * scalp, ((70, 0), (0, 0), (40, 40)))

    grid = Grid.axial(array.shape, pet.grid.spacing_mm, pet.grid.to_patient([-70, 0, -40]))
    x, y, z = (axis - middle for axis, middle in zip(axes_lps(grid), centre, strict=True))
    floor_mm = pet.grid.affine[2, 3] - centre[2]
    neck = ramp(55 - np.hypot(x, y - 15), 8) * ramp(floor_mm - z, 6)
    shoulders = ramp(75 - np.hypot(x / 2.2, y - 15), 8) * ramp(floor_mm - 60 - z, 20)
    array = array + rng.uniform(0.3, 1.3) * level * np.maximum(neck, shoulders)
    return Volume(array.astype(np.float32), grid), centre, level


def outcome(trial: Trial) -> Outcome:
    settings = AmyloidSettings()
    try:
        found = extract(Case("amyloid", {PET: trial.pet}, tracer=trial.tracer), settings).features
    except Decline as reason:
        return Outcome(trial.name, reason=str(reason))
    line = TRACERS[trial.tracer].line
    true_status, status = (
        classify(line(suvr), settings.negative_below, settings.positive_above)
        for suvr in (trial.suvr, found["suvr"])
    )
    error = found["suvr"] - trial.suvr
    return Outcome(trial.name, 100 * error / trial.suvr, line.slope * error, true_status, status)


def summary(outcomes: Iterable[Outcome]) -> str:
    outcomes = list(outcomes)
    read = [each for each in outcomes if not each.reason]
    errors = np.abs([each.error_percent for each in read])
    centiloids = [each.error_centiloids for each in read]
    wrong = Counter(
        f"{each.true_status} as {each.status}" for each in read if each.status != each.true_status
    )
    lines = [
        f"{len(outcomes)} scans, {len(outcomes) - len(read)} declined; SUVR error: mean "
        f"{errors.mean():.2f}%, most {errors.max():.2f}%; bias {np.mean(centiloids):+.1f} "
        f"Centiloids; {wrong.total()} with another status {dict(wrong)}"
    ]
    for name in dict.fromkeys(each.name for each in read):
        signed = [each.error_percent for each in read if each.name == name]
        lines.append(
            f"  {name}: {np.mean(signed):+.2f}% ({min(signed):+.2f} to {max(signed):+.2f})"
        )
    reasons = Counter(re.split(r"\d", each.reason)[0] for each in outcomes if each.reason)
    lines += [f"  {count} declined: {reason}…" for reason, count in reasons.items()]
    return "\n".join(lines)
