"""The thread that enters arrivals into the ledger and plans the studies that are due."""

import sqlite3
import threading
from collections.abc import Callable

from dicom_node.config.model import Config
from dicom_node.ledger import studies
from dicom_node.ledger.database import Ledger
from dicom_node.ledger.studies import State
from dicom_node.runtime import logs
from dicom_node.runtime.loop import Loop
from dicom_node.scheduling import index
from dicom_node.scheduling.clinical import ClinicalWatch
from dicom_node.scheduling.plan import plan
from dicom_node.spool.arrival import Arrival, Closed

_BATCH = 128


class Planner:
    """Arrivals that can complete nothing wait for a batch or a sweep, and share a commit."""

    def __init__(self, ledger: Ledger, config: Config, on_planned: Callable[[], None]) -> None:
        self._ledger, self._config, self._on_planned = ledger, config, on_planned
        self._clinical = ClinicalWatch(ledger, config.node.clinical_file)
        self._news: list[Arrival | Closed] = []
        self._lock = threading.Lock()
        self.loop = Loop("planner", self._step)

    def notify(self, news: Arrival | Closed, is_urgent: bool) -> None:
        with self._lock:
            self._news.append(news)
        if is_urgent or len(self._news) >= _BATCH:
            self.loop.wake()

    def _step(self) -> bool:
        if news := self._news[:]:
            index.enter(self._ledger, self._config, news)
            with self._lock:  # Only now: if the disk was full, the next step tries again.
                del self._news[: len(news)]
        self._clinical.refresh()
        due = studies.due(self._ledger, limit=8)
        for study_id in due:
            self._plan(study_id)
            self._on_planned()
        return bool(due)

    def _plan(self, study_id: int) -> None:
        try:
            with self._ledger.transaction():
                self._clinical.apply(study_id)
                plan(self._ledger, self._config, study_id)
        except sqlite3.OperationalError:
            raise
        except Exception as error:  # One odd study must not hold up the others.
            logs.fault("routing failed", study=study_id)
            reason = f"Routing failed with an internal error ({type(error).__name__})."
            self._ledger.update("studies", study_id, state=State.FAILED, reason=reason, due_at=None)
