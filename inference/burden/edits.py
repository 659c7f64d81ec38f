"""Applies a reader's contours to the automatic mask.

Each SEG or RTSTRUCT is read by itself, oldest first. It can replace the mask, as an edited copy of
our own SEG does; amend it, as a lone `Avid part` does; or hold regions to measure beside it. Any
other way of editing, such as a click, needs only to be turned into contours with these names.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from fnmatch import fnmatchcase
from itertools import groupby

from inference.burden.foci import (
    DOUBTFUL_FOCUS,
    DROPPED_FOCUS,
    MORE_FOCI,
    SMALL_FOCUS,
    SPECKS,
    MeasuredFocus,
)
from inference.burden.segmentation import LESION_EDGES
from inference.burden.settings import BurdenSettings
from inference.case import LESION_LABEL, Contour
from inference.dicom.roi import Meaning, Roi
from inference.findings import AlgorithmType, FocusState
from inference.imaging.volume import Volume
from inference.imaging.voxels import Voxels
from inference.text.words import fold, spaced

# An uncounted segment that overlaps one of our foci this well (Dice) was copied from our SEG.
LEAST_LIKENESS = 0.9

_OUR_LESION = re.compile(r"lesion \d+")
_NOT_COUNTED = re.compile(r"not[\W_]*counted[\W_]*(?P<reason>.*?)[\s\d]*", re.IGNORECASE)
_AVID_PART = re.compile(r"avid part\b")
_LEVEL = re.compile(r"(?P<percent>\d+([.,]\d+)?) ?%|suv\W*(?P<suv>\d+([.,]\d+)?)")
# Release 0.1.0 wrote these beside `Counted lesions`, which includes `Doubtful, counted`.
_FIRST_RELEASE_PART = "doubtful counted"
_FIRST_RELEASE_LABELS = ("set aside as physiological", "doubtful not counted", _FIRST_RELEASE_PART)
_OUR_REASONS = (SMALL_FOCUS, DOUBTFUL_FOCUS, MORE_FOCI, LESION_EDGES, SPECKS)
_NAMING = 'Name it "Lesion" to count it, or "Not counted" to drop it.'


class Intent(Enum):
    """What a reader wants done with a region."""

    COUNT = auto()
    COUNT_AVID_PART = auto()
    DROP = auto()
    MEASURE_BESIDE = auto()
    UNCLEAR = auto()
    NOTHING = auto()


@dataclass(frozen=True, eq=False)
class Drawing:
    """One contour on the PET's grid."""

    contour: Contour
    position: int  # In `Case.contours`
    voxels: Voxels

    @property
    def name(self) -> str:
        """The contour's name, as the reader wrote it."""
        return self.contour.name.strip()


@dataclass(frozen=True)
class Review:
    """The mask as the reader has left it."""

    counted: Voxels
    dropped: Mapping[str, Voxels] = field(default_factory=dict)  # By the reader's reason
    edits: tuple[Drawing, ...] = ()  # The contours that shaped it; none if it is the automatic one
    is_replaced: bool = False  # The reader has decided on every lesion, and so on every doubt.
    algorithm_type: AlgorithmType = AlgorithmType.AUTOMATIC
    others: tuple[Drawing, ...] = ()  # These are measured beside TMTV.
    problems: tuple[tuple[Drawing, str], ...] = ()  # What was not understood, with a sentence

    @property
    def positions(self) -> tuple[int, ...]:
        """The positions in `Case.contours` of all the contours that the report rests on."""
        used = (*self.edits, *self.others, *(drawing for drawing, _ in self.problems))
        return tuple(sorted({drawing.position for drawing in used}))


def review(
    contours: Sequence[Contour],
    pet: Volume,
    automatic_foci: Sequence[MeasuredFocus],
    settings: BurdenSettings,
) -> Review:
    """Return the mask after all the contours. Of objects that replace it, the newest stands."""
    editor = _Editor(pet, automatic_foci, settings)
    result = Review(editor.automatic)
    for _, numbered in groupby(enumerate(contours), key=lambda pair: pair[1].source):
        drawings = [Drawing(one, n, Voxels.of_mask(one.mask, pet.grid)) for n, one in numbered]
        result = editor.apply(drawings, result)
    if (
        settings.has_automatic_mask
        and not result.dropped
        and result.counted.equals(editor.automatic)
    ):
        return Review(editor.automatic, others=result.others, problems=result.problems)
    return result


class _Editor:
    """Interprets contour objects in the light of the foci that we found ourselves."""

    def __init__(
        self, pet: Volume, foci: Sequence[MeasuredFocus], settings: BurdenSettings
    ) -> None:
        self.pet, self.foci, self.settings = pet, foci, settings
        self.automatic = self._union(
            [f.region.voxels for f in foci if f.state is FocusState.COUNTED]
        )
        self.droppable = self._union(
            [focus.region.voxels for focus in foci if focus.state is not FocusState.SET_ASIDE]
        )

    def apply(self, drawings: Sequence[Drawing], before: Review) -> Review:
        """Return the review after one object, whose contours are `drawings`."""
        is_copy = self._is_copy_of_ours(drawings, before)
        # A contour that misses the PET must not pass for an empty one, which erases the mask.
        missed = [one for one in drawings if not len(one.voxels) and one.contour.mask.array.any()]
        problems = [(one, "It holds no voxel of the PET, and is not used.") for one in missed]
        wanted: dict[Intent, list[Drawing]] = {intent: [] for intent in Intent}
        for drawing in drawings:
            if drawing not in missed:
                wanted[self._intent(drawing, is_copy)].append(drawing)

        avid_parts = [self._avid_part(drawing) for drawing in wanted[Intent.COUNT_AVID_PART]]
        added = self._union([one.voxels for one in (*wanted[Intent.COUNT], *avid_parts)])
        removed = self._union([drawing.voxels for drawing in wanted[Intent.DROP]])
        # Where a counted and a dropped segment overlap, the reader's is the one that departs
        # from the automatic mask.
        removed -= added - self.automatic
        replaces = is_copy or bool(wanted[Intent.COUNT])
        kept = before.counted
        if replaces:
            kept &= self._union([drawing.voxels for drawing in wanted[Intent.UNCLEAR]])
            before = Review(kept, others=before.others, is_replaced=True)
        problems += self._problems(wanted, avid_parts, added, kept if not replaces else None)

        edits = [*wanted[Intent.COUNT], *avid_parts, *wanted[Intent.DROP]]
        algorithm_type = before.algorithm_type
        if replaces or (edits and not before.edits):
            is_guided = is_copy or not replaces
            algorithm_type = AlgorithmType.SEMIAUTOMATIC if is_guided else AlgorithmType.MANUAL
        return replace(
            before,
            counted=(kept | added) - removed,
            dropped=self._with_reasons(before.dropped, wanted[Intent.DROP]),
            edits=(*before.edits, *(drawings if is_copy else edits)),
            algorithm_type=algorithm_type,
            others=_without_repeats([*before.others, *wanted[Intent.MEASURE_BESIDE]]),
            problems=(*before.problems, *problems),
        )

    def _is_copy_of_ours(self, drawings: Sequence[Drawing], before: Review) -> bool:
        """Return whether an object began as one of our SEGs, and so shows the whole mask.

        Viewers rewrite the header, and others also name a segment "Lesion 1", so it takes more.
        """
        names = {spaced(drawing.name) for drawing in drawings}
        lesions = [one.voxels for one in drawings if _OUR_LESION.fullmatch(spaced(one.name))]
        uncounted = [one.voxels for one in drawings if _NOT_COUNTED.fullmatch(one.name)]
        if names.intersection(_FIRST_RELEASE_LABELS) or (lesions and uncounted):
            return True
        if self.foci and names.issuperset(spaced(focus.label) for focus in self.foci):
            return True
        if lesions:
            reported = [*self.automatic.components(), *before.counted.components()]
            return any(one.equals(other) for one in lesions for other in reported)
        ours = [focus.region.voxels for focus in self.foci if focus.state is not FocusState.COUNTED]
        return any(_is_alike(one, other) for one in uncounted for other in ours)

    def _intent(self, drawing: Drawing, is_copy: bool) -> Intent:
        """Return what a contour asks for, by its name and by the object that it is in."""
        contour, name = drawing.contour, Roi(0, drawing.name)
        if spaced(drawing.name) in _FIRST_RELEASE_LABELS:
            return Intent.NOTHING
        if _NOT_COUNTED.fullmatch(drawing.name):
            return Intent.DROP
        if _AVID_PART.match(spaced(drawing.name)):
            return Intent.COUNT_AVID_PART
        if _bears_a_label(drawing.name, (LESION_LABEL, *self.settings.lesion_labels)):
            return Intent.COUNT
        if is_copy:
            return Intent.UNCLEAR if name.is_named_as_no_lesion else Intent.COUNT
        if not contour.is_lesion:
            return Intent.UNCLEAR if name.meaning() is Meaning.UNNAMED else Intent.NOTHING
        if not len(drawing.voxels):
            return Intent.UNCLEAR
        if contour.requested or not self.settings.has_automatic_mask:
            return Intent.COUNT
        return Intent.MEASURE_BESIDE

    def _avid_part(self, drawing: Drawing) -> Drawing:
        """Return a rough region cut down to its voxels above the threshold, or its name's level."""
        suv, level = self.pet.array[drawing.voxels.index], self.settings.suv_threshold
        if stated := _LEVEL.search(fold(drawing.name)):
            number = float((stated["percent"] or stated["suv"]).replace(",", "."))
            level = number / 100 * suv.max(initial=0) if stated["percent"] else number
        return replace(drawing, voxels=drawing.voxels[suv >= level])

    def _problems(
        self,
        wanted: Mapping[Intent, Sequence[Drawing]],
        avid_parts: Sequence[Drawing],
        added: Voxels,
        amended: Voxels | None,
    ) -> Iterator[tuple[Drawing, str]]:
        """Yield each contour that does not do what the reader may have meant, with the cure.

        `amended` is the mask that the object amends, or None if the object replaces the mask.
        """
        for drawing in wanted[Intent.UNCLEAR]:
            if len(drawing.voxels):
                yield drawing, f"Its name does not say what to do, so it changes nothing. {_NAMING}"
            elif drawing.contour.is_lesion:
                yield drawing, "Nothing is drawn in it, so it is not used."
        for drawing in avid_parts:
            if not len(drawing.voxels):
                cure = 'Name it "Avid part 41%" for a share of its own maximum.'
                yield drawing, f"None of it reaches the threshold, so nothing is counted. {cure}"
        for drawing in wanted[Intent.MEASURE_BESIDE]:
            if _OUR_LESION.fullmatch(spaced(drawing.name)):
                cure = f'To replace the mask, name it "{LESION_LABEL}".'
                yield drawing, f"It is not known to be from our SEG, so TMTV is unchanged. {cure}"
        for drawing in wanted[Intent.DROP]:
            if amended is not None and not len(drawing.voxels & (amended | self.droppable)):
                yield drawing, "It covers no focus that could be dropped, so it changes nothing."
        for drawing in wanted[Intent.NOTHING]:
            is_part = spaced(drawing.name) == _FIRST_RELEASE_PART
            if is_part and len(drawing.voxels - added - self.automatic):
                yield drawing, f'What was added to it is not counted. Add it to "{LESION_LABEL}".'

    def _with_reasons(
        self, dropped: Mapping[str, Voxels], drawings: Sequence[Drawing]
    ) -> dict[str, Voxels]:
        """Return `dropped` with the foci that these contours drop, by the reason in each name."""
        result = dict(dropped)
        for drawing in drawings:
            named = _NOT_COUNTED.fullmatch(drawing.name)
            reason = named["reason"] if named else ""
            if reason not in _OUR_REASONS and len(voxels := drawing.voxels & self.droppable):
                reason = reason or DROPPED_FOCUS
                result[reason] = voxels | result.get(reason, voxels)
        return result

    def _union(self, parts: Sequence[Voxels]) -> Voxels:
        return Voxels.union(parts, self.pet.grid)


def _bears_a_label(name: str, labels: Sequence[str]) -> bool:
    """Return whether a name is one of the labels, in any case. `*` in a label is any text."""
    return any(fnmatchcase(fold(name), fold(label).strip().replace("[", "[[]")) for label in labels)


def _is_alike(one: Voxels, other: Voxels) -> bool:
    """Return whether two regions are nearly the same."""
    least_shared = LEAST_LIKENESS * (len(one) + len(other)) / 2
    return min(len(one), len(other)) >= least_shared and len(one & other) >= least_shared


def _without_repeats(drawings: Sequence[Drawing]) -> tuple[Drawing, ...]:
    """Return the drawings without those that have the same voxels as an earlier one."""
    firsts: dict[bytes, Drawing] = {}
    for drawing in drawings:
        firsts.setdefault(drawing.voxels.flat.tobytes(), drawing)
    return tuple(firsts.values())
