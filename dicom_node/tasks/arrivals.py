"""Watches from outside the node how much of a pulled study really reaches it."""

import time

from dicom_node.ledger import instances, segments
from dicom_node.ledger.database import Ledger

_POLL_S = 0.1
_INDEXING_S = 1.0  # The node enters arrivals into the ledger in batches, well within this time.


class ArrivalWatch:
    """Counts the instances of a study that the node has received since the watch was made."""

    def __init__(self, ledger: Ledger, study_id: int) -> None:
        self._ledger, self._study_id = ledger, study_id
        self._before = self._places()
        self.count = 0

    def has_grown(self) -> bool:
        """Update `count`, and tell whether more has come since the last call."""
        previous, self.count = self.count, len(self._places() - self._before)
        return self.count > previous

    def wait_for_the_rest(self, announced: int, patience_s: float) -> bool:
        """Wait until the study has arrived. Return False if it stalls for `patience_s` first.

        Some archives answer a C-MOVE first and send afterwards. `announced` is the archive's own
        count, or 0. It may never be reached, because the node does not keep its own results.
        """
        grown_at = time.monotonic()
        while True:
            if self.has_grown():
                grown_at = time.monotonic()
            is_under_way = not self.count or segments.has_open(self._ledger, self._study_id)
            quiet_s = max(patience_s if is_under_way else 0, _INDEXING_S)
            if 0 < announced <= self.count:
                return True
            if time.monotonic() - grown_at > quiet_s:
                return not is_under_way
            time.sleep(_POLL_S)

    def _places(self) -> set[tuple[str, int]]:
        """Return where each instance lies in the spool. A copy that comes again lies elsewhere."""
        return {
            (row.segment, row.start) for row in instances.of_study(self._ledger, self._study_id)
        }
