"""A thread that works when it is woken."""

import threading
from collections.abc import Callable

from dicom_node.runtime import logs

_PAUSE_AFTER_FAULT_S = 1.0


class Loop:
    """A thread that calls `step` at the start, after each `wake`, and while it returns True."""

    def __init__(self, name: str, step: Callable[[], bool]) -> None:
        self._step = step
        self._woken = threading.Event()
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self._run, name=name, daemon=True)

    def wake(self) -> None:
        """Have the thread call `step` soon. A wake during a step causes one more step."""
        self._woken.set()

    def stop(self) -> None:
        """Ask the thread to end after its current step, without waiting for it."""
        self.stopping.set()
        self.wake()

    def _run(self) -> None:
        while not self.stopping.is_set():
            self._woken.clear()
            try:
                if not self._step() and not self.stopping.is_set():
                    self._woken.wait()
            except Exception:
                logs.fault("step failed", thread=self.thread.name)
                self.stopping.wait(_PAUSE_AFTER_FAULT_S)
