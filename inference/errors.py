"""The ways in which work ends without a number."""


class Decline(Exception):
    """No number can be given. The message names the cause and the cure, and never the patient."""


class WrongAnatomy(Decline):
    """The pixels show something that the route does not take. Silent unless it was asked for."""


class NothingDrawn(Decline):
    """A contour's ROI is there, and blank."""


class InputError(Exception):
    """A file or value that a user gave cannot be used. The message says what to change."""
