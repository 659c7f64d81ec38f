"""Names the MR sequences: as keys of `Case.volumes`, and in words for readers."""

from typing import Literal, get_args

SequenceName = Literal["t1", "t1c", "t2", "t2fs", "dwi", "adc", "other"]
SEQUENCE_NAMES: tuple[str, ...] = get_args(SequenceName)

# Each sequence's label and phrase. The others are written as their names in capitals.
_WORDS = {
    "t1c": ("T1 with contrast", "contrast T1"),
    "t2fs": ("T2 fat-suppressed", "fat-suppressed T2"),
    "other": ("Other sequence", "an unrecognised sequence"),
}


def sequence_label(name: str) -> str:
    """Return a sequence's name as a heading or label, such as "T1 with contrast"."""
    return _WORDS[name][0] if name in _WORDS else name.upper()


def sequence_phrase(name: str) -> str:
    """Return a sequence's name for use within a sentence, such as "contrast T1"."""
    return _WORDS[name][1] if name in _WORDS else name.upper()
