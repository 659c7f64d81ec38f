"""The latest job in each slot of a study. Only these rows count tries."""

import time

from dicom_node.ledger import events, studies
from dicom_node.ledger.database import Ledger, Row
from dicom_node.ledger.studies import State
from inference.errors import InputError

_OPEN = "state IN ('queued', 'running')"


def in_slot(ledger: Ledger, study_id: int, slot: str) -> Row | None:
    return ledger.row("SELECT * FROM jobs WHERE study_id = ? AND slot = ?", study_id, slot)


def slots(ledger: Ledger, study_id: int) -> set[str]:
    return set(ledger.column("SELECT slot FROM jobs WHERE study_id = ?", study_id))


def drop(ledger: Ledger, study_id: int, slot: str) -> int:
    return ledger.run("DELETE FROM jobs WHERE study_id = ? AND slot = ?", study_id, slot)


def get(ledger: Ledger, job_id: int) -> Row | None:
    """None if the job's inputs have changed since."""
    return ledger.row("SELECT * FROM jobs WHERE id = ?", job_id)


def enqueue(ledger: Ledger, study_id: int, slot: str, route: str, key: str, spec: str) -> None:
    drop(ledger, study_id, slot)
    ledger.insert("jobs", study_id=study_id, slot=slot, route=route, input_key=key, spec=spec)


def cancel(ledger: Ledger, study_id: int) -> None:
    """Drop the study's unfinished jobs. The answer of a running one will be discarded."""
    ledger.run(f"DELETE FROM jobs WHERE study_id = ? AND {_OPEN}", study_id)


def oldest_queued(ledger: Ledger) -> Row | None:
    return ledger.row(f"SELECT * FROM jobs WHERE {_OPEN} AND state = 'queued' ORDER BY id LIMIT 1")


def set_state(ledger: Ledger, job: Row, state: State, reason: str = "", **more: object) -> None:
    ledger.update("jobs", job["id"], state=state, reason=reason, **more)
    studies.refresh_state(ledger, job["study_id"])


def requeue_interrupted(ledger: Ledger) -> None:
    """A job runs in another process, so the node's own end was not its fault."""
    with ledger.transaction():
        for job in ledger.rows(f"SELECT * FROM jobs WHERE {_OPEN} AND state = 'running'"):
            set_state(ledger, job, State.QUEUED, tries=job["tries"] - 1)


def run_again(ledger: Ledger, study_id: int, actor: str) -> None:
    """Analyse the study anew. Nothing is sent unless that gives another key."""
    if not studies.get(ledger, study_id)["has_files"]:
        raise InputError(f"The images of study {study_id} are no longer kept. Send it again.")
    with ledger.transaction():
        ledger.run("UPDATE jobs SET input_key = '' WHERE study_id = ?", study_id)
        studies.look_again(ledger, study_id, time.time())
        events.record(ledger, study_id, "ran again", actor=actor)


def forget_failures(ledger: Ledger, study_id: int) -> bool:
    """Let the next plan run the study's failed jobs again."""
    sql = "UPDATE jobs SET input_key = '' WHERE study_id = ? AND state = 'failed'"
    return bool(ledger.run(sql, study_id))


def failed_studies(ledger: Ledger) -> list[int]:
    return ledger.column("SELECT id FROM studies WHERE state = 'failed' AND has_files")
