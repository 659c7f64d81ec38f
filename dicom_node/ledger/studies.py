"""Studies: who they are, what was asked of them, and when to look at them again."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from enum import StrEnum

from dicom_node.ledger import events
from dicom_node.ledger.database import Ledger, Row
from inference.errors import InputError


class State(StrEnum):
    """A study is in the first of these that any of its parts is in."""

    FAILED = "failed"
    RUNNING = "running"
    QUEUED = "queued"
    RECEIVING = "receiving"
    WAITING = "waiting"
    DECLINED = "declined"
    REPORTED = "reported"
    IGNORED = "ignored"


def get(ledger: Ledger, study_id: int) -> Row:
    if study := ledger.row("SELECT * FROM studies WHERE id = ?", study_id):
        return study
    raise InputError(f"There is no study {study_id}.")


def identify(ledger: Ledger, text: str) -> int:
    """The study with this number or UID."""
    if found := ledger.value("SELECT id FROM studies WHERE id = ?1 OR uid = ?1", text):
        return found
    raise InputError(f"There is no study {text}. `dicom-node status` lists the latest.")


def ensure(ledger: Ledger, uid: str) -> int:
    known = ledger.value("SELECT id FROM studies WHERE uid = ?", uid)
    return known or ledger.insert("studies", uid=uid, active_at=time.time())


def matching(ledger: Ledger, key: str) -> list[int]:
    """The studies with this accession number or study UID."""
    sql = "SELECT id FROM studies WHERE accession = ?1 COLLATE NOCASE OR uid = ?1"
    return ledger.column(sql, key) if key else []


def look_again(ledger: Ledger, study_id: int, at: float) -> None:
    """Set the study's deadline, unless it has an earlier one."""
    sql = "UPDATE studies SET due_at = min(coalesce(due_at, ?1), ?1) WHERE id = ?2"
    ledger.run(sql, at, study_id)


def due(ledger: Ledger, limit: int) -> list[int]:
    sql = "SELECT id FROM studies WHERE due_at <= ? ORDER BY due_at LIMIT ?"
    return ledger.column(sql, time.time(), limit)


def request(
    ledger: Ledger,
    study_id: int,
    actor: str,
    routes: tuple[str, ...] = (),
    tracer: str | None = None,
    default_tracer: str | None = None,
    contours: frozenset[str] = frozenset(),
) -> bool:
    """Add to what the study was asked for, and say whether that changed it.

    The column holds the fields of `inference.routing.Requests`.
    """
    before = json.loads(get(ledger, study_id)["requests"])
    after = before | {
        "routes": [*(r for r in before.get("routes", ()) if r not in routes), *routes],
        "tracer": tracer or before.get("tracer"),
        "default_tracer": default_tracer or before.get("default_tracer"),
        "contours": sorted(contours.union(before.get("contours", ()))),
    }
    after = {name: value for name, value in after.items() if value}
    if after == before:
        return False
    ledger.update("studies", study_id, requests=json.dumps(after))
    if any(after.get(name) != before.get(name) for name in ("routes", "tracer")):
        ledger.update("studies", study_id, requested_at=time.time())
        asked = ", ".join(dict.fromkeys(filter(None, (*routes, tracer))))
        events.record(ledger, study_id, "requested", asked, actor)
    return True


def replace_requests(
    ledger: Ledger, study_id: int, actor: str, routes: tuple[str, ...], tracer: str | None
) -> None:
    """Ask for exactly this, which may be nothing."""
    before = json.loads(get(ledger, study_id)["requests"])
    if (before.get("routes", [])[-1:], before.get("tracer")) == (list(routes), tracer):
        return
    rest = {name: value for name, value in before.items() if name not in ("routes", "tracer")}
    ledger.update("studies", study_id, requests=json.dumps(rest), requested_at=None)
    if not request(ledger, study_id, actor, routes, tracer):
        events.record(ledger, study_id, "withdrew the requests", actor=actor)


def routes(ledger: Ledger, study_id: int) -> list[str]:
    return ledger.column("SELECT DISTINCT route FROM jobs WHERE study_id = ?", study_id)


def set_clinical(ledger: Ledger, study_id: int, values: Mapping[str, object], actor: str) -> None:
    """Set the named fields of `inference.case.Clinical`. None makes one unknown again."""
    before = json.loads(get(ledger, study_id)["clinical"])
    after = {name: value for name, value in (before | dict(values)).items() if value is not None}
    if after != before:
        ledger.update("studies", study_id, clinical=json.dumps(after, sort_keys=True))
        changes = [
            f"{name} = {after.get(name, 'unknown')}"
            for name in values
            if after.get(name) != before.get(name)
        ]
        events.record(ledger, study_id, "set clinical variables", ", ".join(changes), actor)
        look_again(ledger, study_id, time.time())


def forget_clinical(ledger: Ledger, study: Row) -> None:
    """The study has become another patient's."""
    if study["clinical"] != "{}":
        ledger.update("studies", study["id"], clinical="{}", clinical_from_file="{}")
        events.record(ledger, study["id"], "dropped the clinical variables", "another patient")


def has_earlier_scan(ledger: Ledger, study: Row, route: str) -> bool:
    """Without both dates, the study that came first counts as the earlier."""
    return bool(
        ledger.value(
            """SELECT 1 FROM studies s JOIN jobs j ON j.study_id = s.id AND j.route = ?4
               WHERE s.patient_key = ?1 AND ?1 != '' AND CASE
                   WHEN s.date IN ('', ?2) OR ?2 = '' THEN s.id < ?3 ELSE s.date < ?2 END""",
            study["patient_key"],
            study["date"],
            study["id"],
            route,
        )
    )


def of_same_patient(ledger: Ledger, study: Row, route: str) -> list[int]:
    return ledger.column(
        """SELECT s.id FROM studies s JOIN jobs j ON j.study_id = s.id AND j.route = ?3
           WHERE s.patient_key = ?1 AND ?1 != '' AND s.id != ?2 AND s.has_files""",
        study["patient_key"],
        study["id"],
        route,
    )


def refresh_state(ledger: Ledger, study_id: int) -> None:
    """Sum up the study's jobs and routing's last decisions."""
    jobs = ledger.rows("SELECT state, reason FROM jobs WHERE study_id = ?", study_id)
    decisions = json.loads(get(ledger, study_id)["decisions"])
    parts = [(State(job["state"]), job["reason"]) for job in jobs]
    parts += [(State.WAITING, d["reason"]) for d in decisions if d["action"] == "wait"]
    if not parts:
        parts = [(State.IGNORED, " ".join(dict.fromkeys(d["reason"] for d in decisions))[:500])]
    state, reason = min(parts, key=lambda part: list(State).index(part[0]))
    ledger.update("studies", study_id, state=state, reason=reason)


def count_by_state(ledger: Ledger) -> dict[str, int]:
    counts = ledger.rows("SELECT state, count(*) AS n FROM studies GROUP BY state")
    return dict.fromkeys(map(str, State), 0) | {row["state"]: row["n"] for row in counts}


def search(ledger: Ledger, text: str, state: str, limit: int, offset: int = 0) -> list[Row]:
    """The most recently active studies that hold each word of `text`."""
    fields = "patient_name || ' ' || patient_id || ' ' || accession || ' ' || date || ' ' || "
    fields += "description || ' ' || uid"
    words = text.replace("^", " ").split()[:8]
    conditions = [f"instr(lower({fields}), lower(?))"] * len(words) + ["state = ?"] * bool(state)
    # For a rare word, reading the table in its own order beats walking an index.
    order = "+active_at" if words else "active_at"
    return ledger.rows(
        f"""SELECT * FROM studies WHERE id IN (
                SELECT id FROM studies WHERE {" AND ".join(conditions) or 1}
                ORDER BY {order} DESC LIMIT ? OFFSET ?) ORDER BY active_at DESC""",
        *words,
        *filter(None, [state]),
        limit,
        offset,
    )
