"""Lines for a terminal."""


def printable(line: str) -> str:
    """Without the control codes that a header or a file's name could hold."""
    return "".join(filter(str.isprintable, line))


def say(line: str) -> None:
    print(printable(line), flush=True)
