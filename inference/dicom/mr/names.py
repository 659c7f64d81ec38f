"""The names of MR sequences, which are the keys of `Case.volumes`, and their words for readers."""

from typing import Literal, get_args

SequenceName = Literal["t1", "t1c", "t2", "t2fs", "dwi", "adc", "other"]
SEQUENCE_NAMES: tuple[str, ...] = get_args(SequenceName)

# As a label, and within a sentence. The rest read as their names in capitals.
_WORDS = {
    "t1c": ("T1 with contrast", "contrast T1"),
    "t2fs": ("T2 fat-suppressed", "fat-suppressed T2"),
    "other": ("Other sequence", "an unrecognised sequence"),
}


def sequence_label(name: str) -> str:
    return _WORDS[name][0] if name in _WORDS else name.upper()


def sequence_phrase(name: str) -> str:
    """A decline's key hashes its reason, so these words stay as they are."""
    return _WORDS[name][1] if name in _WORDS else name.upper()
