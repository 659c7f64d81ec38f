"""Real patients' organ maps and tumours, split by patient.

A point is (up, back, left) in millimetres from the map's first voxel.
"""

from __future__ import annotations

import csv
from dataclasses import dataclass, replace
from enum import Enum, IntEnum
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import ndimage

from inference.imaging.nifti import read_nifti
from inference.imaging.volume import bounding_box

VOXEL_MM = 4.0
RIGHT, LEFT = SIDES = (-1, 1)


class Split(Enum):
    """The patients whose number ends in one of these digits."""

    FITTING = (1, 2, 3, 4, 6, 7, 8)
    VALIDATION = (9,)
    TEST = (0, 5)

    def holds(self, patient: int) -> bool:
        return patient % 10 in self.value


class MapLabel(IntEnum):
    """The labels of the organ maps."""

    SPLEEN = 1
    KIDNEYS = 2
    LIVER = 3
    BLADDER = 4
    LUNGS = 5
    BRAIN = 6
    HEART = 7
    STOMACH = 8
    PROSTATE = 9
    SALIVARY_GLANDS = 10


@dataclass(frozen=True)
class Extent:
    """Where some voxels lie."""

    points: np.ndarray

    @cached_property
    def low(self) -> np.ndarray:
        return self.points.min(axis=0)

    @cached_property
    def high(self) -> np.ndarray:
        return self.points.max(axis=0)

    @cached_property
    def centre(self) -> np.ndarray:
        return self.points.mean(axis=0)

    @property
    def volume_ml(self) -> float:
        return len(self.points) * VOXEL_MM**3 / 1000

    def near(self, height: float, reach_mm: float = 12) -> Extent:
        """Return the part at this height, or at the nearest height that has any."""
        distance = np.abs(self.points[:, 0] - height)
        return Extent(self.points[distance <= distance.min() + reach_mm])


@dataclass(frozen=True)
class MappedBody:
    """An organ map on voxels of `VOXEL_MM`, and the landmarks that follow from it."""

    labels: np.ndarray

    @cached_property
    def extents(self) -> dict[MapLabel, Extent]:
        index = np.argwhere(self.labels)
        values = self.labels[tuple(index.T)]
        return {label: Extent(index[values == label] * VOXEL_MM) for label in MapLabel}

    def __getitem__(self, label: MapLabel) -> Extent:
        return self.extents[label]

    @property
    def is_paintable(self) -> bool:
        """Whether the map has the organs from which the rest of the body is laid out."""
        needed = set(MapLabel) - {MapLabel.SPLEEN, MapLabel.STOMACH, MapLabel.PROSTATE}
        return all(self[label].volume_ml > 4 for label in needed)

    @property
    def has_whole_brain(self) -> bool:
        """Whether the brain ends in a rounded top, and not where the scan was cut off."""
        brain = self[MapLabel.BRAIN]
        return brain.volume_ml > 800 and brain.near(brain.high[0], 8).volume_ml < 60

    @property
    def brain_base(self) -> float:
        return float(np.percentile(self[MapLabel.BRAIN].points[:, 0], 0.5))

    @property
    def lung_apex(self) -> float:
        return self[MapLabel.LUNGS].high[0]

    @property
    def dome(self) -> float:
        return self[MapLabel.LIVER].high[0]

    @property
    def pelvic_floor(self) -> float:
        return self[MapLabel.BLADDER].low[0]

    @cached_property
    def spine(self) -> np.ndarray:
        """Points in the middle of the vertebral bodies, from the sacrum up to the skull."""
        lungs, kidneys = self[MapLabel.LUNGS], self[MapLabel.KIDNEYS]
        bladder, skull = self[MapLabel.BLADDER].centre, self[MapLabel.BRAIN].near(0, 16).centre
        middle = (lungs.low[2] + lungs.high[2]) / 2
        chest = np.linspace(self.dome, self.lung_apex, 4)
        points = [
            (self.pelvic_floor + 50, bladder[1] + 90, bladder[2]),
            (self.pelvic_floor + 125, (bladder[1] + kidneys.centre[1]) / 2, bladder[2]),
            (kidneys.centre[0], kidneys.centre[1] - 8, (middle + bladder[2]) / 2),
            *(
                (up, lungs.near(up).high[1] - inset, middle)
                for up, inset in zip(chest, (48, 42, 36, 22), strict=True)
            ),
            (self.brain_base, skull[1] - 22, skull[2]),
        ]
        return np.array(sorted(points))

    def by_spine(self, up: float, back_mm: float = 0, left_mm: float = 0) -> np.ndarray:
        """Return the point so far behind and left of the vertebral body at a height."""
        heights, backs, lefts = self.spine.T
        back, left = np.interp(up, heights, backs), np.interp(up, heights, lefts)
        return np.array((up, back + back_mm, left + left_mm))

    def on_side(self, label: MapLabel, side: int) -> Extent:
        """Return one of a pair of organs, which has no points if the patient lacks it."""
        both = self[label]
        return Extent(
            both.points[(both.points[:, 2] - self.by_spine(both.centre[0])[2]) * side > 0]
        )

    def with_larger_head(self, factor: float) -> MappedBody:
        """Return this anatomy with its brain enlarged, as a child's is beside its trunk."""
        brain = self.labels == MapLabel.BRAIN
        margin = int(140 * (factor - 1) / VOXEL_MM) if self.has_whole_brain else 0
        labels = np.pad(np.where(brain, 0, self.labels), ((0, margin), (0, 0), (0, 0)))
        first = int(self[MapLabel.BRAIN].low[0] / VOXEL_MM)
        anchor = self[MapLabel.BRAIN].centre / VOXEL_MM * (0, 1, 1)
        grown = ndimage.affine_transform(
            brain[first:],
            np.full(3, 1 / factor),
            anchor * (1 - 1 / factor),
            labels[first:].shape,
            order=0,
        )
        labels[first:][grown] = MapLabel.BRAIN
        return replace(self, labels=labels)


def organ_map_files(testdata: Path, split: Split) -> list[Path]:
    """Return the organ maps of a split's patients."""
    with (testdata / "organ-maps" / "studies.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if split.holds(int(row["patient"]))]
    return [testdata / "organ-maps" / "fdg" / row["file"] for row in rows]


def read_organ_map(path: Path) -> MappedBody:
    """Read an organ map, without the stray specks that its labelling model left."""
    volume = read_nifti(path).reoriented()
    steps = VOXEL_MM / volume.grid.spacing_mm
    axes = [np.arange(0, n - 0.5, s).round() for n, s in zip(volume.grid.shape, steps, strict=True)]
    labels = volume.array.astype(np.uint8)[np.ix_(*(axis.astype(int) for axis in axes))]
    labels = np.pad(labels, ((0, 0), (8, 8), (8, 8)))
    for label, box in enumerate(ndimage.find_objects(labels), start=1):
        if box is not None:
            pieces, _ = ndimage.label(labels[box] == label)
            sizes = np.bincount(pieces.ravel())
            labels[box][(pieces > 0) & (sizes < 0.1 * sizes[1:].max())[pieces]] = 0
    return MappedBody(labels)


@dataclass(frozen=True)
class RealTumour:
    """A real tumour's uptake as a share of its near-highest value, and 0 outside it."""

    uptake: np.ndarray
    spacing_mm: np.ndarray


def read_tumours(testdata: Path, split: Split) -> list[RealTumour]:
    """Read the sarcomas of a split's patients."""
    tumours = []
    for path in sorted((testdata / "sarcoma-lesions").glob("STS_*_PET.nii")):
        if split.holds(int(path.name.split("_")[1])):
            pet = read_nifti(path).reoriented()
            inside = read_nifti(path.with_stem(path.stem + "_mask")).reoriented().array > 0
            uptake = pet.array * inside / np.percentile(pet.array[inside], 95)
            tumours.append(RealTumour(uptake[bounding_box(inside, 1)], pet.grid.spacing_mm))
    return tumours
