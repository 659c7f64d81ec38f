"""Decides for the routes that analyse a PET (or a CT), perhaps with a CT and contours beside it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from inference.case import CT, PET
from inference.dicom.pet import Acquisition
from inference.dicom.series import Series
from inference.dicom.stacks import counted
from inference.imaging.contours.masks import lies_on
from inference.pipeline import Need, Route, all_routes
from inference.routing.completion import idle_time_s, label, modality_name
from inference.routing.decision import Decision
from inference.routing.overlap import covered_share
from inference.routing.reconstruction import advantage, ranked
from inference.routing.requests import known_tracers
from inference.routing.study import RouteTurn, frame_of_reference, ignore, series_uids
from inference.routing.tracers import asked_tracer, is_taken, spelled, tracer_of, why_not_taken


def decide(turn: RouteTurn) -> list[Decision]:
    """Return a PET or CT route's decisions. There are none if the study has nothing for it."""
    study, route = turn.study, turn.route
    images = study.images(route.modality)
    usable = [series for series in images if not why_unusable(series, route)]
    candidates = [series for series in usable if is_taken(tracer_of(series, study), route)]
    if candidates:
        return _run_best(turn, candidates)
    if refused := [series for series in usable if turn.requested or _is_contested(turn, series)]:
        return [_refuse_tracer(turn, refused)]
    if not turn.requested:
        return []
    reasons = [f"{label(series)}: {why_unusable(series, route)}" for series in images[:3]]
    kind = "an attenuation-corrected PET" if route.modality == "PT" else f"a {route.modality}"
    cure = " ".join([*reasons, f"Send the {modality_name(route.modality)} to the same AE title."])
    return [turn.wait_for_input(f"{kind} series", cure, "no_images", ())]


def why_unusable(series: Series, route: Route) -> str:
    """Return why a route cannot take a series of this kind, whatever its tracer, or else ""."""
    if series.header.pet and not series.corrected:
        return "It is not corrected for attenuation (NAC)."
    if series.acquisition is Acquisition.GATED:
        return "It is gated, and only an ungated PET is analysed."
    if series.acquisition is Acquisition.DYNAMIC and not route.takes_dynamic:
        return f"It is dynamic, and the route {route.name} takes a static PET."
    return ""


def _is_contested(turn: RouteTurn, series: Series) -> bool:
    """Return whether it falls to this automatic route to report a conflict about the tracer."""
    routes, study = all_routes(), turn.study
    if any(routes[name].modality == series.modality for name in study.requests.routes):
        return False  # The route that was asked for does.
    tracer = tracer_of(series, study)
    name = tracer.name if tracer.name in known_tracers() else asked_tracer(study)
    return bool(tracer.conflict) and name in turn.route.tracers


def _refuse_tracer(turn: RouteTurn, refused: Sequence[Series]) -> Decision:
    """Decline series whose tracer the route does not take, once they have stopped arriving."""
    for series in refused:
        if turn.study.progress(series).is_arriving:
            return turn.wait_for_series(series, series_uids(refused))
    tracer = tracer_of(refused[0], turn.study)
    code = "tracer_conflict" if tracer.conflict else "other_tracer" if tracer.name else "no_tracer"
    return turn.decline(why_not_taken(tracer, turn.route), code, refused[0], series_uids(refused))


def _run_best(turn: RouteTurn, candidates: Sequence[Series]) -> list[Decision]:
    """Run the best of the candidates, or wait for it, and say why each other one is passed over."""
    study, settings = turn.study, turn.study.settings
    ranks = ranked(candidates, turn)
    best, *others = ranks
    advantages = {other: advantage(ranks[best], ranks[other]) for other in others}
    passed_over = [
        ignore(other, f"{label(best)} is preferred, since {why}.")
        for other, why in advantages.items()
    ]
    if not study.progress(best).is_ready:
        return [turn.wait_for_series(best, (best.uid,)), *passed_over]
    left_s = settings.reconstruction_s - idle_time_s([one.uid for one in ranks], study.timing)
    if ranks[best].preference and left_s > 0 and not any(r.has_failed for r in ranks.values()):
        reason = f"Waits for the preferred reconstruction, {settings.reconstructions[0]}."
        return [turn.wait(reason, left_s, series_uids(ranks))]
    notes = [
        f"{label(best)} was preferred to {label(other)}, since {advantages[other]}."
        for other in others[:3]
    ]
    return [*_run_with_companions(turn, best, notes), *passed_over]


def _run_with_companions(turn: RouteTurn, series: Series, notes: list[str]) -> list[Decision]:
    """Run a series together with the contours and the CT of its frame of reference."""
    study, route = turn.study, turn.route
    offered = study.contours if route.contours is not Need.NONE else []
    contours = [contour for contour in offered if lies_on(contour, series.header)]
    if route.contours is Need.REQUIRED and not contours:
        cure = "Send a SEG or an RTSTRUCT."
        return [turn.wait_for_input("a lesion contour", cure, "no_contour", (series.uid,))]

    tracer = tracer_of(series, study)
    volumes = {PET if series.header.pet else CT: series}
    reason = f"Takes {label(series)}"
    if tracer.name:
        reason += f" ({spelled(tracer.name)}, by {tracer.source})"
        if tracer.name != series.tracer:
            notes.append(f"The header names no tracer: {spelled(tracer.name)} is {tracer.source}.")
    cts = [
        ct
        for ct in study.images("CT")
        if CT in route.inputs and frame_of_reference(ct) == frame_of_reference(series)
    ]
    if backdrop := _best_ct(turn, series, cts):
        volumes[CT] = backdrop
        reason += f", with {label(backdrop)}"
    if contours:
        reason += f", with {counted(len(contours), 'contour object')}"
    unused = [_explain_unused_ct(turn, ct, backdrop) for ct in cts if ct is not backdrop]
    return [turn.run(volumes, contours, f"{reason}.", notes, tracer.name), *unused]


def _best_ct(turn: RouteTurn, pet: Series, cts: Sequence[Series]) -> Series | None:
    """Return the smallest of the complete CTs that cover about as much of the PET as any does."""
    shares = {
        ct: covered_share(pet, ct)
        for ct in cts
        if turn.study.progress(ct).is_ready and ct.extent_mm
    }
    most = max(shares.values(), default=0)
    widest = [ct for ct, share in shares.items() if share > 0 and share >= 0.8 * most]
    return min(widest, key=lambda ct: ct.voxel_count, default=None)


def _explain_unused_ct(turn: RouteTurn, ct: Series, backdrop: Series | None) -> Decision:
    """Return the decision for a CT that the job does not use, with the reason why."""
    state = turn.study.progress(ct)
    if state.is_arriving:
        reason = f"{state.reason} The job does not wait for it."
        return replace(turn.wait(reason, state.wait_s, (ct.uid,)), slot="")
    if state.has_failed:
        return ignore(ct, state.reason)
    if backdrop:
        return ignore(ct, f"{label(backdrop)} covers the PET as well or better.")
    return ignore(ct, "It is no volume that overlaps the PET.")
