"""`dicom-node train`: trains a bundle on a cohort, by a paper's recipe or the general one."""

from pathlib import Path
from typing import Annotated, Any

import typer

from dicom_node.cli import cohort_options as shared
from dicom_node.cli.options import AsJson, ConfigFile


def _for_networks(text: str) -> Any:
    """Return an option that the help lists under "Networks"."""
    return typer.Option(help=text, rich_help_panel="Networks (default: the recipe's own)")


def train(
    recipe: Annotated[
        str,
        typer.Argument(
            help="pet, clinical-pet or mip-cnn (lymphoma); inception3d, resnet3d or vgg3d "
            "(amyloid); spine-mr; sinonasal-mr; or general, for your own outcome on any route."
        ),
    ],
    table: shared.TableFile,
    out: Annotated[Path, typer.Option(metavar="BUNDLE", help="The bundle's folder.")],
    id: shared.IdColumn = None,
    label: shared.LabelColumn = None,
    positive: shared.Positive = None,
    time: shared.TimeColumn = None,
    event: shared.EventColumn = None,
    horizon: shared.Horizon = None,
    exclude_censored: shared.ExcludeCensored = False,
    outcome: Annotated[
        str | None,
        shared.outcome_option('Completes "probability of".', "--outcome", metavar="TEXT"),
    ] = None,
    classes: Annotated[
        tuple[str, str] | None,
        shared.outcome_option("The classes' names in reports.", metavar="POSITIVE NEGATIVE"),
    ] = None,
    assumption: Annotated[
        str | None, shared.outcome_option("Stands beside each answer.", metavar="TEXT")
    ] = None,
    route: Annotated[
        str | None, typer.Option(help="For general: the route whose features it takes.")
    ] = None,
    features: Annotated[
        str, typer.Option(metavar="A,B,C", help="For general: fit these, and select none.")
    ] = "",
    name: Annotated[str | None, typer.Option(help="In reports. Default: the folder's.")] = None,
    version: Annotated[str, typer.Option(help="The model's version, in reports.")] = "1",
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Of folds and weights.")] = 0,
    repeats: Annotated[
        int | None, typer.Option(min=1, max=1000, help="Of a logistic recipe's 5 outer folds.")
    ] = None,
    untransformed: Annotated[
        bool, typer.Option("--untransformed", help="No logarithms or cut-offs in the PET models.")
    ] = False,
    tracer: shared.Tracer = None,
    workers: shared.Workers = None,
    fine_tune: Annotated[str | None, _for_networks("Start from this bundle's weights.")] = None,
    epochs: Annotated[int | None, _for_networks("Passes over the training cases.")] = None,
    lesion_epochs: Annotated[int | None, _for_networks("Of MIP-CNN's first stage.")] = None,
    folds: Annotated[int | None, _for_networks("Folds to select among.")] = None,
    subsets: Annotated[int | None, _for_networks("The most balanced subsets, or 0.")] = None,
    batch_size: Annotated[int | None, _for_networks("Cases in a step.")] = None,
    learning_rate: Annotated[float | None, _for_networks("Adam's.")] = None,
    device: Annotated[str | None, _for_networks("cpu or cuda. Default: work.device.")] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Train and cross-validate a model. Its tables and plots go to BUNDLE.report."""
    options = dict(locals())  # Each option has the name of one of the function's arguments.
    from dicom_node.tasks import modelling

    del options["as_json"]
    shared.print_report(modelling.train(**options), as_json)
