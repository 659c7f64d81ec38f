"""Asks routing about a study, and turns its decisions into jobs and a deadline."""

import json
import time
from dataclasses import replace
from datetime import date
from typing import Any

from pydantic import TypeAdapter

from dicom_node.config.model import Config
from dicom_node.jobs.job import Job, Spec
from dicom_node.ledger import events, jobs, studies
from dicom_node.ledger.database import Ledger, Row
from dicom_node.revisions import keys, orphans, returning
from dicom_node.runtime import logs
from inference.dicom.header import Header
from inference.pipeline import all_routes
from inference.routing import Action, ArrivalTiming, Decision, Requests, route_study

SPEC = TypeAdapter(Spec)
_REQUESTS = TypeAdapter(Requests)


def plan(ledger: Ledger, config: Config, study_id: int) -> None:
    """Call this in a transaction."""
    study = studies.get(ledger, study_id)
    rows = ledger.rows(
        "SELECT sop_uid, digest, header FROM instances WHERE study_id = ? ORDER BY rowid", study_id
    )
    if not rows:  # A request for a study that is yet to come, or is no longer kept
        ledger.update("studies", study_id, due_at=None)
        return
    quiet_at = study["active_at"] + config.routing.quiet_s
    if quiet_at > time.time() and returning.is_returning(ledger, study):
        ledger.update("studies", study_id, due_at=quiet_at)
        return
    headers = [Header.from_json(row["header"]) for row in rows]
    requests = _REQUESTS.validate_json(study["requests"])
    decisions = route_study(headers, requests, config.routing, _timing(ledger, study))
    left_s = study["active_at"] + config.routing.gap_s - time.time()
    decisions += orphans.settle(ledger, study, headers, decisions, left_s)
    digests = {row["sop_uid"]: row["digest"] for row in rows}
    for decision in decisions:
        if decision.manifest and not returning.is_stray(ledger, study, decision):
            patients = {other.slot for other in decisions if other.route == decision.route}
            # Of two patients in one study, nothing says whose the variables are.
            clinical = json.loads(study["clinical"]) if len(patients) == 1 else {}
            _queue(ledger, config, study, decision, digests, clinical)
    _note(ledger, study, decisions)
    waits = [decision.wait_s for decision in decisions if decision.wait_s is not None]
    ledger.update("studies", study_id, due_at=time.time() + min(waits) if waits else None)
    studies.refresh_state(ledger, study_id)


def _timing(ledger: Ledger, study: Row) -> ArrivalTiming:
    now = time.time()
    series = ledger.rows("SELECT * FROM series WHERE study_id = ?", study["id"])
    arrived = date.fromtimestamp(events.first_at(ledger, study["id"]))
    return ArrivalTiming(
        idle_s={row["uid"]: max(now - row["received_at"], 0) for row in series},
        corrected=frozenset(row["uid"] for row in series if row["corrected"]),
        request_age_s=study["requested_at"] and max(now - study["requested_at"], 0),
        study_age_days=(arrived - date.fromisoformat(study["date"])).days
        if study["date"]
        else None,
    )


def _queue(
    ledger: Ledger,
    config: Config,
    study: Row,
    decision: Decision,
    digests: dict[str, str],
    clinical: dict[str, Any],
) -> None:
    """Queue a job unless the slot's last one had the very same inputs."""
    assert decision.manifest
    route = all_routes()[decision.manifest.route]
    spec = Spec(decision.manifest)
    if decision.action is Action.DECLINE:
        spec = replace(spec, decline=decision.reason)
    elif route.takes_clinical:
        earlier = studies.has_earlier_scan(ledger, study, route.name)
        spec = replace(spec, clinical=clinical, has_earlier_scan=earlier)
    job, text = Job.of(spec, config, "", None), SPEC.dump_json(spec).decode()
    input_key = keys.digest(
        text,
        [digests[uid] for uid in spec.manifest.sop_uids],
        keys.settings_digest(job.settings),
        job.lesion_names,
        [bundle.checksum for bundle in job.bundles],
    )
    last = jobs.in_slot(ledger, study["id"], decision.slot)
    if last and last["input_key"] == input_key:
        return
    jobs.enqueue(ledger, study["id"], decision.slot, route.name, input_key, text)
    logs.info("job queued", study=study["id"], route=route.name)
    if route.takes_clinical and not (last and last["route"] == route.name):
        for other in studies.of_same_patient(ledger, study, route.name):
            studies.look_again(ledger, other, time.time())  # This may be its earlier scan.


def _note(ledger: Ledger, study: Row, decisions: list[Decision]) -> None:
    """Keep the decisions for the console, and put each new wait on the timeline."""
    notes = [
        {"action": d.action, "route": d.route, "reason": d.reason, "series": len(d.series_uids)}
        for d in decisions
    ]
    before = json.loads(study["decisions"])
    waited = {note["route"] for note in before if note["action"] == Action.WAIT}
    for decision in decisions:
        if decision.action is Action.WAIT and decision.route not in waited:
            events.record(ledger, study["id"], "waits", decision.reason)
    ledger.update("studies", study["id"], decisions=json.dumps(notes))
