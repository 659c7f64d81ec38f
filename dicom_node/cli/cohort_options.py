"""The options of the commands that read a cohort, and how those commands print their results."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from dicom_node.tasks.modelling import ModelReport


def outcome_option(text: str, *names: str, metavar: str | None = None) -> Any:
    """Return an option that the help lists under "Outcome"."""
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel="Outcome")


TableFile = Annotated[Path, typer.Argument(help="A cohort file or a feature table: CSV or xlsx.")]
IdColumn = Annotated[
    str | None, typer.Option("--id", metavar="COLUMN", help="The column of case IDs.")
]
LabelColumn = Annotated[
    str | None, outcome_option("The column of the two classes.", "--label", metavar="COLUMN")
]
Positive = Annotated[
    str | None,
    outcome_option(
        "Your value for the positive class or an event, if not 1 or yes.", metavar="LABEL"
    ),
]
TimeColumn = Annotated[
    str | None,
    outcome_option("The time or date of the event or last follow-up.", "--time", metavar="COLUMN"),
]
EventColumn = Annotated[
    str | None, outcome_option("Whether the event happened.", "--event", metavar="COLUMN")
]
Horizon = Annotated[
    float | None,
    outcome_option(
        "The event counts within this time. Default: the route's or model's.", metavar="MONTHS"
    ),
]
ExcludeCensored = Annotated[
    bool,
    outcome_option(
        "Leave out patients last seen before the horizon. It overstates the risk.",
        "--exclude-censored",
    ),
]
Tracer = Annotated[str | None, typer.Option(help="For cases whose images and row name none.")]
Workers = Annotated[
    int | None, typer.Option(min=1, help="Processes that measure. Default: one a core, up to 8.")
]


def print_report(found: "ModelReport", as_json: bool) -> None:
    """Print the summary of a training or validation, or all its results as JSON."""
    results = {**found.results, "report": str(found.report)}
    typer.echo(json.dumps(results, indent=2) if as_json else found.summary)
