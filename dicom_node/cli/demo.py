"""`dicom-node demo` shows every route on synthetic studies."""

from pathlib import Path
from typing import Annotated

import typer


def demo(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where the studies and their results are written.")
    ] = Path("demo-output"),
) -> None:
    """Send a synthetic study for each route through a node and a small PACS, on loopback."""
    import logging
    import signal

    from dicom_node.demo.tour import run_demo
    from dicom_node.runtime import logs

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Tidy up as on Ctrl-C.
    logs.set_up(logging.WARNING)
    raise typer.Exit(0 if run_demo(out) else 1)
