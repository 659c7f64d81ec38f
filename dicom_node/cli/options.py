"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        help="The configuration. Without it: ./config.toml, or the defaults if there is none.",
    ),
]


def actor() -> str:
    """Who is at the command line, for the audit trail."""
    import getpass

    return f"{getpass.getuser()} (command line)"
