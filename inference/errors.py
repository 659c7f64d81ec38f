"""The ways in which work ends without a number."""

UNSPECIFIED = "unspecified"
"""The reason code of a decline that names none."""


class Decline(Exception):
    """No number can be given. The message names the cause and the cure, and never the patient.

    `code` names the cause for programs, such as "no_weight", and stays the same when the message
    is reworded. Causes with different cures have different codes.
    """

    def __init__(self, message: str, code: str = UNSPECIFIED) -> None:
        super().__init__(message)
        self.code = code


class WrongAnatomy(Decline):
    """The pixels show something that the route does not take. Silent unless it was asked for."""


class NothingDrawn(Decline):
    """A contour object lists the ROI, but the ROI is blank."""


class ToolFailure(Exception):
    """An outside program failed. That says nothing of the study, so the job is tried again.

    The message may be shown to users, and never names the patient.
    """


class InputError(Exception):
    """A file or value that a user gave cannot be used. The message says what to change."""
