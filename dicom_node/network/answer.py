"""What a destination says to an object."""

from dataclasses import dataclass
from enum import Enum, auto


class Verdict(Enum):
    STORED = auto()
    LATER = auto()  # It may well be taken another time.
    REFUSED = auto()  # Something about the object itself is not wanted.


@dataclass(frozen=True)
class Answer:
    verdict: Verdict
    detail: str = ""


class Unreachable(Exception):
    """Nothing can be sent now. The message names the cause and the cure."""


def from_status(status: int) -> Answer:
    """After PS3.4 B.2.3 and PS3.7 C. The peer's comment is left out: it may name the patient."""
    if status == 0:
        return Answer(Verdict.STORED)
    if status >> 12 == 0xB or status in (0x0001, 0x0107, 0x0111, 0x0116):  # 0111: it has it.
        return Answer(Verdict.STORED, f"warning {status:04X}")
    is_final = status >> 8 == 0xA9 or status >> 12 == 0xC or status in (0x0117, 0x0122, 0x0124)
    return Answer(Verdict.REFUSED if is_final else Verdict.LATER, f"status {status:04X}")
