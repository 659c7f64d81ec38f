"""Frees disk space. What awaits analysis or delivery is never removed."""

import time

from dicom_node.config.tables import Retention
from dicom_node.ledger import events, instances, outbox, revisions, segments, studies, trash
from dicom_node.ledger.database import Ledger
from dicom_node.runtime import logs
from dicom_node.runtime.disk import free_gb
from dicom_node.scheduling.index import discard_segment

_DAY_S = 86_400
_LONG_JOB_S = 3600  # A job may have kept a superseded segment from the sweeps of this long.


def sweep(ledger: Ledger, retention: Retention, last_sweep_at: float) -> None:
    """Remove superseded copies, studies past their time, and more while the disk is filling."""
    with ledger.transaction():
        for segment in segments.superseded(ledger, last_sweep_at - _LONG_JOB_S):
            discard_segment(ledger, segment)
    trash.empty(ledger)
    expired_at = time.time() - retention.days * _DAY_S
    while _purge_oldest(ledger, expired_at, "older than retention.days"):
        pass
    while free_gb(ledger.data_dir) < max(retention.keep_free_gb, retention.refuse_below_gb):
        if not _purge_oldest(ledger, time.time() - retention.grace_min * 60, "the disk is filling"):
            break


def _purge_oldest(ledger: Ledger, idle_since: float, why: str) -> bool:
    """Remove the files of the oldest finished study, and tell whether there was one."""
    if not studies.oldest_removable_id(ledger, idle_since):  # Asked first without the write lock
        return False
    with ledger.transaction():
        if not (study_id := studies.oldest_removable_id(ledger, idle_since)):
            return False
        for segment in segments.names_of_study(ledger, study_id):
            discard_segment(ledger, segment)
        instances.delete_of_study(ledger, study_id)
        revisions.discard_files(ledger, study_id)
        outbox.withdraw(ledger, study_id, events.NODE)  # What was refused cannot be retried now.
        studies.update(ledger, study_id, has_files=False, purged_at=time.time())
        events.record(ledger, study_id, "removed the files", why)
    trash.empty(ledger)
    logs.info("study purged", study=study_id, cause=why)
    return True


def remove_unpublished_results(ledger: Ledger) -> None:
    """Delete result files that a crash kept from the ledger. Call it only while no job runs."""
    in_use = revisions.files_in_use(ledger)
    for path in (ledger.data_dir / revisions.FOLDER).glob("*.results"):
        if path.name not in in_use:
            path.unlink()
