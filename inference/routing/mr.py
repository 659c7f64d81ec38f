"""Routes that join MR sequences with the contours drawn on them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from inference.imaging.mr_sequence import MrParameters, Recognition, recognise
from inference.imaging.series import Kind, Series
from inference.imaging.stacks import counted
from inference.pipeline import Need
from inference.routing.completion import idle_time_s, label
from inference.routing.decision import Decision
from inference.routing.overlap import covered_share, share_plane
from inference.routing.phrases import longest_in
from inference.routing.settings import RoutingSettings
from inference.routing.study import Drawing, Turn, ignore, listed, series_uids, slot_name

_OTHER = "other"
_TITLES = {
    "t1": "T1",
    "t1c": "contrast T1",
    "t2": "T2",
    "t2fs": "fat-suppressed T2",
    "dwi": "DWI",
    "adc": "ADC",
    _OTHER: "an unrecognised sequence",
}


@dataclass
class _Region:
    """Contours that one job can hold: it has one frame of reference, and one T1, one T2, ..."""

    frame: str
    drawings: list[Drawing] = field(default_factory=list)
    drawn_on: dict[str, Series] = field(default_factory=dict)  # By sequence

    def admits(self, frame: str, drawn_on: Mapping[str, Series]) -> bool:
        return (
            frame == self.frame
            and all(self.drawn_on.get(name, one) is one for name, one in drawn_on.items())
            and all(covered_share(a, b) for a in self.drawn_on.values() for b in drawn_on.values())
        )


def sequence_of(series: Series, settings: RoutingSettings) -> Recognition:
    header = series.header
    if phrase := longest_in(header.series_description, settings.sequences):
        return Recognition(settings.sequences[phrase], "the site's list")
    return recognise(header.mr or MrParameters(), header.series_description)


def decide(turn: Turn) -> list[Decision]:
    images = turn.study.images("MR")
    if not (images or turn.requested):
        return []
    names = {series: str(sequence_of(series, turn.study.settings).name) for series in images}
    regions = _regions(turn, names)
    if not regions and images and turn.route.contours is not Need.REQUIRED:
        regions = [_Region(images[0].header.frame_of_reference_uid)]
    if not regions:
        return [_lack(turn, names.values(), series_uids(images), has_contour=False)]
    decisions = _decide_region(turn, regions[0], names)
    for region in regions[1:]:
        slot = slot_name(turn.slot, region.frame, *series_uids(region.drawn_on.values())[:1])
        decisions += _decide_region(replace(turn, slot=slot), region, names)
    return decisions


def _regions(turn: Turn, names: Mapping[Series, str]) -> list[_Region]:
    by_uid = {series.uid: series for series in names}
    frames = {series.header.frame_of_reference_uid for series in names}
    other_images = {one.uid for one in turn.study.series if one.kind is Kind.IMAGE} - set(by_uid)
    regions: list[_Region] = []
    for drawing in turn.study.drawings if turn.route.contours is not Need.NONE else ():
        frame = next((frame for frame in drawing.frames if frame in frames), None)
        drawn_on = {
            names[series]: series
            for series in map(by_uid.get, reversed(drawing.references))
            if series and series.header.frame_of_reference_uid == frame
        }
        # On PET/MR, what was drawn on the PET starts no radiomics, least of all our own SEG.
        is_on_other = not turn.requested and other_images.intersection(drawing.references)
        if frame is None or (not drawn_on and (is_on_other or drawing.header.is_ours)):
            continue
        region = next((region for region in regions if region.admits(frame, drawn_on)), None)
        if region is None:
            regions.append(region := _Region(frame))
        region.drawings.append(drawing)
        region.drawn_on |= drawn_on
    return regions


def _decide_region(turn: Turn, region: _Region, names: Mapping[Series, str]) -> list[Decision]:
    study, needed = turn.study, turn.route.sequences
    in_frame = [one for one in names if one.header.frame_of_reference_uid == region.frame]
    wanted = set(needed) or {names[one] for one in in_frame} - {_OTHER}
    if not (wanted or region.drawn_on):
        wanted = {_OTHER}
    rivals = [one for one in in_frame if names[one] in wanted.difference(region.drawn_on)]
    uids = series_uids([*region.drawn_on.values(), *rivals], region.drawings)

    for series in (*region.drawn_on.values(), *rivals):
        if study.progress(series).is_arriving:
            return [turn.hold(series, uids)]
    absent = {uid for drawing in region.drawings for uid in drawing.references}
    absent -= {series.uid for series in study.series}
    left_s = study.settings.gap_s - idle_time_s(list(uids), study.timing)
    if absent and left_s > 0:
        return [turn.wait("Waits for the series on which a contour was drawn.", left_s, uids)]

    volumes = region.drawn_on | _best_of_each(turn, rivals, region, names)
    failed = {name: one for name, one in volumes.items() if study.progress(one).has_failed}
    for name, series in failed.items():
        if name in needed or name in region.drawn_on or len(failed) == len(volumes):
            return [turn.hold(series, uids)]
    if not set(needed) <= set(volumes):
        return [_lack(turn, volumes, uids, has_contour=True)]

    notes = [
        f"{_TITLES[name]} is left out: {study.progress(one).reason}" for name, one in failed.items()
    ]
    if absent:
        notes.append("A contour names a series that is not there, and was placed by geometry.")
    volumes = {name: volumes[name] for name in _TITLES if name in volumes and name not in failed}
    taken = listed(f"{label(series)} as {_TITLES[name]}" for name, series in volumes.items())
    reason = f"Takes {taken}, with {counted(len(region.drawings), 'contour object')}."
    unused = [
        ignore(one, _why_unused(turn, one, names[one], volumes))
        for one in in_frame
        if volumes.get(names[one]) is not one
    ]
    return [turn.run(volumes, region.drawings, reason, [f"Used {taken}.", *notes]), *unused]


def _best_of_each(
    turn: Turn, rivals: Sequence[Series], region: _Region, names: Mapping[Series, str]
) -> dict[str, Series]:
    anchor = next(iter(region.drawn_on.values()), None)
    shares = {one: covered_share(anchor, one) if anchor else 1.0 for one in rivals}

    def rank(series: Series) -> tuple[bool, bool, bool, bool, int]:
        return (
            turn.study.progress(series).has_failed,
            shares[series] < 0.5,
            not (anchor and share_plane(anchor, series)),
            "DERIVED" in series.header.image_type,
            # Not the later: a T1 after the injection does not always say so.
            series.header.series_number or 0,
        )

    best: dict[str, Series] = {}
    for series in sorted((one for one in rivals if shares[one]), key=rank):
        best.setdefault(names[series], series)
    return best


def _lack(turn: Turn, present: Iterable[str], uids: tuple[str, ...], has_contour: bool) -> Decision:
    there = set(present)
    lacking = [_TITLES[name] for name in turn.route.sequences if name not in there]
    whats, cures = [], []
    if lacking or not there:
        whats.append(f"{listed(lacking or ['MR'])} images")
        cures.append(
            "Send the missing series, in the contour's frame of reference. If one is there but "
            "was not recognised, add its description to routing.sequences."
        )
    if not has_contour and turn.route.contours is Need.REQUIRED:
        whats.append("a lesion contour (SEG or RTSTRUCT) in the images' frame of reference")
        cures.append("Send a contour that is named as a lesion, such as GTV, tumour or lesion.")
    return turn.lack(", and ".join(whats), " ".join(cures), uids)


def _why_unused(turn: Turn, series: Series, name: str, volumes: Mapping[str, Series]) -> str:
    state = turn.study.progress(series)
    if name == _OTHER:
        return "It is no T1, T2, DWI or ADC sequence, and no lesion is drawn on it."
    if turn.route.sequences and name not in turn.route.sequences:
        return f"It is {_TITLES[name]}, which the route {turn.route.name} does not take."
    if state.has_failed:
        return state.reason
    if name in volumes:
        return (
            f"{label(volumes[name])} is preferred as {_TITLES[name]}: by the contour on it, else "
            "by coverage, plane, being an original and the lower series number."
        )
    return "It does not overlap the series on which the lesion is drawn."
