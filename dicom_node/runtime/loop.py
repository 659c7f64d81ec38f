"""A thread that works when it is woken."""

import threading
from collections.abc import Callable

from dicom_node.runtime import logs

_PAUSE_AFTER_FAULT_S = 1.0


class Loop:
    """Calls `step` once at the start and after each `wake`, and again while it returns True."""

    def __init__(self, name: str, step: Callable[[], bool]) -> None:
        self._step = step
        self._woken = threading.Event()
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self._run, name=name, daemon=True)

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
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
