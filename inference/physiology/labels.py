"""The two things that the network says of a place: whose uptake it is, and which organ is there."""

from enum import IntEnum


class UptakeSource(IntEnum):
    """What gives a place most of its uptake. The weights depend on this order."""

    BACKGROUND = 0  # Muscle, marrow, blood and noise
    LESION = 1
    BRAIN = 2
    HEART = 3
    KIDNEYS = 4
    URETERS = 5
    BLADDER = 6
    LIVER = 7  # With the spleen
    INJECTION_SITE = 8
    URINE_OUTSIDE_THE_BODY = 9
    BOWEL = 10  # With the stomach
    MOUTH_OR_THROAT = 11
    THYROID = 12
    BROWN_FAT = 13

    @property
    def words(self) -> str:
        """Its name in a report."""
        return self.name.lower().replace("_", " ")


class Organ(IntEnum):
    """An organ, healthy or not, whatever its uptake. The weights depend on this order."""

    NONE = 0
    SPLEEN = 1
    KIDNEYS = 2
    LIVER = 3
    BLADDER = 4
    LUNGS = 5
    BRAIN = 6
    HEART = 7
    BLOOD_POOL = 8  # The aorta in the chest
