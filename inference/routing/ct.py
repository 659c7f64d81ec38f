"""Chooses the CT that goes with a PET: as a backdrop, or as an input that the job waits for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from inference.dicom.series import Series
from inference.routing.completion import idle_time_s, label
from inference.routing.decision import Decision
from inference.routing.overlap import covered_length_share, covered_share, share_plane
from inference.routing.study import RouteTurn, frame_of_reference, ignore, series_uids

_NEARLY_AS_MUCH = 0.8  # A CT that covers this share of what the best one does is as good.
_LEAST_MEASURED_LENGTH = 0.9  # A CT that is measured must cover this share of the PET's length.


def cts_beside(turn: RouteTurn, pet: Series) -> list[Series]:
    """Return the study's CT series that are in a PET's frame of reference."""
    frame = frame_of_reference(pet)
    return [ct for ct in turn.study.images("CT") if frame_of_reference(ct) == frame]


def choose_cts(turn: RouteTurn, pets: Sequence[Series], is_required: bool) -> list[Series]:
    """Return a complete CT for each station of a PET that has one, each of them once.

    Of the CTs that cover about as much of a station as any does, the smallest is taken.
    """
    cts = [ct for ct in cts_beside(turn, pets[0]) if turn.study.progress(ct).is_ready]
    if len(pets) > 1:  # Only parallel slices can be joined, so a coronal reformat will not do.
        cts = [ct for ct in cts if share_plane(ct, pets[0])]
    chosen: list[Series] = []
    for pet in pets:
        shares = {
            ct: covered_share(pet, ct)
            for ct in cts
            if ct.extent_mm and (not is_required or _is_long_enough(ct, pet))
        }
        most = max(shares.values(), default=0)
        good = [ct for ct, share in shares.items() if share and share >= _NEARLY_AS_MUCH * most]
        if good and not any(ct in chosen for ct in good):
            chosen.append(min(good, key=lambda ct: ct.voxel_count))
    return chosen


def wait_for_ct(
    turn: RouteTurn, pets: Sequence[Series], chosen: Sequence[Series]
) -> Decision | None:
    """Return None if `chosen` cover a PET. Otherwise wait for a CT, and decline when time is up."""
    bare = [pet for pet in pets if not any(_is_long_enough(ct, pet) for ct in chosen)]
    if not bare:
        return None
    study, cts = turn.study, cts_beside(turn, pets[0])
    uids, states = series_uids([*pets, *cts]), [study.progress(ct) for ct in cts]
    if arriving := next((state for state in states if state.is_arriving), None):
        return turn.wait(arriving.reason, arriving.wait_s, uids)
    what = f"a CT that covers {label(bare[0])}"
    left_s = study.settings.request_s - idle_time_s(uids, study.timing)
    if left_s > 0:
        return turn.wait(f"Waits for {what}.", left_s, uids)
    faults = "".join(f"{state.reason} " for state in states if state.has_failed)
    reason = (
        f"The route {turn.route.name} needs {what}, and has none. {faults}Send the whole CT of "
        "the PET's frame of reference; the report then follows."
    )
    return replace(turn.decline(reason, "no_ct", pets[0], uids), is_incomplete=True)


def explain_unused_ct(turn: RouteTurn, ct: Series, chosen: Sequence[Series]) -> Decision:
    """Return the decision for a CT that the job does not use, with the reason why."""
    state = turn.study.progress(ct)
    if state.is_arriving:
        reason = f"{state.reason} The job does not wait for it."
        return replace(turn.wait(reason, state.wait_s, (ct.uid,)), slot="")
    if state.has_failed:
        return ignore(ct, state.reason)
    if chosen:
        return ignore(ct, f"{label(chosen[0])} covers the PET as well or better.")
    return ignore(ct, "It is no volume that overlaps the PET.")


def _is_long_enough(ct: Series, pet: Series) -> bool:
    """Return whether a CT covers enough of a PET's length to be measured with it."""
    return covered_length_share(pet, ct) >= _LEAST_MEASURED_LENGTH
