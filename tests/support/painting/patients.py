"""Whole painted scans, and the numbered series of them on which the mask is fitted and tested."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from inference.physiology.labels import UptakeSource
from tests.support.painting import frame as frames
from tests.support.painting import mimics, organs
from tests.support.painting.anatomy import (
    MapLabel,
    MappedBody,
    RealTumour,
    Split,
    organ_map_files,
    read_organ_map,
    read_tumours,
)
from tests.support.painting.canvas import BodyCanvas, log_uniform
from tests.support.painting.lesions import (
    PaintedLesion,
    draw_hard_lesions,
    draw_lesions,
    paint_lesion,
)
from tests.support.painting.scanner import PaintedScan, Scanner, acquire
from tests.support.painting.urinary import paint_urinary_tract


@dataclass(frozen=True)
class Build:
    """A patient's size beside the adult whose map is used."""

    scale: np.ndarray  # Along each axis
    fat_mm: float
    head: float = 1.0  # The brain's size beside the trunk's, as a share of an adult's
    suv_gain: float = 1.0  # SUV by weight is higher in the obese, and lower in children.

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Build:
        kind = rng.choice(("small", "usual", "obese"), p=(0.17, 0.63, 0.2))
        if kind == "small":
            return cls.small(rng)
        if kind == "obese":
            scale = rng.uniform((0.92, 1, 1), (1.15, 1.28, 1.22))
            return cls(scale, rng.uniform(30, 75), suv_gain=rng.uniform(1, 1.5))
        scale = rng.uniform(0.9, 1.1) * rng.uniform(0.95, 1.05, 3)
        return cls(scale, log_uniform(rng, 5, 32), suv_gain=rng.uniform(0.75, 1.2))

    @classmethod
    def small(cls, rng: np.random.Generator) -> Build:
        """Return a build between a young child's and a very slight adult's."""
        size = rng.uniform(0.56, 0.86)
        head = size ** -rng.uniform(0, 0.7)
        return cls(
            size * rng.uniform(0.95, 1.05, 3),
            log_uniform(rng, 5, 20),
            head,
            rng.uniform(0.55, 1.05),
        )


def draw_reach(anatomy: MappedBody, rng: np.random.Generator) -> tuple[float, float]:
    """Return the heights at which a scan starts and ends: mostly thighs and head, at times less."""
    floor, base = anatomy.pelvic_floor, anatomy.brain_base
    bottom = rng.choice(
        (
            floor - rng.uniform(50, 260),
            floor - rng.uniform(400, 880),
            rng.uniform(floor - 20, anatomy.dome - 30),
        ),
        p=(0.8, 0.05, 0.15),
    )
    top = rng.choice(
        (
            base + rng.uniform(130, 330),
            base + rng.uniform(0, 90),
            rng.uniform(anatomy.dome + 20, base),
        ),
        p=(0.5, 0.38, 0.12),
    )
    if not anatomy.has_whole_brain:
        top = min(top, anatomy[MapLabel.BRAIN].high[0] - rng.uniform(4, 16))
    return min(bottom, top - 250), top


def draw_part_of_the_body(anatomy: MappedBody, rng: np.random.Generator) -> tuple[float, float]:
    """Return the heights of a scan of the legs, or of the pelvis, alone."""
    top = anatomy.pelvic_floor + rng.uniform(-150, 220)
    return top - rng.uniform(200, 650), top


def paint_phantom(scanner: Scanner, rng: np.random.Generator) -> PaintedScan:
    """Return a scan of a tank with hot spheres in it, which has no organs to be found."""
    size = rng.uniform((120, 120, 120), (400, 260, 340))
    canvas = BodyCanvas(MappedBody(np.zeros((1, 1, 1), np.uint8)), (0, -20, -20), size + 20)
    is_round = rng.random() < 0.6
    tank = canvas.ellipsoid(size / 2, size * (3, 0.5, 0.5) if is_round else size * 3)
    canvas.fill(tank, log_uniform(rng, 0.4, 3))
    for _ in range(rng.integers(1, 7)):
        sphere = canvas.ellipsoid(rng.uniform(0.2, 0.8, 3) * size, log_uniform(rng, 5, 40))
        canvas.fill(sphere, log_uniform(rng, 4, 40), UptakeSource.LESION)
    return acquire(canvas, np.ones(3), scanner, rng)


def paint_scan(
    anatomy: MappedBody,
    lesions: Sequence[PaintedLesion],
    build: Build,
    scanner: Scanner,
    rng: np.random.Generator,
    reach: tuple[float, float] | None = None,
) -> PaintedScan:
    """Return a scan of this anatomy with these lesions. All else is drawn at random."""
    if build.head != 1:
        anatomy = anatomy.with_larger_head(build.head)
    frame, levels = frames.draw_frame(anatomy, build.fat_mm, rng), frames.TissueLevels.draw(rng)
    canvas = frames.canvas_for(anatomy, frame, *(reach or draw_reach(anatomy, rng)))
    frames.paint_frame(canvas, frame, levels, rng)
    organs.paint_lungs(canvas, levels, rng)
    frames.paint_skeleton(canvas, frame, levels, rng)
    mimics.paint_gut(canvas, frame, rng)
    frames.paint_vessels(canvas, frame, levels, rng)
    mimics.paint_stomach(canvas, rng)
    organs.paint_liver_and_spleen(canvas, levels, rng)
    mimics.paint_other_uptake(canvas, frame, rng)
    mimics.paint_throat(canvas, rng)
    if rng.random() < 0.07:
        mimics.paint_brown_fat(canvas, rng)
    organs.paint_brain(canvas, rng)
    organs.paint_heart(canvas, levels, rng)
    paint_urinary_tract(canvas, frame, rng)
    if rng.random() < 0.45:
        mimics.paint_injection_site(canvas, frame, rng)
    canvas.suv *= build.suv_gain
    for lesion in lesions:
        paint_lesion(canvas, frame, lesion)
    return acquire(canvas, build.scale, scanner, rng)


@dataclass(frozen=True)
class PaintedPatients:
    """An endless series of scans of one split's patients. A seed and a number fix each scan."""

    testdata: Path
    split: Split
    seed: int

    @cached_property
    def files(self) -> list[Path]:
        return organ_map_files(self.testdata, self.split)

    @cached_property
    def tumours(self) -> list[RealTumour]:
        return read_tumours(self.testdata, self.split)

    def scan(
        self, number: int, *, small: bool = False, voxel_mm: float | None = None
    ) -> PaintedScan:
        """Return a scan, on request of a small body, or on cubic voxels of a given size."""
        rng = np.random.default_rng((self.seed, number))
        while not (
            anatomy := read_organ_map(self.files[rng.integers(len(self.files))])
        ).is_paintable:
            pass
        build, scanner = Build.small(rng) if small else Build.draw(rng), Scanner.draw(rng)
        if voxel_mm is not None:  # Averaging into large voxels takes away some of the noise.
            noise = scanner.noise * min(1, scanner.fwhm_mm / 9)
            scanner = replace(scanner, spacing_mm=np.full(3, voxel_mm), noise=noise)
        # Fitting also needs phantoms, parts of the body, and more of the hard cases.
        odd = rng.random() if self.split is Split.FITTING else 1
        if odd < 0.015:
            return paint_phantom(scanner, rng)
        reach = draw_part_of_the_body(anatomy, rng) if odd < 0.05 else None
        lesions = draw_lesions(rng, self.tumours) + (
            draw_hard_lesions(rng) if 0.4 < odd < 1 else []
        )
        return paint_scan(anatomy, lesions, build, scanner, rng, reach)
