"""Slots that routing no longer names, as after a corrected patient, tracer or contour.

A report that a PACS holds must not stay there as the current one.
"""

from collections.abc import Sequence

from dicom_node.ledger import events, jobs, outbox, revisions
from dicom_node.ledger.database import Ledger, Row
from dicom_node.revisions import returning
from inference.dicom.header import Header
from inference.pipeline import Route, all_routes
from inference.routing import Action, Decision
from inference.routing.manifest import Manifest
from inference.routing.study import Patient

_WAITS = "Waits for further corrections before it withdraws its report."
_WITHDRAWN = "The earlier report is withdrawn, since the study or its request has changed."


def settle(
    ledger: Ledger,
    study: Row,
    headers: Sequence[Header],
    decisions: Sequence[Decision],
    left_s: float,
) -> list[Decision]:
    """Hand each such slot's revisions on, or end the slot, or return a decline that retracts it.

    For `left_s` more seconds, the rest of a correction may come and bring the route back.
    """
    study_id = study["id"]
    latest = {row["slot"]: row for row in reversed(revisions.of_study(ledger, study_id))}
    named = {
        one.slot: all_routes()[one.route].family for one in decisions if one.slot and one.route
    }
    for slot in jobs.slots(ledger, study_id) - named.keys() - latest.keys():
        jobs.drop(ledger, study_id, slot)
    unused = [slot for slot in named if slot not in latest]
    retractions = []
    for slot, current in latest.items():
        if slot in named:
            continue
        route = all_routes().get(current["route"])
        if heir := next((one for one in unused if route and named[one] == route.family), None):
            _end(ledger, current)
            revisions.move(ledger, study_id, slot, heir)
            unused.remove(heir)
            continue
        is_out = outbox.has_stored_report(ledger, study_id, slot)
        if (is_out and current["declined"]) or returning.lacks_sources(ledger, study, current):
            continue
        _end(ledger, current)
        # Beside another report of its kind, a retraction would seem to be that one's.
        if is_out and route and route.family not in named.values():
            retractions += _retraction(route, slot, headers, decisions, left_s)
    return retractions


def _end(ledger: Ledger, current: Row) -> None:
    study_id, slot = current["study_id"], current["slot"]
    if outbox.withdraw_out_of_date(ledger, study_id, slot):
        ledger.update("revisions", current["id"], key="")  # Should the same inputs come back
    if jobs.drop(ledger, study_id, slot):
        events.record(ledger, study_id, "out of date", f"the {current['route']} result")


def _retraction(
    route: Route,
    slot: str,
    headers: Sequence[Header],
    decisions: Sequence[Decision],
    left_s: float,
) -> list[Decision]:
    images = [h for h in headers if h.is_image and h.modality == route.modality]
    if len({Patient.of(header) for header in images}) != 1:
        return []
    if left_s > 0:
        return [Decision(Action.WAIT, route.name, _WAITS, (), slot, wait_s=left_s)]
    uids = {header.series_uid for header in images}
    causes = dict.fromkeys(
        f"It goes to the route {one.route}." if one.slot else one.reason
        for one in decisions
        if uids.intersection(one.series_uids)
    )
    reason = " ".join([_WITHDRAWN, *causes][:4])
    manifest = Manifest(route.name, images[0].sop_uid)
    return [Decision(Action.DECLINE, route.name, reason, (), slot, manifest)]
