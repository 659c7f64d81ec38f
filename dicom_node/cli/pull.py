"""`dicom-node pull` fetches studies from the PACS."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from dicom_node.cli.options import AskedRoute, AskedTracer, ConfigFile, actor

_DATES = ["%Y-%m-%d", "%Y%m%d"]


def pull(
    accession: Annotated[
        list[str] | None, typer.Option(metavar="NUMBER", help="May be given several times.")
    ] = None,
    since: Annotated[
        datetime | None, typer.Option(formats=_DATES, metavar="DATE", help="The first study date.")
    ] = None,
    until: Annotated[
        datetime | None,
        typer.Option(formats=_DATES, metavar="DATE", help="The last study date; today without it."),
    ] = None,
    cohort: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table with an accession or study_uid column."),
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="NAME", help="The destination to ask, if there are several."
        ),
    ] = None,
    route: AskedRoute = None,
    tracer: AskedTracer = None,
    hold: Annotated[
        bool, typer.Option("--hold", help="Keep the results until released in the console.")
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also write each study to a folder here, for a cohort."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what is found.")] = False,
    limit: Annotated[int, typer.Option(min=1, help="Refuse to fetch more studies.")] = 1000,
    config: ConfigFile = None,
) -> None:
    """Fetch studies from the PACS into the running node. Exits 1 unless all of them came."""
    from dicom_node.config import load_config
    from dicom_node.runtime import logs
    from dicom_node.runtime.terminal import say
    from dicom_node.tasks.pull import Order, cohort_queries, pull_studies
    from inference.errors import InputError

    logs.set_up()
    if sum(map(bool, (accession, since, cohort))) != 1 or (until and not since):
        raise InputError("Give one of --accession, --since (with --until) or --cohort.")
    if since:
        until = until or datetime.now()
        if until < since:
            raise InputError("--until lies before --since.")
        queries = [("StudyDate", f"{since:%Y%m%d}-{until:%Y%m%d}")]
    elif cohort:
        queries = cohort_queries(cohort)
    else:
        queries = [("AccessionNumber", number.strip()) for number in accession or ()]
    order = Order(actor(), source, route, tracer, hold, out, dry_run, limit)
    has_failed = False
    for is_good, line in pull_studies(load_config(config), queries, order):
        say(line)
        has_failed |= not is_good
    raise typer.Exit(int(has_failed))
