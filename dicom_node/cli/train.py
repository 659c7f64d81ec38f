"""`dicom-node train`: a cohort to a bundle, by one of the papers' recipes."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dicom_node.cli import cohort_options as shared
from dicom_node.cli.options import AsJson, ConfigFile
from inference.errors import InputError

if TYPE_CHECKING:
    from inference.models.bundle import Bundle


def _for_networks(text: str) -> Any:
    """Return an option that the help lists under "Networks"."""
    return typer.Option(help=text, rich_help_panel="Networks (default: the recipe's own)")


def train(
    recipe: Annotated[
        str,
        typer.Argument(
            help="pet, clinical-pet or mip-cnn (lymphoma); inception3d, resnet3d or vgg3d "
            "(amyloid); spine-mr; sinonasal-mr."
        ),
    ],
    table: shared.TableFile,
    out: Annotated[Path, typer.Option(metavar="BUNDLE", help="The bundle's folder.")],
    id_column: shared.IdColumn = None,
    label_column: shared.LabelColumn = None,
    positive: shared.Positive = None,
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
    device: Annotated[str | None, _for_networks("cpu or cuda. Default: a GPU, if any.")] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Train and cross-validate a model. Its tables and plots go to BUNDLE.report."""
    from dicom_node.config import load_config
    from dicom_node.tasks.measuring import measure, progress_bar
    from inference.models.bundle import check_destination, find_bundle, save_bundle
    from inference.training.cohorts.cohort import read_cohort
    from inference.training.extraction.measured import with_inputs
    from inference.training.extraction.table import cases_folder
    from inference.training.recipes.book import find_recipe
    from inference.training.recipes.logistic import LogisticRecipe
    from inference.training.recipes.networks_options import NetworkOptions, NetworkRecipe
    from inference.training.recipes.train import fit_logistic_recipe, fit_network_recipe
    from inference.training.reports.document import check_folder, write_document
    from inference.training.reports.training import training_document

    declaring, chosen = find_recipe(recipe)
    route, logistic = declaring.name, chosen if isinstance(chosen, LogisticRecipe) else None
    options = NetworkOptions(
        seed, epochs, lesion_epochs, folds, subsets, batch_size, learning_rate, device
    )
    if logistic and (fine_tune or options != NetworkOptions(seed)):
        raise InputError(f"The recipe {recipe} is no network, so it takes no network options.")
    if (repeats and not logistic) or (untransformed and not (logistic and logistic.forms)):
        raise InputError("--repeats is for logistic recipes, and --untransformed for PET models.")
    if isinstance(chosen, NetworkRecipe):
        chosen.with_options(options)
    out = out.resolve()
    report_folder = out.with_name(f"{out.name}.report")
    check_destination(out)
    check_folder(report_folder)
    site = load_config(config)
    about = _identity(name, version, out) | {"preprocessing": site.settings_for(declaring).pinned()}
    base = find_bundle(fine_tune, site.models_dir) if fine_tune else None

    measured = with_inputs(
        read_cohort(table, route, id_column, label_column, positive),
        route,
        lambda cases, pins: measure(cases, route, site, cases_folder(table), tracer, pins, workers),
        names=(list(logistic.forms) or None) if logistic else [],
        bundle=base,
    )
    shared.tell_exclusions(measured.excluded)
    with progress_bar() as bar:
        task = bar.add_task("Training", total=None)

        def progress(done: int, steps: int) -> None:
            bar.update(task, completed=done, total=steps)

        if logistic:
            logistic = logistic.untransformed() if untransformed else logistic
            training = fit_logistic_recipe(
                declaring, logistic, measured, seed, repeats, progress, **about
            )
        else:
            assert isinstance(chosen, NetworkRecipe)
            training = fit_network_recipe(
                declaring, chosen, measured, options, base, progress, **about
            )
    shared.tell_exclusions(c for c in training.measured.excluded if c not in measured.excluded)

    bundle = save_bundle(training.bundle, out, training.weights)
    document = training_document(training, bundle)
    report = write_document(document, report_folder)
    if as_json:
        typer.echo(json.dumps({**document.results, "report": str(report)}, indent=2))
    else:
        fitted = (m for m in training.measured.members if m.id not in training.held_out)
        patients = len({member.patient for member in fitted})
        typer.echo(f"{_summary(bundle, patients)}\nBundle: {out}\nReport: {report}")


def _identity(name: str | None, version: str, out: Path) -> dict[str, Any]:
    """Return the bundle's name and version. Raises `InputError` if one is not allowed."""
    from inference.models.bundle import NAME_PATTERN

    name = name or re.sub(r"[^A-Za-z0-9._]+", "-", out.name)[:64].strip("._-")
    if not re.fullmatch(NAME_PATTERN, name):
        raise InputError("Give a --name of at most 64 letters, digits and inner dashes or dots.")
    if not 0 < len(version) <= 64:
        raise InputError("Give a --version of 1 to 64 characters.")
    return {"name": name, "version": version}


def _summary(bundle: "Bundle", patients: int) -> str:
    """Return what the command prints of a trained bundle."""
    from inference.models.evidence import auc_text

    card = bundle.card
    lines = [
        "DEMONSTRATION: it runs on synthetic patients only." * bundle.synthetic,
        f"{card.cases} cases of {patients} patients; {card.events} with {bundle.outcome.label}.",
        f"Features: {', '.join(bundle.inputs)}." * (not bundle.is_network),
        f"Cross-validated AUC {auc_text(bundle)} ({card.cv_method}).",
        f"Held-out AUC {card.held_out_auc:.2f}." if card.held_out_auc is not None else "",
        f"At the threshold {bundle.threshold:.3g}: sensitivity {card.sensitivity:.2f}, "
        f"specificity {card.specificity:.2f}.",
        *card.notes,
    ]
    return "\n".join(filter(None, lines))
