"""Writes the methods paragraph of a training or a validation, for a paper to start from."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.metadata import version

from inference.models.bundle import Bundle
from inference.training.cohorts.outcome import TimedOutcome
from inference.training.extraction.measured import MeasuredCohort
from inference.training.recipes.logistic import LogisticRecipe
from inference.training.recipes.train import Training
from inference.training.stats.regression import PRIOR_SD

_STATISTICS = (
    "AUCs have DeLong's 95% confidence intervals, and rates have Clopper-Pearson's. Calibration "
    "was assessed by its plot, slope and intercept, and clinical usefulness by net benefit."
)


def training_methods(training: Training, bundle: Bundle) -> str:
    """Return how a bundle was trained, with the software's version and the seed."""
    recipe, card = training.recipe, bundle.card
    if isinstance(recipe, LogisticRecipe):
        model = (
            f"{recipe.method} A logistic regression was fitted to the standardised features, with "
            f"a normal prior of SD {PRIOR_SD:g} on each coefficient. Every step was repeated "
            f"within each of {card.cv_method}."
        )
    else:
        model = (
            f"A network ({bundle.kind}) was trained in {card.cv_method} ({card.notes[0]}), and the "
            "one with the lowest validation loss was kept."
        )
    is_recalibrated = not isinstance(recipe, LogisticRecipe) or recipe.recalibrates
    sentences = [
        f"The model was developed with dicom-node {version('dicom-node')} (recipe {recipe.name}, "
        f"seed {card.seed}) on {card.cases} cases, {card.events} of them with "
        f"{bundle.outcome.label}.",
        *_data(training.measured),
        model.strip(),
        "All cases of a patient were kept on one side of every split.",
        "Probabilities were calibrated on the out-of-fold scores (Platt)." * is_recalibrated,
        "The cut-off is at Youden's index of the out-of-fold probabilities.",
        f"{card.held_out_cases} more cases were held out for testing." * bool(card.held_out_cases),
        _STATISTICS,
    ]
    return " ".join(filter(None, sentences))


def validation_methods(bundles: Sequence[Bundle], measured: MeasuredCohort, cases: int) -> str:
    """Return how bundles were validated, with the software's and the models' versions."""
    models = "; ".join(
        f"{bundle.name}, version {bundle.version}, checksum {bundle.checksum[:12]}"
        + ("" if bundle.card.seed is None else f", trained with seed {bundle.card.seed}")
        for bundle in bundles
    )
    sentences = [
        f"The validation used dicom-node {version('dicom-node')} on {cases} cases, with "
        f"coefficients and cut-offs fixed as trained ({models}).",
        *_data(measured),
        "Cases far outside a model's training range got no prediction, as in clinical use.",
        _STATISTICS,
        "AUCs were compared by DeLong's two-sided tests. Only t-SNE is random (seed 0).",
    ]
    return " ".join(sentences)


def _data(measured: MeasuredCohort) -> list[str]:
    """Return the sentences on where the inputs came from, and on missing and censored data."""
    extraction, outcome = measured.extraction, measured.cohort.outcome
    sentences = ["The features were read from a table that was measured elsewhere."]
    if extraction:
        masks = f", in {extraction.masks} masks" if extraction.masks else ""
        sentences = [f"The inputs were measured by the route {extraction.route}{masks}."]
    sentences.append("Cases that lacked an input were left out, and nothing was imputed.")
    if isinstance(outcome, TimedOutcome) and outcome.question.exclude_censored:
        sentences.append(
            "Patients whose follow-up ended before the horizon without the event were left out, "
            "which overstates the risk."
        )
    elif isinstance(outcome, TimedOutcome):
        sentences.append(
            "Censoring was accounted for by inverse-probability weights from the Kaplan-Meier "
            "estimate, which assumes that the length of follow-up is unrelated to the risk."
        )
    return sentences
