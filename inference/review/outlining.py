"""Applies a reader's strokes and boxes to the lesions of one MR series."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from inference.case import ConsoleLesion
from inference.dicom.annotations import MOST_MARKS, AnnotationGraphic, read_marks
from inference.dicom.elements import Buffer
from inference.dicom.header import header_of
from inference.dicom.instance import open_instance
from inference.errors import Decline, InputError
from inference.imaging.contours.interpolation import fill_outlines, interpolate_slices
from inference.imaging.contours.masks import PlacedRoi, read_outlines, read_rois
from inference.imaging.contours.outlines import lone_marks
from inference.imaging.contours.proposal import propose_lesion
from inference.imaging.contours.target import Target
from inference.imaging.packed import PackedMask
from inference.imaging.reader import Image
from inference.imaging.volume import Volume
from inference.imaging.voxels import Voxels
from inference.radiomics.lesions import MAX_LESIONS
from inference.review.regions import voxel_at
from inference.review.steps import Confirm, Erase, OutlineStep, Propose, Replay, Stroke

MOST_PROPOSALS = 8  # From rulers and lone outlines
# A mark fits its lesion tightly, and the proposal expects a dragged box, which is this much wider.
_BOX_PER_MARK = 1.125


@dataclass(frozen=True, eq=False)
class EditedLesion:
    """The slices on which a lesion is drawn, and who last changed them."""

    drawn: Voxels
    author: str

    @cached_property
    def voxels(self) -> Voxels:
        """The lesion, with the slices between the drawn ones filled in."""
        return Voxels.of_mask(interpolate_slices(self.drawn.mask()), self.drawn.grid)


@dataclass(frozen=True)
class Suggestion:
    """An outline that a reader can take for a start."""

    label: str
    voxels: Voxels
    is_proposal: bool  # It is grown from a ruler or a lone outline, and is not measured as yet.


Lesions = Mapping[str, EditedLesion]
"""The lesions of a series, by name."""


class LesionEditor:
    """One reader's outlines on one series, on top of the lesions that are saved for it."""

    def __init__(
        self,
        image: Image,
        saved: Sequence[ConsoleLesion],
        suggestions: Sequence[Suggestion],
        author: str,
    ) -> None:
        self._image, self._suggestions, self._author = image, suggestions, author
        grid = image.volume.grid
        first = {one.name: EditedLesion(one.drawn.on(grid), one.author) for one in saved}
        self._replay: Replay[Lesions, OutlineStep] = Replay(
            {name: one for name, one in first.items() if len(one.drawn)}, self._apply
        )

    def lesions_after(self, steps: Sequence[OutlineStep]) -> tuple[Lesions, dict[int, str]]:
        """Return the lesions after some steps, and why any of the steps was refused."""
        return self._replay.after(steps)

    def stored_after(self, steps: Sequence[OutlineStep]) -> tuple[ConsoleLesion, ...]:
        """Return the lesions to store for some steps. Raises `InputError` if one is refused."""
        lesions, refused = self._replay.after(steps)
        if refused:
            raise InputError(next(iter(refused.values())))
        uid = self._image.series.uid
        return tuple(
            ConsoleLesion(
                name, uid, PackedMask.of(one.voxels), PackedMask.of(one.drawn), one.author
            )
            for name, one in lesions.items()
        )

    def _apply(self, lesions: Lesions, step: OutlineStep) -> Lesions:
        """Return the lesions after one more step. Raises `InputError` to refuse it."""
        grid = self._image.volume.grid
        lesion = lesions.get(step.lesion) or EditedLesion(Voxels.union((), grid), self._author)
        match step:
            case Stroke():
                drawn = _with_stroke(lesion, step)
            case Propose():
                drawn = _proposal(self._image.volume, grid.to_index(step.corners))
            case Confirm():
                held = (s.voxels for s in self._suggestions if s.voxels & voxel_at(grid, step.at))
                drawn = next(held, lesion.drawn)
            case Erase(at=at) if at:
                drawn = lesion.drawn[lesion.drawn.index[0] != voxel_at(grid, at).index[0]]
            case Erase():
                drawn = Voxels.union((), grid)
        if drawn.equals(lesion.drawn):
            raise InputError("That changes nothing.")
        after = {**lesions, step.lesion: EditedLesion(drawn, self._author)}
        if len(after) > MAX_LESIONS:
            raise InputError(f"No more than {MAX_LESIONS} lesions can be measured.")
        return {name: one for name, one in after.items() if len(one.drawn)}


def _with_stroke(lesion: EditedLesion, step: Stroke) -> Voxels:
    """Return a lesion's drawn voxels after a stroke. An interpolated slice becomes a drawn one."""
    grid = lesion.drawn.grid
    index = grid.to_index(step.points)
    number = round(float(np.median(index[:, 0])))
    if not 0 <= number < grid.shape[0]:
        raise InputError("That outline lies outside the series.")
    outline = index[:, 1:].clip(-1, grid.shape[1:])
    inside = Voxels.of_mask(fill_outlines({number: [outline]}, grid).whole(), grid)
    if not len(inside):
        raise InputError("That outline holds no pixel.")
    there = lesion.voxels[lesion.voxels.index[0] == number]
    plane = {"draw": inside, "add": there | inside, "cut": there - inside}[step.kind]
    return lesion.drawn[lesion.drawn.index[0] != number] | plane


def _proposal(image: Volume, corners: np.ndarray) -> Voxels:
    """Return the likeliest lesion between two corners, which are given as fractional indices."""
    first, last = np.rint(np.sort(corners, axis=0))
    low, high = np.clip([first, last + 1], 0, image.grid.shape)
    if (low >= high).any():
        raise InputError("That box lies outside the series.")
    box = tuple(map(slice, low.astype(int).tolist(), high.astype(int).tolist()))
    return Voxels.of_mask(propose_lesion(image, box), image.grid)


def suggestions_from(
    objects: Sequence[Buffer], image: Image, lesion_names: Sequence[str]
) -> Iterator[Suggestion]:
    """Yield the lesions that contour objects have on a series, then proposals for lone marks."""
    grid = image.volume.grid
    target = Target(image.series.headers, grid)
    marks: list[AnnotationGraphic] = []
    placed: list[PlacedRoi] = []
    for data in objects:
        instance = open_instance(data)
        facts = header_of(instance).contour
        try:
            if facts and facts.is_annotation:
                marks += islice(read_marks(instance.elements), MOST_MARKS - len(marks))
            elif facts:
                placed += read_rois(data, [target], facts.lesions(lesion_names))
        except Decline:  # The report says what is wrong with it.
            continue
    try:
        placed += read_outlines(marks, [target])
        lone = lone_marks(marks, target)[:MOST_PROPOSALS]
    except Decline:
        lone = []
    for one in placed[-MAX_LESIONS:]:
        if one.mask:
            yield Suggestion(one.roi.label, Voxels.of_mask(one.mask, grid), is_proposal=False)
    for points_lps in lone:
        index = grid.to_index(points_lps)
        sides_mm = (np.ptp(index, axis=0) * grid.spacing_mm)[1:]
        is_ruler = len(index) == 2
        sides_mm = np.full(2, np.linalg.norm(sides_mm)) if is_ruler else sides_mm
        # One slice does not show how deep the lesion is, so it is taken to be as deep as wide.
        half = np.r_[sides_mm.mean(), sides_mm] * _BOX_PER_MARK / grid.spacing_mm / 2
        centre = (index.min(axis=0) + index.max(axis=0)) / 2
        if grid.contains(grid.to_patient(centre)) and (
            voxels := _proposal(image.volume, np.array([centre - half, centre + half]))
        ):
            label = "Proposal from a " + ("ruler" if is_ruler else "lone outline")
            yield Suggestion(label, voxels, is_proposal=True)
