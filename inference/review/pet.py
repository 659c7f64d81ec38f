"""Applies a reader's steps to a PET, and measures the result with the code that the job runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

from inference.burden.analysis import BurdenAnalysis, corrected
from inference.burden.foci import MeasuredFocus
from inference.case import PET, Case, MaskEdit, MovedReference, Point, ReaderWork
from inference.errors import InputError
from inference.findings import FocusState
from inference.imaging.packed import PackedMask
from inference.imaging.voxels import Voxels
from inference.review import regions
from inference.review.steps import Decide, Grow, MoveReference, PetStep, Replay, Split

_NO_FOCUS = "There is no focus at that place. To count fainter uptake, add it at a lower level."


@dataclass(frozen=True, eq=False)
class _Unsaved:
    """What a reader's unsaved steps come to."""

    counted: Voxels
    dropped: Voxels
    references: Mapping[str, Point] = field(default_factory=dict)

    def with_verdicts(self, counted: Voxels, dropped: Voxels) -> _Unsaved:
        """Return this with further voxels counted, and further ones dropped."""
        return replace(
            self,
            counted=(self.counted - dropped) | counted,
            dropped=(self.dropped | dropped) - counted,
        )


class PetEditor:
    """One reader's corrections of one PET, on top of the work that the case already has."""

    def __init__(self, case: Case, automatic: BurdenAnalysis, author: str) -> None:
        self._case, self._automatic, self._author = case, automatic, author
        self._nothing = Voxels.union((), automatic.pet.grid)
        first = _Unsaved(self._nothing, self._nothing)
        self._replay: Replay[_Unsaved, PetStep] = Replay(first, self._apply)
        self._analysis = lru_cache(maxsize=2)(self._analyse)

    def analysis_after(self, steps: Sequence[PetStep]) -> tuple[BurdenAnalysis, dict[int, str]]:
        """Return the analysis after some steps, and why any of them was refused."""
        unsaved, refused = self._replay.after(steps)
        return self._analysis(unsaved), refused

    @cached_property
    def saved_foci(self) -> Sequence[MeasuredFocus]:
        """The foci before any unsaved step."""
        return self.analysis_after(())[0].foci

    def work_after(self, steps: Sequence[PetStep]) -> ReaderWork:
        """Return the work to store for some steps. Raises `InputError` if one is refused."""
        unsaved, refused = self._replay.after(steps)
        if refused:
            raise InputError(next(iter(refused.values())))
        return replace(self._work(unsaved), pet_digest=self._pet_digest)

    @cached_property
    def _pet_digest(self) -> str:
        return self._case.volumes[PET].digest()

    def _work(self, unsaved: _Unsaved) -> ReaderWork:
        """Return the case's work with what is unsaved added to it."""
        work, edits = self._case.work, self._case.work.edits
        if len(unsaved.counted) or len(unsaved.dropped):
            masks = PackedMask.of(unsaved.counted), PackedMask.of(unsaved.dropped)
            seen = tuple(dict.fromkeys(contour.source for contour in self._case.contours))
            edits = (*edits, MaskEdit(*masks, self._author, seen))
        moved = {name: MovedReference(at, self._author) for name, at in unsaved.references.items()}
        return replace(work, edits=edits, references={**work.references, **moved})

    def _analyse(self, unsaved: _Unsaved) -> BurdenAnalysis:
        return corrected(self._automatic, replace(self._case, work=self._work(unsaved)))

    def _apply(self, unsaved: _Unsaved, step: PetStep) -> _Unsaved:
        """Return what is unsaved after one more step. Raises `InputError` to refuse it."""
        analysis = self._analysis(unsaved)
        match step:
            case MoveReference():
                regions.voxel_at(analysis.pet.grid, step.at)
                return replace(unsaved, references={**unsaved.references, step.organ: step.at})
            case Decide(kind="count"):
                return unsaved.with_verdicts(_decided(analysis, step), self._nothing)
            case Decide():
                return unsaved.with_verdicts(self._nothing, _decided(analysis, step))
            case Grow():
                return unsaved.with_verdicts(*_grown(analysis, step))
            case Split():
                return unsaved.with_verdicts(*_split(analysis, step))


def _focus_at(analysis: BurdenAnalysis, point_lps: Point) -> tuple[MeasuredFocus | None, Voxels]:
    """Return the focus that a click on a point means, if any, and its voxel nearest to that."""
    listed = Voxels.union((focus.region.voxels for focus in analysis.foci), analysis.pet.grid)
    voxel = regions.nearest(listed, point_lps)
    return next((one for one in analysis.foci if len(one.region.voxels & voxel)), None), voxel


def _decided(analysis: BurdenAnalysis, step: Decide) -> Voxels:
    """Return the voxels that a step counts or drops."""
    focus, voxel = _focus_at(analysis, step.at)
    if focus is None:
        raise InputError(_NO_FOCUS)
    return focus.region.voxels if step.whole else focus.region.voxels.touching(voxel)


def _grown(analysis: BurdenAnalysis, step: Grow) -> tuple[Voxels, Voxels]:
    """Return the voxels that a step grows, and those of a lesion that it outlines anew.

    It does not grow into what is set aside, unless it starts there.
    """
    pet, start = analysis.pet, regions.voxel_at(analysis.pet.grid, step.at)
    own = next((one for one in analysis.foci if len(one.region.voxels & start)), None)
    aside = (f for f in analysis.foci if f.state is FocusState.SET_ASIDE and f is not own)
    barred = Voxels.union((one.region.voxels for one in aside if one.is_organ), pet.grid)
    before = Voxels.union((), pet.grid)
    if own and not own.is_group:
        seed = regions.voxel_at(pet.grid, pet.grid.to_patient(own.region.hottest))
        before = own.region.voxels if own.state is FocusState.COUNTED else before
    else:
        seed = regions.summit(pet, start, barred)
    suv_max = float(pet.array[seed.index][0])
    level = step.level if step.unit == "suv" else step.level / 100 * suv_max
    if not 0 < level <= suv_max:
        raise InputError(
            f"The uptake there reaches only SUV {suv_max:.1f}. Take a lower level, or a "
            "percentage of its maximum."
        )
    voxels = regions.grown(pet, seed, level, barred)
    return voxels, before - voxels


def _split(analysis: BurdenAnalysis, step: Split) -> tuple[Voxels, Voxels]:
    """Return the lesion's side of the uptake that a step parts, and the organ's side."""
    (lesion, first), (organ, second) = (_focus_at(analysis, at) for at in (step.at, step.organ_at))
    if not (lesion and organ) or first.equals(second):
        raise InputError("To split, drag from within the lesion to within the organ.")
    region = (lesion.region.voxels | organ.region.voxels).touching(first)
    if not len(region & second):
        raise InputError("Those two do not touch. Count or drop each of them by itself.")
    kept = regions.side_of_first(analysis.pet, region, first, second)
    return kept, region - kept
