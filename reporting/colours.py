"""Gives each role of a region one colour, in the capture and in the SEG.

The colours stay apart for readers with protanopia, deuteranopia or tritanopia. A test checks that.
"""

from inference.figures import Role

Colour = tuple[int, int, int]

ROLE_COLOURS: dict[Role, Colour] = {
    Role.LESION: (255, 84, 24),
    Role.COUNTED_IN_DOUBT: (221, 68, 170),
    Role.SET_ASIDE: (40, 150, 255),
    Role.DOUBTFUL: (255, 225, 40),
    Role.SMALL: (153, 204, 102),
    Role.REFERENCE: (60, 230, 200),
    Role.OTHER: (130, 60, 255),
}


def web_colour(role: Role) -> str:
    """Return a role's colour as a web page writes it, such as "#ff5418"."""
    return f"#{bytes(ROLE_COLOURS[role]).hex()}"
