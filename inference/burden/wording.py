"""The sentences of a tumour burden report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from inference.burden.analysis import BurdenAnalysis
from inference.burden.foci import MeasuredFocus
from inference.burden.numbers import lean_mass_kg
from inference.burden.references import ReferenceOrgan
from inference.burden.segmentation import UNMARKED
from inference.case import Case
from inference.findings import Conclusion, FocusState

MOST_NAMED = 3  # A sentence names this many foci. The tables have them all.


def conclusions(analysis: BurdenAnalysis) -> Iterator[Conclusion]:
    """Yield what the numbers alone do not say: who drew the mask, and what is not counted."""
    doubtful, small, aside = (
        [focus for focus in analysis.foci if focus.state is state]
        for state in (FocusState.DOUBTFUL, FocusState.SMALL, FocusState.SET_ASIDE)
    )
    if analysis.is_edited:
        yield Conclusion("mask", "Mask", _edit_text(analysis))
    if not analysis.burden.lesions:
        yield _no_lesion(analysis, [*doubtful, *small])
    if doubts := " ".join(_doubt_sentences(analysis, doubtful)):
        yield Conclusion("doubtful", "Doubtful", doubts)
    if small:
        text = f"{_foci(small)} under {analysis.settings.min_lesion_ml:g} mL. {_hottest(small)}"
        yield Conclusion("small_foci", "Small, not counted", text)
    if aside:
        volumes_ml = dict.fromkeys((focus.reason for focus in aside), 0.0)
        for focus in aside:
            volumes_ml[focus.reason] += focus.region.volume_ml
        parts = (f"{what} {_volume(ml)}" for what, ml in volumes_ml.items())
        yield Conclusion("set_aside", "Set aside", "; ".join(parts))
    if anatomy := analysis.segmentation.anatomy:
        if anatomy.missing_parts is None:
            yield Conclusion("coverage", "Coverage", "partial, or no landmark was found")
        elif lacking := " and ".join(anatomy.missing_parts):
            text = f"partial: {anatomy.site.reach}, without the whole {lacking}"
            yield Conclusion("coverage", "Coverage", text)
        if missing := [organ for organ in ReferenceOrgan if organ not in analysis.references]:
            yield Conclusion("references", "Reference not found", ", ".join(missing))
    else:
        yield Conclusion("scope", "Scope", "Uptake that has no outline has not been assessed.")


def method(case: Case, analysis: BurdenAnalysis) -> Iterator[str]:
    """Yield the lines that say how the mask and the SUVs were made."""
    settings = analysis.settings
    threshold = (
        f"SUV ≥ {settings.suv_threshold:g} in components of {settings.min_lesion_ml:g} mL or more"
    )
    if settings.segmenter:
        version = settings.segmenter_version or "not stated"
        segmenter = f"the outside segmenter {settings.segmenter_title}, version {version}"
        if settings.segmenter_marks_lesions:
            yield f"Automatic mask: by {segmenter}."
        else:
            yield f"Automatic mask: {threshold}, less normal uptake, with organs by {segmenter}."
    elif settings.has_organ_rules:
        yield f"Automatic mask: {threshold}, less physiological uptake, from the PET alone."
    for organ, moved in case.work.references.items():
        yield f"The {organ} reference was placed by {moved.author}."
    if not settings.has_organ_rules:
        yield f"Tracer: {case.tracer or 'not named'}."
    if case.pet.basis:
        yield case.pet.basis
    if lean_kg := lean_mass_kg(case):
        height = f"{case.pet.height_cm:.0f} cm"
        yield f"SUL from {height} and a lean mass of {lean_kg:.1f} kg (Janmahasatian)"
    elif case.pet.weight_kg:
        yield "No SUL: it needs the patient's height and sex."


def _edit_text(analysis: BurdenAnalysis) -> str:
    """Say what a reader has changed."""
    review, automatic = analysis.review, analysis.segmentation.lesions
    names = list(dict.fromkeys(drawing.name for drawing in review.edits))
    which = f" ({', '.join(names)})" if len(names) <= 3 else ""
    sources = [f"a reader's contour{which}"] if names else []
    sources += [f"a correction by {' and '.join(review.authors)}"] if review.authors else []
    source = ", with ".join(sources)
    if not analysis.settings.has_automatic_mask:
        return f"The lesions are those of {source}."
    added, dropped = review.counted - automatic, automatic - review.counted
    return (
        f"A{source[1:]} {'replaces' if review.is_replaced else 'amends'} the automatic "
        f"mask: {added.volume_ml:.1f} mL added, {dropped.volume_ml:.1f} mL dropped."
    )


def _no_lesion(analysis: BurdenAnalysis, uncounted: Sequence[MeasuredFocus]) -> Conclusion:
    """Say that TMTV is 0, and say "no avid lesion" only if no focus may be one."""
    if uncounted:
        text = f"None counted, but {_foci(uncounted)} to check. {_hottest(uncounted)}"
        return Conclusion("lesions", "Lesions", text, headline=True)
    if analysis.is_edited or not analysis.settings.has_organ_rules:
        who = "reader" if analysis.is_edited else "segmenter"
        return Conclusion("lesions", "Lesions", f"None by the {who}; disease not excluded.")
    return Conclusion("lesions", "Lesions", "No avid lesion; disease not excluded.")


def _doubt_sentences(analysis: BurdenAnalysis, doubtful: Sequence[MeasuredFocus]) -> Iterator[str]:
    """Yield a sentence for each kind of doubt, which names its foci."""
    in_doubt = analysis.counted_in_doubt
    kinds = {
        "Counted, but may be normal uptake": [
            f"no. {f.number} ({f.reason}, {_volume((f.region.voxels & in_doubt).volume_ml)})"
            for f in analysis.foci
            if f.state is FocusState.COUNTED and f.reason
        ],
        "Not counted, but may be disease": [
            f"no. {f.number} ({f.reason}, {_volume(f.region.volume_ml)})"
            for f in doubtful
            if f.reason != UNMARKED
        ],
        "Not counted, since the segmenter did not mark it": [
            f"no. {f.number} ({_volume(f.region.volume_ml)})"
            for f in doubtful
            if f.reason == UNMARKED
        ],
    }
    for verdict, foci in kinds.items():
        if len(foci) > MOST_NAMED + 1:
            foci[MOST_NAMED:] = [f"{len(foci) - MOST_NAMED} more"]
        if foci:
            yield f"{verdict}: {', '.join(foci)}."


def _foci(foci: Sequence[MeasuredFocus]) -> str:
    """Return "1 avid focus" or "3 avid foci"."""
    count = sum(len(f.region.voxels.components()) if f.is_group else 1 for f in foci)
    return f"{count} avid {'focus' if count == 1 else 'foci'}"


def _hottest(foci: Sequence[MeasuredFocus]) -> str:
    """Return a sentence that names the hottest of some foci."""
    focus = max(foci, key=lambda focus: focus.region.suv_max)
    return f"Highest SUVmax: {focus.region.suv_max:.1f} (no. {focus.number})."


def _volume(ml: float) -> str:
    """Return a volume with its unit, and with a decimal if it is small."""
    return f"{ml:.{int(ml < 10)}f} mL"
