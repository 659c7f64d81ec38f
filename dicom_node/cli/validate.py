"""`dicom-node validate`: bundles on an outside cohort."""

import json
from pathlib import Path
from typing import Annotated

import typer

from dicom_node.cli import cohort_options as shared
from dicom_node.cli.options import AsJson, ConfigFile
from inference.errors import InputError


def validate(
    table: shared.TableFile,
    bundles: Annotated[list[str], typer.Argument(help="Folders, or names of installed bundles.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the report.")],
    id_column: shared.IdColumn = None,
    label_column: shared.LabelColumn = None,
    positive: shared.Positive = None,
    skip_seen: Annotated[
        bool, typer.Option("--skip-seen", help="Leave out cases that a bundle was trained on.")
    ] = False,
    tracer: shared.Tracer = None,
    workers: shared.Workers = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Test bundles on cases that they were not trained on, by site and beside IPI or readers."""
    from dicom_node.config import load_config
    from dicom_node.tasks.measuring import measure
    from inference.models.bundle import find_bundle
    from inference.training.cohorts.cohort import read_cohort
    from inference.training.extraction.table import cases_folder
    from inference.training.reports.document import check_folder, interval, write_document
    from inference.training.reports.validation import validation_document
    from inference.training.validation.predictors import score_cohort
    from inference.training.validation.results import validate as validate_panel

    if table.is_dir():
        raise InputError(f"{table} is a folder. Name the cohort's file first, then the bundles.")
    check_folder(out)
    site = load_config(config)
    models = [find_bundle(name, site.models_dir) for name in bundles]
    route = models[0].route
    panel = score_cohort(
        read_cohort(table, route, id_column, label_column, positive, outcome=models[0].outcome),
        models,
        lambda cases, pins: measure(cases, route, site, cases_folder(table), tracer, pins, workers),
        skip_seen,
    )
    shared.tell_exclusions(panel.excluded)
    results = validate_panel(panel)
    document = validation_document(panel, results)
    report = write_document(document, out)
    if as_json:
        typer.echo(json.dumps({**document.results, "report": str(report)}, indent=2))
        return
    if results.demonstration:
        typer.echo("DEMONSTRATION: trained on synthetic data.")
    typer.echo("\n".join(document.summary))
    for predictor in results.predictors:
        typer.echo(f"{predictor.name}: AUC {interval(predictor.overall.auc)}")
    typer.echo(f"Report: {report}")
