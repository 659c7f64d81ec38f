"""Puts a count into words."""


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 object" or "2 objects"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
