"""Frees disk space. What awaits analysis or delivery is never removed."""

import time

from dicom_node.config.tables import Retention
from dicom_node.ledger import events, outbox, revisions, trash
from dicom_node.ledger.database import Ledger
from dicom_node.runtime import logs
from dicom_node.runtime.disk import free_gb
from dicom_node.scheduling.index import discard_segment

_NO_OPEN_JOB = """NOT EXISTS (
    SELECT 1 FROM jobs WHERE study_id = s.id AND jobs.state IN ('queued', 'running'))"""

_OLDEST_FINISHED = f"""
    SELECT id FROM studies s
    WHERE has_files AND active_at < ? AND due_at IS NULL AND state != 'waiting'
        AND {_NO_OPEN_JOB}
        AND NOT EXISTS (SELECT 1 FROM segments WHERE study_id = s.id AND NOT closed)
        AND NOT EXISTS (
            SELECT 1 FROM outbox WHERE study_id = s.id AND outbox.state IN ('held', 'pending'))
    ORDER BY active_at LIMIT 1"""

_SUPERSEDED_SEGMENTS = f"""
    SELECT name FROM studies s JOIN segments ON study_id = s.id
    WHERE has_files AND active_at > ? AND closed AND {_NO_OPEN_JOB}
        AND NOT EXISTS (SELECT 1 FROM instances WHERE segment = name)"""


def sweep(ledger: Ledger, retention: Retention, since: float) -> None:
    """`since` is when the last sweep began."""
    with ledger.transaction():
        # All their instances have come again. A long job may have kept them from the last sweep.
        for segment in ledger.column(_SUPERSEDED_SEGMENTS, since - 3600):
            discard_segment(ledger, segment)
    trash.empty(ledger)
    while _purge_oldest(ledger, time.time() - retention.days * 86400, "older than retention.days"):
        pass
    while free_gb(ledger.data_dir) < max(retention.keep_free_gb, retention.refuse_below_gb):
        if not _purge_oldest(ledger, time.time() - retention.grace_min * 60, "the disk is filling"):
            break


def _purge_oldest(ledger: Ledger, before: float, why: str) -> bool:
    if not ledger.value(_OLDEST_FINISHED, before):
        return False
    with ledger.transaction():
        if not (study_id := ledger.value(_OLDEST_FINISHED, before)):
            return False
        for segment in ledger.column("SELECT name FROM segments WHERE study_id = ?", study_id):
            discard_segment(ledger, segment)
        own = "file IS NOT NULL AND revision_id IN (SELECT id FROM revisions WHERE study_id = ?)"
        for file in ledger.column(f"SELECT DISTINCT file FROM objects WHERE {own}", study_id):
            trash.put(ledger, revisions.FOLDER, file)
        ledger.run(f"UPDATE objects SET file = NULL WHERE {own}", study_id)
        outbox.withdraw(ledger, study_id, events.NODE)  # What was refused cannot be retried now.
        for table in ("instances", "series"):
            ledger.run(f"DELETE FROM {table} WHERE study_id = ?", study_id)
        ledger.update("studies", study_id, has_files=False, purged_at=time.time())
        events.record(ledger, study_id, "removed the files", why)
    trash.empty(ledger)
    logs.info("study purged", study=study_id, cause=why)
    return True


def remove_orphans(ledger: Ledger) -> None:
    """Result files whose job was overtaken by a crash. Only while no job runs."""
    known = set(ledger.column("SELECT DISTINCT file FROM objects WHERE file IS NOT NULL"))
    for path in (ledger.data_dir / revisions.FOLDER).glob("*.results"):
        if path.name not in known:
            path.unlink()
