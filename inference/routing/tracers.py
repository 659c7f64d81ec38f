"""Chooses a PET's tracer: its header's, or else the request's, or else the sender's default."""

from __future__ import annotations

from dataclasses import dataclass

from inference.dicom.series import Series
from inference.dicom.tracer import AMBIGUOUS, fits_nuclide
from inference.pipeline import Route
from inference.routing.requests import known_tracers, request_for_title
from inference.routing.study import PatientStudy, listed


@dataclass(frozen=True)
class TracerChoice:
    """Names a series' tracer, and says where the name came from and whether it is disputed."""

    name: str | None
    source: str = "its header"
    conflict: str = ""  # How the header contradicts what was stated


def tracer_of(series: Series, study: PatientStudy) -> TracerChoice:
    """Return a series' tracer, weighing its header against the request and the sender's default."""
    asked = asked_tracer(study)
    stated = asked or study.requests.default_tracer
    rival = series.header.pet and series.header.pet.rival_tracer
    if rival and not asked:
        conflict = (
            f"The radiopharmaceutical is FDG, but the series' description or protocol says "
            f"{spelled(rival)}, which is also a tracer. If it was FDG, send the study to the AE "
            "title FDG, or choose FDG in the console or with --tracer."
        )
        return TracerChoice(series.tracer, conflict=conflict)
    if stated is None:
        return TracerChoice(series.tracer)
    source = "the request" if asked else "the sender's default"
    # A sibling's header is evidence too: some reconstructions lose the tracer's name.
    named = {one.tracer for one in study.images(series.modality) if one.tracer}
    nuclide = series.header.pet.nuclide if series.header.pet else None
    if not named and nuclide and not fits_nuclide(stated, nuclide):
        named = {nuclide}
    if named and stated not in named:
        cure = "Correct the header" + ("" if asked else " or the default")
        conflict = (
            f"The tracer is {spelled(stated)} by {source}, but "
            f"{listed(map(spelled, sorted(named)))} by the header. "
            f"{cure}, or send the study to its own tracer's AE title."
        )
        return TracerChoice(series.tracer, conflict=conflict)
    if series.tracer or len(named) > 1:
        return TracerChoice(series.tracer)
    return TracerChoice(stated, source)


def asked_tracer(study: PatientStudy) -> str | None:
    """Return the tracer that was asked for, by its name or by a route that takes only that one."""
    requests = [study.requests, *map(request_for_title, reversed(study.requests.routes))]
    return next((request.tracer for request in requests if request and request.tracer), None)


def is_taken(tracer: TracerChoice, route: Route) -> bool:
    """Return whether a route takes this tracer. A route that lists no tracers takes any."""
    return not route.tracers or (tracer.name in route.tracers and not tracer.conflict)


def why_not_taken(tracer: TracerChoice, route: Route | None = None) -> str:
    """Return why `route` does not take a tracer, or with no `route` why none does."""
    taken = route.tracers if route else known_tracers()
    if tracer.conflict:
        return tracer.conflict
    if tracer.name is None:
        titles = ", ".join(name.upper() for name in taken)
        return (
            f"The header names no tracer. Send the study to the tracer's AE title ({titles}), "
            "give the sender a default tracer, or choose it in the console or with --tracer."
        )
    taker = f"the route {route.name} takes" if route else "the routes take"
    return f"The tracer is {spelled(tracer.name)}, and {taker} only {listed(map(spelled, taken))}."


def spelled(tracer: str) -> str:
    """Return a tracer's name as it is written in a sentence: "FDG", but "florbetaben"."""
    if tracer == AMBIGUOUS:
        return "one of two different ones"
    is_abbreviation = len(tracer) <= 5 or not tracer.replace(" ", "").isalpha()
    return tracer.upper() if is_abbreviation else tracer
