"""Lines for a terminal."""


def say(line: str) -> None:
    """Print a line that may quote a header, without the control codes that could be in one."""
    print("".join(filter(str.isprintable, line)), flush=True)
