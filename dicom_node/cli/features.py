"""`dicom-node features`: a cohort's images to a table."""

from pathlib import Path
from typing import Annotated

import typer

from dicom_node.cli import cohort_options as shared
from dicom_node.cli.options import ConfigFile


def features(
    cohort: Annotated[Path, typer.Argument(help="A CSV or xlsx file with a row for each case.")],
    route: Annotated[str, typer.Option(help="The route to measure with, such as lymphoma.")],
    out: Annotated[Path, typer.Option(metavar="TABLE", help="The CSV or xlsx file to write.")],
    id_column: shared.IdColumn = None,
    tracer: shared.Tracer = None,
    bundle: Annotated[
        str | None, typer.Option(help="Measure only this bundle's inputs, as it pins them.")
    ] = None,
    workers: shared.Workers = None,
    config: ConfigFile = None,
) -> None:
    """Measure each case of a cohort as the node would. Run it again to resume.

    Exits 1 if no case could be measured.
    """
    from dicom_node.config import load_config
    from dicom_node.tasks.measuring import measure
    from inference.models.bundle import find_bundle
    from inference.training.cohorts.cohort import Exclusion, read_cohort
    from inference.training.extraction.table import cases_folder, check_table, write_features

    site = load_config(config)
    check_table(out, cohort)
    cases = read_cohort(cohort, route, id_column, need_labels=False)
    pinning = find_bundle(bundle, site.models_dir) if bundle else None
    extraction = measure(cases, route, site, cases_folder(out), tracer, pinning, workers)
    failures = extraction.failures
    failed = [Exclusion(m.row, m.id, failures[m.id]) for m in cases.members if m.id in failures]
    left_out = sorted([*cases.excluded, *failed], key=lambda case: case.row)
    shared.tell_exclusions(left_out)
    if not extraction.cases:
        typer.echo("No case could be measured, so no table was written.", err=True)
        raise typer.Exit(1)
    written = write_features(out, cases, extraction)
    count = len(extraction.cases)
    typer.echo(f"Measured {count} of {count + len(left_out)} cases: {', '.join(map(str, written))}")
