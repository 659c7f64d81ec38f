"""`dicom-node validate`: tests bundles on an outside cohort."""

from pathlib import Path
from typing import Annotated

import typer

from dicom_node.cli import cohort_options as shared
from dicom_node.cli.options import AsJson, ConfigFile


def validate(
    table: shared.TableFile,
    bundles: Annotated[list[str], typer.Argument(help="Folders, or names of installed bundles.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the report.")],
    id: shared.IdColumn = None,
    label: shared.LabelColumn = None,
    positive: shared.Positive = None,
    time: shared.TimeColumn = None,
    event: shared.EventColumn = None,
    horizon: shared.Horizon = None,
    exclude_censored: shared.ExcludeCensored = False,
    skip_seen: Annotated[
        bool, typer.Option("--skip-seen", help="Leave out cases that a bundle was trained on.")
    ] = False,
    tracer: shared.Tracer = None,
    workers: shared.Workers = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Test bundles on cases that they were not trained on, and record the result in them."""
    options = dict(locals())  # Each option has the name of one of the function's arguments.
    from dicom_node.tasks import modelling

    del options["table"], options["bundles"], options["as_json"]
    shared.print_report(modelling.validate(table, *bundles, **options), as_json)
