"""A destination's answer to one object, whichever protocol carried it."""

from dataclasses import dataclass
from enum import Enum, auto


class Verdict(Enum):
    """Whether a destination stored an object and, if not, whether another try may help."""

    STORED = auto()
    LATER = auto()  # It may well be taken another time.
    REFUSED = auto()  # Something about the object itself is not wanted.


@dataclass(frozen=True)
class Answer:
    """A destination's verdict on one object, with a short explanation for the console."""

    verdict: Verdict
    detail: str = ""


class Unreachable(Exception):
    """Nothing can be exchanged with a peer now. The message names the cause and the cure."""


def from_status(status: int) -> Answer:
    """Turn a C-STORE status into an answer (PS3.4 B.2.3 and PS3.7 Annex C)."""
    if status == 0:
        return Answer(Verdict.STORED)
    if status >> 12 == 0xB or status in (0x0001, 0x0107, 0x0111, 0x0116):  # 0111: it has it.
        return Answer(Verdict.STORED, f"warning {status:04X}")
    is_final = status >> 8 == 0xA9 or status >> 12 == 0xC or status in (0x0117, 0x0122, 0x0124)
    return Answer(Verdict.REFUSED if is_final else Verdict.LATER, f"status {status:04X}")
