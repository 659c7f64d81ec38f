"""Erases studies from the disk and the ledger, at a user's request or when they are old."""

import re
from collections.abc import Sequence

from dicom_node.ledger import erasure, events, revisions, scans, segments
from dicom_node.ledger.database import Ledger
from dicom_node.scheduling.index import discard_segment


def erase_studies(ledger: Ledger, study_ids: Sequence[int], action: str, actor: str) -> None:
    """Delete some studies' rows and put their files in the trash. Call this in a transaction.

    Deleted rows can still be read from the ledger's file until `Ledger.scrub` has run.
    """
    _blank_searches(ledger, study_ids)
    for study_id in study_ids:
        for segment in segments.names_of_study(ledger, study_id):
            discard_segment(ledger, segment)
        revisions.discard_files(ledger, study_id)
        scans.discard_folder(ledger, study_id)
        erasure.delete_study(ledger, study_id)
    numbers = ", ".join(map(str, study_ids))
    events.record(ledger, None, action, f"studies {numbers}", actor)


def _blank_searches(ledger: Ledger, study_ids: Sequence[int]) -> None:
    """Blank each search in the audit trail that has a word of these studies' names or numbers."""
    words = _words(" ".join(erasure.identifiers(ledger, study_id) for study_id in study_ids))
    for event_id, text in erasure.searches(ledger).items():
        if words & _words(text):
            erasure.blank_search(ledger, event_id)


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\s^=,]+", text.casefold()))
