"""What the commands that read a cohort share: options, and how they tell of cases left out."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from inference.training.cohorts.cohort import Exclusion

TableFile = Annotated[Path, typer.Argument(help="A cohort file or a feature table: CSV or xlsx.")]
IdColumn = Annotated[
    str | None, typer.Option("--id", metavar="COLUMN", help="The column of case IDs.")
]
LabelColumn = Annotated[
    str | None, typer.Option("--label", metavar="COLUMN", help="The column of outcomes.")
]
Positive = Annotated[
    str | None,
    typer.Option(
        metavar="LABEL",
        help="Your label for progression, amyloid, myeloma or melanoma, if it is not 1 or yes.",
    ),
]
Tracer = Annotated[str | None, typer.Option(help="For cases whose images and row name none.")]
Workers = Annotated[
    int | None, typer.Option(min=1, help="Processes that measure. Default: one a core, up to 8.")
]


def tell_exclusions(excluded: Iterable["Exclusion"]) -> None:
    """Print each row that was left out, with the reason, on standard error."""
    for case in excluded:
        typer.echo(f"Row {case.row} is left out: {case.reason}", err=True)
