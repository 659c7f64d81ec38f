"""Prints text from headers and file names safely to a terminal."""


def printable(line: str) -> str:
    """Remove the control codes that a header or a file's name could bring into a line."""
    return "".join(filter(str.isprintable, line))


def say(line: str) -> None:
    """Print a line at once, without its control codes."""
    print(printable(line), flush=True)
