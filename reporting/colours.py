"""One colour for each role, in the capture and in the SEG.

The hues are Okabe and Ito's (Color Universal Design, 2008), made brighter for a dark screen.
"""

from inference.figures import Role

Colour = tuple[int, int, int]

ROLE_COLOURS: dict[Role, Colour] = {
    Role.LESION: (255, 84, 24),
    Role.SET_ASIDE: (40, 150, 255),
    Role.DOUBTFUL: (255, 225, 40),
    Role.REFERENCE: (60, 230, 200),
    Role.OTHER: (190, 110, 170),
}
