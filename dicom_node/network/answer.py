"""A destination's answer to one object, whichever protocol carried it."""

from dataclasses import dataclass
from enum import Enum, auto

from dicom_node.runtime.terminal import printable

ALREADY_STORED = 0x0111  # Duplicate SOP Instance. Two different results never share a UID.
_MOST_COMMENT_CHARACTERS = 200


class Verdict(Enum):
    """Whether a destination stored an object and, if not, whether another try may help."""

    STORED = auto()
    LATER = auto()  # It may well be taken another time.
    REFUSED = auto()  # Something about the object itself is not wanted.
    UNKNOWN = auto()  # It went out, and no answer came.
    UNSENT = auto()  # The destination could not be reached, or would not listen.


@dataclass(frozen=True)
class Answer:
    """A destination's verdict on one object, and what it said about it."""

    verdict: Verdict
    detail: str = ""  # Our own words, such as "status A700". They are safe to log.
    comment: str = ""  # The destination's words. They may name the patient: never log them.
    retry_after_s: float | None = None  # How long the destination asked us to leave it alone


class Unreachable(Exception):
    """Nothing can be exchanged with a peer now. The message names the cause and the cure."""


class Unanswered(Unreachable):
    """A peer has stopped answering, and may have acted on what it was last sent."""


def from_status(status: int, comment: str = "") -> Answer:
    """Turn a C-STORE status and its error comment into an answer (PS3.4 B.2.3, PS3.7 Annex C)."""
    if status == 0:
        return Answer(Verdict.STORED)
    if status >> 12 == 0xB or status in (0x0001, 0x0107, 0x0116, ALREADY_STORED):
        return Answer(Verdict.STORED, f"warning {status:04X}", one_line(comment))
    is_final = status >> 8 == 0xA9 or status >> 12 == 0xC or status in (0x0117, 0x0122, 0x0124)
    verdict = Verdict.REFUSED if is_final else Verdict.LATER
    return Answer(verdict, f"status {status:04X}", one_line(comment))


def one_line(comment: str) -> str:
    """Cut a peer's free text down to one short, printable line."""
    return printable(" ".join(comment.split()))[:_MOST_COMMENT_CHARACTERS]
