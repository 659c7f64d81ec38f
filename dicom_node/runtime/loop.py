"""A thread that works when it is woken, and that knows whether its work is moving."""

import threading
import time
from collections.abc import Callable

from dicom_node.runtime import logs

_PAUSE_AFTER_FAULT_S = 1.0


class Loop:
    """A thread that calls `step` at the start, after each `wake`, and while it returns True.

    With `every_s` it also wakes by itself after each pause of that length.
    """

    def __init__(
        self, name: str, step: Callable[[], bool | None], every_s: float | None = None
    ) -> None:
        self._step, self._every_s = step, every_s
        self._woken = threading.Event()
        self._step_began_at: float | None = None
        self._fault = ""  # Why the last step raised, if it did
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self._run, name=name, daemon=True)

    def wake(self) -> None:
        """Have the thread call `step` soon. A wake during a step causes one more step."""
        self._woken.set()

    def stop(self) -> None:
        """Ask the thread to end after its current step, without waiting for it."""
        self.stopping.set()
        self.wake()

    def problem(self, longest_step_s: float) -> str | None:
        """Say whether the thread has ended, has failed its last step, or hangs in this one."""
        name, began_at = self.thread.name, self._step_began_at
        if not self.thread.is_alive():
            return f"the {name} has ended"
        if self._fault:
            return f"the {name} fails: {self._fault}"
        if began_at is not None and time.monotonic() - began_at > longest_step_s:
            return f"the {name} hangs"
        return None

    def _run(self) -> None:
        while not self.stopping.is_set():
            self._woken.clear()
            if not self._try_step() and not self.stopping.is_set():
                self._woken.wait(self._every_s)

    def _try_step(self) -> bool:
        """Take one step, and tell whether the next is due at once. A fault pauses the thread."""
        self._step_began_at = time.monotonic()
        try:
            has_more, self._fault = bool(self._step()), ""
        except Exception as error:
            logs.fault("step failed", thread=self.thread.name)
            has_more, self._fault = True, logs.cause_of(error) or type(error).__name__
            self.stopping.wait(_PAUSE_AFTER_FAULT_S)
        self._step_began_at = None
        return has_more
