"""`dicom-node analyze` makes results from files, without a running node."""

from pathlib import Path
from typing import Annotated

import typer

from dicom_node.cli.options import AskedRoute, AskedTracer, ConfigFile, Paths


def analyze(
    paths: Paths,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the results are written.")],
    route: AskedRoute = None,
    tracer: AskedTracer = None,
    clinical: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Clinical variables, in place of node.clinical_file."),
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Make the node's results from files. Exits 0 if something was reported, and 1 if not."""
    from dicom_node.runtime import logs, memory

    logs.set_up()
    with memory.loading():
        from dicom_node.config import load_config
        from dicom_node.tasks.analysis import analyze_files

        has_reported = analyze_files(paths, out, route, tracer, clinical, load_config(config))
    raise typer.Exit(0 if has_reported else 1)
