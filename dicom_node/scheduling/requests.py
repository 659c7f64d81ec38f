"""Keeps what senders and users have asked for a study: its routes and its tracer."""

from dataclasses import asdict, replace

from pydantic import TypeAdapter

from dicom_node.ledger import events, studies
from dicom_node.ledger.database import Ledger
from dicom_node.ledger.studies import StudyRow
from inference.pipeline import all_routes
from inference.routing import Requests

_REQUESTS = TypeAdapter(Requests)


def requests_of(study: StudyRow) -> Requests:
    """Return all that has been asked for a study."""
    return _REQUESTS.validate_python(study.requests)


def add_request(ledger: Ledger, study_id: int, asked: Requests, actor: str) -> bool:
    """Add to what has been asked for a study, and tell whether that changed anything.

    A corrected tracer ends the earlier requests for routes that don't take it.
    """
    before = requests_of(studies.get(ledger, study_id))
    routes = [route for route in before.routes if route not in asked.routes]
    if asked.tracer and asked.tracer != before.tracer:
        routes = [route for route in routes if not _refuses_tracer(route, asked.tracer)]
    after = Requests(
        (*routes, *asked.routes),
        asked.tracer or before.tracer,
        asked.default_tracer or before.default_tracer,
        before.contours | asked.contours,
    )
    if after == before:
        return False
    _store(ledger, study_id, after)
    if (after.routes, after.tracer) != (before.routes, before.tracer):
        studies.update(ledger, study_id, requested_at=ledger.now())
        names = dict.fromkeys(filter(None, (*asked.routes, asked.tracer)))
        events.record(ledger, study_id, "requested", ", ".join(names), actor)
    return True


def replace_requests(ledger: Ledger, study_id: int, asked: Requests, actor: str) -> None:
    """Ask for exactly this route and tracer, in place of the earlier ones. Both may be absent."""
    before = requests_of(studies.get(ledger, study_id))
    if (before.routes[-1:], before.tracer) == (asked.routes, asked.tracer):
        return
    _store(ledger, study_id, replace(before, routes=(), tracer=None))
    studies.update(ledger, study_id, requested_at=None)
    if not add_request(ledger, study_id, asked, actor):
        events.record(ledger, study_id, "withdrew the requests", actor=actor)


def _refuses_tracer(route_name: str, tracer: str) -> bool:
    route = all_routes().get(route_name)
    return bool(route and route.tracers and tracer not in route.tracers)


def _store(ledger: Ledger, study_id: int, requests: Requests) -> None:
    fields = asdict(requests) | {"contours": sorted(requests.contours)}
    studies.update(ledger, study_id, requests={name: one for name, one in fields.items() if one})
