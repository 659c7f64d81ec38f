"""Decides what to do with a study. `serve`, `inspect` and `analyze` all call `route_study`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from inference.dicom.header import Header
from inference.dicom.series import Series, SeriesKind, describe
from inference.imaging.contours.masks import lies_on
from inference.pipeline import all_routes
from inference.routing import mr, pet
from inference.routing.decision import Action, ArrivalTiming, Decision
from inference.routing.requests import Requests
from inference.routing.settings import OrderRule, RoutingSettings
from inference.routing.study import Patient, PatientStudy, RouteTurn, ignore, slot_name
from inference.routing.tracers import is_taken, tracer_of, why_not_taken
from inference.text.words import contains, longest_in

_OWN_RESULT = "It is one of this node's own results."


def route_study(
    headers: Sequence[Header],
    requests: Requests,
    settings: RoutingSettings,
    timing: ArrivalTiming | None,
) -> list[Decision]:
    """Return a decision for each route that has something to say, and each series none takes.

    `timing` is None for files: all of them are there, so nothing waits.
    """
    described = describe(headers)
    has_images = any(series.header.is_image for series in described)
    decisions = []
    for patient, series in _group_by_patient(described).items():
        study = PatientStudy(
            patient, series, _requests_for_patient(series, requests, described), settings, timing
        )
        if has_images and not any(one.header.is_image for one in series):
            reason = "Its PatientID or IssuerOfPatientID differs from that of the study's images."
            decisions += [
                ignore(one, _OWN_RESULT if one.header.is_ours else reason) for one in series
            ]
        elif reason := _why_skipped(study):
            decisions += [ignore(one, reason) for one in series]
        else:
            decisions += _decide_for_patient(study)
    return decisions


def _group_by_patient(described: Sequence[Series]) -> dict[Patient, list[Series]]:
    """Sort a study's series by patient, since a study can wrongly hold two."""
    patients: dict[Patient, list[Series]] = defaultdict(list)
    for series in described:
        if series.header.is_image:
            patients[Patient.of(series.header)].append(series)
    imaged: dict[str, list[Patient]] = defaultdict(list)
    for patient in patients:
        imaged[patient.id].append(patient)
    for series in (series for series in described if not series.header.is_image):
        parts: dict[Patient, list[Header]] = defaultdict(list)
        for header in series.headers:
            patient = Patient.of(header)
            # Viewers often drop the issuer. That makes no second patient within one study.
            if not patient.issuer and len(imaged[patient.id]) == 1:
                patient = imaged[patient.id][0]
            parts[patient].append(header)
        for patient, part in parts.items():
            patients[patient].append(replace(series, headers=tuple(part)))
    return patients


def _requests_for_patient(
    own: Sequence[Series], requests: Requests, everyones: Sequence[Series]
) -> Requests:
    """Drop the requested routes that are not installed, or whose images are another patient's."""
    elsewhere = {one.modality for one in everyones} - {one.modality for one in own}
    installed = filter(None, map(all_routes().get, requests.routes))
    return replace(requests, routes=tuple(r.name for r in installed if r.modality not in elsewhere))


def _why_skipped(study: PatientStudy) -> str:
    """Return why no route may look at a study, such as a phantom or an old prior, or else ""."""
    settings, age_days = study.settings, study.timing and study.timing.study_age_days
    if all(series.header.is_ours for series in study.series):
        return _OWN_RESULT
    if study.requests.routes or study.requests.tracer:
        return ""
    header = study.series[0].header
    texts = (header.patient_name, header.patient_id, header.study_description)
    if settings.skip_phantoms and any(longest_in(text, settings.phantom_words) for text in texts):
        return "The study is of a phantom (routing.skip_phantoms). Ask for a route to analyse it."
    if settings.max_study_age_days and age_days and age_days > settings.max_study_age_days:
        return (
            f"The study is more than {settings.max_study_age_days:g} days old "
            "(routing.max_study_age_days). Ask for a route to analyse it."
        )
    return ""


def _decide_for_patient(study: PatientStudy) -> list[Decision]:
    """Give each route its turn at one patient's series, then explain those that none took."""
    answers = [
        decision
        for turn in _route_turns(study)
        for decision in (mr if turn.route.modality == "MR" else pet).decide(turn)
    ]
    decisions = [decision for decision in answers if decision.action is not Action.IGNORE]
    covered = {uid for decision in decisions for uid in decision.series_uids}
    ignored = {
        uid: one for one in answers if one.action is Action.IGNORE for uid in one.series_uids
    }
    for series in study.series:
        if series.uid not in covered:
            known = ignored.get(series.uid)
            decisions.append(
                ignore(series, known.reason) if known else _explain_untaken(series, study)
            )
    return decisions


def _route_turns(study: PatientStudy) -> Iterator[RouteTurn]:
    """Yield a turn for one route of each family.

    That is the newest request, or else the first order rule that fits, or else the automatic route.
    """
    routes = all_routes()
    ruled = [rule.route for rule in reversed(study.settings.order_rules) if _rule_fits(rule, study)]
    asked = {routes[name].family: routes[name] for name in (*ruled, *study.requests.routes)}
    automatic = {route.name: route for route in routes.values() if route.automatic}
    for slot, route in (automatic | asked).items():
        yield RouteTurn(study, route, slot_name(slot, *study.patient), requested=slot in asked)


def _rule_fits(rule: OrderRule, study: PatientStudy) -> bool:
    """Return whether a rule fits the order text on the images of its route's modality.

    Other images don't count: a rule on "lymphoma" is not meant for that patient's ultrasound.
    """
    texts = {series.header.order_text for series in study.images(all_routes()[rule.route].modality)}
    text = " ".join(sorted(texts))
    return all(contains(text, phrase) for phrase in rule.all_of) and not longest_in(
        text, rule.none_of
    )


def _explain_untaken(series: Series, study: PatientStudy) -> Decision:
    """Return the decision for a series that no route took, with the reason why."""
    if series.header.is_ours:
        return ignore(series, _OWN_RESULT)
    if series.kind is SeriesKind.OTHER:
        return ignore(series, series.reason)
    if series.kind is SeriesKind.CONTOUR:
        return _explain_untaken_contour(series, study)
    if series.modality == "PT":
        return ignore(series, _why_no_pet_route(series, study))
    if series.modality == "CT":
        return ignore(
            series, "A CT is used only with a PET of its frame of reference, once routed."
        )
    return ignore(series, "No lesion contour lies in its frame of reference.")


def _why_no_pet_route(series: Series, study: PatientStudy) -> str:
    """Return why no route took a PET series: its kind, or its tracer."""
    tracer = tracer_of(series, study)
    routes = [route for route in all_routes().values() if route.modality == series.modality]
    takers = [route for route in routes if route.tracers and is_taken(tracer, route)]
    if takers:
        return pet.why_unusable(series, takers[0]) or f"Ask for the route {takers[0].name}."
    faults = [pet.why_unusable(series, route) for route in routes]
    if faults and all(faults):
        return faults[0]
    offers = [
        f"The route {route.name} takes any, on request." for route in routes if not route.tracers
    ]
    return " ".join([why_not_taken(tracer), *offers[:1]])


def _explain_untaken_contour(series: Series, study: PatientStudy) -> Decision:
    """Return the decision for contours that no route took. They wait if their images may come."""
    contours = [header for header in study.contours if header.series_uid == series.uid]
    if not contours:
        return ignore(
            series,
            "None of its contours is named as a lesion. If one is a lesion, add its name to "
            "routing.lesion_names.",
        )
    if not study.requests.routes and all(h.contour and h.contour.is_annotation for h in contours):
        return ignore(series, "Its marks count as a contour only when a route is asked for.")
    images = [one.header for one in study.series if one.kind is SeriesKind.IMAGE]
    if any(lies_on(contour, image) for contour in contours for image in images):
        return ignore(series, "No route is taking the images of its frame of reference.")
    return study.wait_in_silence(
        None, "the images of its study and frame of reference", (series.uid,)
    )
