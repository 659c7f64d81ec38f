"""The reader's loop: which contours replace the automatic mask, and which stand beside it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import groupby
from operator import or_

from inference.case import LESION_LABEL, Contour
from inference.imaging.voxels import Voxels


@dataclass(frozen=True)
class DrawnMask:
    name: str
    voxels: Voxels
    places: tuple[int, ...]  # In `Case.contours`


@dataclass(frozen=True)
class Review:
    replacement: DrawnMask | None
    others: tuple[DrawnMask, ...]
    missed: tuple[DrawnMask, ...]  # They hold the centre of no voxel of the PET.

    @property
    def places(self) -> tuple[int, ...]:
        drawings = filter(None, (self.replacement, *self.others, *self.missed))
        return tuple(sorted(place for drawing in drawings for place in drawing.places))


def review(contours: Sequence[Contour], automatic: Voxels, labels: Sequence[str]) -> Review:
    """Our SEG comes back under any UID, so a mask that we have already reported is no edit."""
    reported, replacement = [automatic], None
    others: list[DrawnMask] = []
    missed = []
    for _, numbered in groupby(enumerate(contours), key=lambda pair: pair[1].source):
        replacing = []
        for place, contour in numbered:
            if not contour.is_lesion:
                continue
            drawing = DrawnMask(
                contour.name, Voxels.of_mask(contour.mask, automatic.grid), (place,)
            )
            if not len(drawing.voxels) and contour.mask.array.any():
                missed.append(drawing)
            elif contour.requested or _bears(contour.name, (LESION_LABEL, *labels)):
                replacing.append(drawing)
            elif not any(drawing.voxels.equals(other.voxels) for other in others):
                others.append(drawing)
        if replacing:
            joined = _joined(replacing)
            if not any(joined.voxels.equals(mask) for mask in reported):
                replacement = joined
                reported.append(joined.voxels)
    return Review(replacement, tuple(others), tuple(missed))


def _bears(name: str, labels: Sequence[str]) -> bool:
    """In any case. In a label, `*` stands for any text."""
    patterns = (re.escape(label.strip()).replace(r"\*", ".*") for label in labels)
    return any(re.fullmatch(pattern, name.strip(), re.IGNORECASE) for pattern in patterns)


def _joined(drawings: Sequence[DrawnMask]) -> DrawnMask:
    return DrawnMask(
        ", ".join(dict.fromkeys(drawing.name for drawing in drawings)),
        reduce(or_, (drawing.voxels for drawing in drawings)),
        tuple(place for drawing in drawings for place in drawing.places),
    )
