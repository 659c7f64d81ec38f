"""Asks the measuring process, which it starts when a user comes and replaces when it dies."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dicom_node.config.model import Config
from dicom_node.console.review.subjects import ResultSubject, SeriesSubject
from dicom_node.jobs.process import Allowance, JobFailed, Unavailable, WorkerProcess
from inference.errors import InputError

MOST_WAITING = 4  # Further questions are turned away, so that they hold up no other page.


@dataclass(frozen=True)
class Question:
    """A call of one method of an open result or series. It holds all that is needed to open it."""

    subject: ResultSubject | SeriesSubject
    reader: str
    method: str
    arguments: tuple[Any, ...]


class NotMeasured(Exception):
    """A fault of the machine has left a question unanswered. The message is fit for the reader."""


class Measurer:
    """The one process that holds the open studies of all readers, as the console sees it."""

    def __init__(self, config: Config) -> None:
        self._process = WorkerProcess("dicom_node.console.review.desk")
        self._allowance = Allowance(config.work.timeout_s, config.work.memory_gb)
        self._turn, self._places = threading.Lock(), threading.Semaphore(MOST_WAITING)

    def warm_up(self) -> None:
        """Start the process in the background, unless it is running."""
        if not (self._process.is_alive or self._turn.locked()):
            threading.Thread(target=self._start, name="measurer", daemon=True).start()

    def _start(self) -> None:
        with self._turn, suppress(Unavailable):
            self._process.prepare(())

    def ask(self, question: Question) -> Any:
        """Return the answer to a question. Raises `InputError` or `NotMeasured`."""
        if not self._places.acquire(blocking=False):
            raise NotMeasured("The node is busy with other readers. Try again in a moment.")
        try:
            with self._turn:
                self._process.prepare(())
                answer = self._process.ask(question, self._allowance)
        except (JobFailed, Unavailable) as fault:
            raise NotMeasured(f"This could not be measured: {fault}. Try again.") from None
        finally:
            self._places.release()
        if isinstance(answer, InputError):
            raise answer
        return answer
