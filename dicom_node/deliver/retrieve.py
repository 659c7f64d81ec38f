"""Has an archive send a study to the node, and watches how much of it really arrives."""

import time

from dicom_node.config.model import Config
from dicom_node.deliver.dimse import Dimse
from dicom_node.ledger import events, instances, segments, studies
from dicom_node.ledger.database import Ledger
from dicom_node.ledger.state import State
from dicom_node.ledger.studies import StudyRow
from dicom_node.network import query
from dicom_node.network.answer import Unreachable

_POLL_S = 0.1
_INDEXING_S = 1.0  # The node enters arrivals into the ledger in batches, well within this time.


def announce_study(ledger: Ledger, uid: str) -> StudyRow:
    """Return the row of a study that is about to be retrieved, which is added if it is new."""
    study_id = studies.find_or_add(ledger, uid)
    if not events.timeline(ledger, study_id, 1):  # The first image changes this state.
        reason = "It was pulled, and nothing has come."
        studies.update(ledger, study_id, state=State.IGNORED, reason=reason)
    return studies.get(ledger, study_id)


def retrieve(ledger: Ledger, config: Config, name: str, study_id: int) -> tuple[int, str]:
    """Have an archive send a study. Return how many instances came, and what went wrong or ""."""
    destination, title = config.destinations[name], config.node.ae_title
    study_uid, arrivals = studies.get(ledger, study_id).uid, ArrivalWatch(ledger, study_id)
    try:
        with Dimse(config, destination).associate(query.SOP_CLASSES) as association:
            query.check_services(association)
            result = query.move(association, study_uid, title, arrivals.has_grown)
    except Unreachable as error:
        return 0, str(error)
    has_failed_outright = result.problem and not result.sent
    patience_s = 0 if has_failed_outright else destination.timeout_s
    if arrivals.wait_for_the_rest(result.sent, patience_s) or result.problem:
        return arrivals.count, result.problem
    if arrivals.count:
        return arrivals.count, "it reports success, but the transfer has stalled; pull it again"
    return 0, f"it reports success, but nothing came; {query.address_cure(title)}"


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
