"""Frees disk space. No study under analysis and no held or pending result is ever removed."""

import math
import time
from functools import partial

from dicom_node.config.model import Config
from dicom_node.ledger import erasure, events, instances, revisions, segments, studies, trash
from dicom_node.ledger.database import Ledger, is_ledger_fault
from dicom_node.ledger.state import State
from dicom_node.ledger.studies import Removable
from dicom_node.revisions import journal, lost
from dicom_node.runtime import logs, reserve
from dicom_node.runtime.disk import free_gb
from dicom_node.scheduling.erase import erase_studies
from dicom_node.scheduling.index import discard_segment

_DAY_S = 86_400
_LONG_JOB_S = 3600  # A job may have kept a superseded segment from the sweeps of this long.
_LAST_RESORT = 2  # At this multiple of refuse_below_gb, the node is about to refuse studies.
_NO_ROOM_TO_WAIT = (
    "It was removed to make room while it waited. Send the images and the contour together."
)


class Sweeper:
    """Applies [retention] to the spool and the result files."""

    def __init__(self, ledger: Ledger, config: Config) -> None:
        self._ledger, self._retention = ledger, config.retention
        self._swept_at = self._erased_at = 0.0
        self._needs_scrub = False
        self._passed_over: list[int] = []  # The studies whose removal has raised
        routing = config.routing
        # A study that waits for longer than this waits for a contour, or a contour for its images.
        self._longest_short_wait_s = max(
            routing.quiet_s, routing.gap_s, routing.request_s, routing.reconstruction_s
        )

    def sweep(self) -> None:
        """Remove more and more while the disk is filling, then what is old or superseded."""
        ledger, started = self._ledger, self._ledger.now()
        self._make_room()
        identity_s = (self._retention.identity_days or math.inf) * _DAY_S
        expired_at = started - min(self._retention.days * _DAY_S, identity_s)
        for kind in (Removable.FINISHED, Removable.UNDELIVERED):
            while self._remove_oldest(kind, expired_at, "older than retention.days"):
                pass
        with ledger.transaction():
            for segment in segments.superseded(ledger, self._swept_at - _LONG_JOB_S):
                discard_segment(ledger, segment)
        trash.empty(ledger)
        reserve.fill(ledger.data_dir)
        self._swept_at = started
        # Erasing rewrites the whole ledger, so it is done once a day unless the limit is short.
        if started - self._erased_at >= min(_DAY_S, identity_s / 10):
            self._erase_studies(started - identity_s)
            self._erased_at = started

    def _erase_studies(self, idle_since: float) -> None:
        """Erase the patients who last came before a time. The journal keeps their revisions."""
        ledger = self._ledger
        with ledger.transaction():
            if expired := erasure.expired_ids(ledger, idle_since):
                erase_studies(ledger, expired, "forgot old studies", events.NODE)
                journal.reconcile(ledger)
        if expired:
            logs.info("studies forgotten", studies=len(expired))
        if expired or self._needs_scrub:
            self._needs_scrub = bool(obstacle := ledger.scrub())
            if obstacle:
                logs.warning("the ledger keeps traces until the next erasure", cause=obstacle)
            trash.empty(ledger)

    def _make_room(self) -> None:
        """Remove studies while too little is free, those first that will be missed least."""
        retention = self._retention
        wanted_gb = max(retention.keep_free_gb, retention.refuse_below_gb, reserve.NEEDED_GB)
        needed_gb = max(retention.refuse_below_gb * _LAST_RESORT, reserve.NEEDED_GB)
        idle_since = self._ledger.now() - retention.grace_min * 60
        for kind, line_gb in (
            (Removable.FINISHED, wanted_gb),
            (Removable.PARTLY_DELIVERED, wanted_gb),
            (Removable.WAITING_LONG, wanted_gb),
            (Removable.UNDELIVERED, needed_gb),
        ):
            while free_gb(self._ledger.data_dir) < line_gb:
                if not self._remove_oldest(kind, idle_since, "the disk is filling"):
                    break

    def _remove_oldest(self, kind: Removable, idle_since: float, why: str) -> bool:
        """Remove the files of the oldest study of a kind, and tell whether there was one."""
        ledger = self._ledger
        far_off = ledger.now() + self._longest_short_wait_s
        oldest = partial(
            studies.oldest_removable_id, ledger, kind, idle_since, far_off, self._passed_over
        )
        if not (study_id := oldest()):  # Asked first without the write lock
            return False
        try:
            with reserve.lent(ledger.data_dir):
                with ledger.transaction():
                    if oldest() != study_id:
                        return True
                    remove_files(ledger, study_id, why)
                trash.empty(ledger)
        except Exception as error:
            if is_ledger_fault(error) or isinstance(error, OSError):
                raise
            logs.fault("study cannot be removed", study=study_id)
            self._passed_over.append(study_id)
        else:
            logs.info("study purged", study=study_id, cause=why)
        return True


def remove_files(ledger: Ledger, study_id: int, why: str) -> None:
    """Put a study's images in the trash, and its results too unless they are held or pending."""
    study, is_owed = studies.get(ledger, study_id), studies.is_owed(ledger, study_id)
    for segment in segments.names_of_study(ledger, study_id):
        discard_segment(ledger, segment)
    instances.delete_of_study(ledger, study_id)
    if not is_owed:
        lost.discard_results(ledger, study_id)
    studies.update(
        ledger,
        study_id,
        has_files=False,
        has_only_results=is_owed,
        purged_at=time.time(),
        purged_after_revision=studies.newest_revision_id(ledger, study_id),
    )
    if study.due_at is not None:
        ended = {"action": "ignore", "reason": _NO_ROOM_TO_WAIT}
        decisions = [one | ended if one["action"] == "wait" else one for one in study.decisions]
        studies.update(ledger, study_id, decisions=decisions, due_at=None)
        studies.refresh_state(ledger, study_id)
        if studies.get(ledger, study_id).state is State.IGNORED:
            studies.update(ledger, study_id, reason=_NO_ROOM_TO_WAIT)
    events.record(ledger, study_id, "removed the images" if is_owed else "removed the files", why)


def remove_unpublished_results(ledger: Ledger) -> None:
    """Delete result files that a crash kept from the ledger. Call it only while no job runs."""
    in_use = revisions.files_in_use(ledger)
    for path in (ledger.data_dir / revisions.FOLDER).glob("*.results"):
        if path.name not in in_use:
            path.unlink()
