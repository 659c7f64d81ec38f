"""The node's steady clock, which goes on evenly when somebody sets the machine's clock.

It starts as the time of day, and parts from that only by the steps that the machine's clock takes.
Deadlines and ages use it. Times that people read come from the machine's clock.
"""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

# Across a reboot, a long pause cannot be told from a wrong clock. Counting a day of it at most
# may remove files late, but never much too early.
_LONGEST_PAUSE_S = 86_400
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


@dataclass(frozen=True)
class ClockReading:
    """What the steady clock and the machine's two clocks showed at one moment."""

    steady: float
    wall: float
    monotonic: float
    boot_id: str  # Monotonic times compare only within one boot. Empty if the system names none.

    @classmethod
    def after(cls, last: ClockReading | None) -> ClockReading:
        """Read the clocks, going on from a reading that any process may have taken before."""
        wall, monotonic, boot_id = time.time(), time.monotonic(), _boot_id()
        if last is None:
            return cls(wall, wall, monotonic, boot_id)
        if boot_id and boot_id == last.boot_id:
            passed_s = monotonic - last.monotonic
        else:
            passed_s = min(wall - last.wall, _LONGEST_PAUSE_S)
        return cls(last.steady + max(passed_s, 0), wall, monotonic, boot_id)

    def now(self) -> float:
        """Return the steady clock's present time. The reading must be this process's own."""
        return self.steady + time.monotonic() - self.monotonic

    def renewed(self) -> ClockReading:
        """Return a reading of the present. The reading must be this process's own."""
        return ClockReading(self.now(), time.time(), time.monotonic(), self.boot_id)


@cache
def _boot_id() -> str:
    return _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else ""
