"""Fits and cross-validates a logistic recipe. Each step is fitted again in every outer fold."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import expit

from inference.errors import InputError
from inference.models.bundle import Bundle, ProbabilityCalibration
from inference.models.card import Card
from inference.models.logistic import FeatureTransform, Logistic, Term
from inference.training.recipes.samples import FOLDS, Samples
from inference.training.recipes.selection import Selection
from inference.training.stats.calibration import calibrate
from inference.training.stats.regression import LogisticFit, coefficient_errors
from inference.training.stats.roc import auc, operating_point, youden_threshold

LEAST_PATIENTS = 7  # Of each class, so that each inner fold of each outer fold has one

Progress = Callable[[int, int], object]
"""Takes the steps done, and the steps in all."""
Forms = Mapping[str, tuple[FeatureTransform, float | None]]
"""How features enter a model: each one's transform, and the cut-off of that."""


@dataclass(frozen=True)
class LogisticRecipe:
    """A way to choose features and fit a logistic model to them."""

    name: str
    select: Callable[[Samples, int], Selection]
    repeats: int  # Of the outer folds
    forms: Forms = field(default_factory=dict)  # With none, it selects among all features.
    meaning_of_zero: str = "a feature whose logarithm is taken is 0"  # Why such a case is left out
    recalibrates: bool = True  # On its out-of-fold scores, which show how much too sure it is
    method: str = ""  # How it chooses features, as a sentence of a methods section

    def untransformed(self) -> LogisticRecipe:
        """Return the recipe with its features taken as they are."""
        return replace(self, forms=dict.fromkeys(self.forms, (FeatureTransform.NONE, None)))


@dataclass(frozen=True)
class OutOfFold:
    """One model's results on the cases that each fold left out."""

    fold_aucs: np.ndarray
    log_odds: np.ndarray  # A row for each repeat, a column for each case


@dataclass(frozen=True)
class LogisticTraining:
    """A logistic recipe's model, with its selection and its cross-validation."""

    model: Logistic
    errors: tuple[float, ...]  # The standard error of each term's coefficient
    calibration: ProbabilityCalibration
    card: Card
    threshold: float
    selection: Selection  # On all cases
    validation: Mapping[str, OutOfFold]  # For each of the selection's models
    folds: tuple[np.ndarray, ...]  # The rows that each outer fold tested on
    probabilities: np.ndarray  # Of the recipe's model, out of fold, shaped as `log_odds`

    def bundle(self, **fields: Any) -> Bundle:
        """Return the model as a bundle. `fields` must give its name, route, outcome and source."""
        own = {"logistic": self.model, "calibration": self.calibration, "card": self.card}
        return Bundle.model_validate(own | {"threshold": self.threshold} | fields)


def train_logistic(
    recipe: LogisticRecipe,
    samples: Samples,
    seed: int = 0,
    repeats: int | None = None,
    progress: Progress = lambda done, steps: None,
) -> LogisticTraining:
    """Cross-validate a recipe, fit it to all samples, and set its calibration and threshold."""
    repeats = repeats or recipe.repeats
    samples.require_patients(LEAST_PATIENTS)
    samples, terms = _candidates(recipe, samples)
    folds = list(samples.folds(seed, repeats))
    validation = _cross_validate(recipe, samples, seed, folds, progress)
    known = samples.known()
    selection = recipe.select(known, seed)

    model, unseen = next(iter(selection.models.values())), next(iter(validation.values()))
    labels, weights = np.tile(samples.labels, repeats), np.tile(samples.weights, repeats)
    if recipe.recalibrates:
        calibration = calibrate(unseen.log_odds.ravel(), labels, weights)
    else:
        calibration = ProbabilityCalibration(prevalence=np.average(labels, weights=weights))
    probabilities = expit(calibration.slope * unseen.log_odds + calibration.intercept)
    card = Card(
        recipe=recipe.name,
        seed=seed,
        cases=len(samples.labels),
        events=int(samples.labels.sum()),
        censored=len(samples.labels) - len(known.labels),
        cv_auc=float(np.nanmean(unseen.fold_aucs)),
        cv_auc_sd=float(np.nanstd(unseen.fold_aucs, ddof=1)),
        cv_method=f"{repeats} × {FOLDS} stratified folds",
    )
    threshold, card = with_threshold(card, labels, probabilities.ravel(), weights)
    errors = coefficient_errors(model, known.values, known.labels, known.weights)
    return LogisticTraining(
        _logistic(model, terms),
        tuple(errors.tolist()),
        calibration,
        card,
        threshold,
        selection,
        validation,
        tuple(test for _, test in folds),
        probabilities,
    )


def with_threshold(
    card: Card, labels: np.ndarray, out_of_fold: np.ndarray, weights: np.ndarray
) -> tuple[float, Card]:
    """Return Youden's threshold, and the card with the sensitivity and specificity there."""
    threshold = youden_threshold(labels, out_of_fold, weights)
    point = operating_point(labels, out_of_fold, threshold, weights)
    rates = {"sensitivity": point.sensitivity.value, "specificity": point.specificity.value}
    return threshold, card.model_copy(update=rates)


def _candidates(recipe: LogisticRecipe, samples: Samples) -> tuple[Samples, list[Term]]:
    """Return the transformed features, and for each a term that lacks only its coefficient."""
    if missing := [name for name in recipe.forms if name not in samples.names]:
        raise InputError(f"The recipe {recipe.name} needs {', '.join(missing)} of every case.")
    if recipe.forms:
        samples = samples.columns([samples.names.index(name) for name in recipe.forms])
    if not np.ptp(samples.values, axis=0).any():
        raise InputError("No feature differs between the cases, so there is nothing to learn from.")
    values, terms = samples.values.copy(), []
    for name, column in zip(samples.names, values.T, strict=True):
        transform, cutoff = recipe.forms.get(name, (FeatureTransform.NONE, None))
        extent = (column.min(), column.max())
        terms.append(
            Term(
                feature=name,
                coefficient=0,
                transform=transform,
                cutoff=cutoff,
                training_range=extent,
            )
        )
        if transform is not FeatureTransform.NONE:
            column[:] = [transform.apply(value, cutoff) for value in column]
    return replace(samples, values=values), terms


def _cross_validate(
    recipe: LogisticRecipe,
    samples: Samples,
    seed: int,
    folds: Sequence[tuple[np.ndarray, np.ndarray]],
    progress: Progress,
) -> dict[str, OutOfFold]:
    """Run the whole recipe in each outer fold, and return the results of each of its models."""
    steps, repeats = len(folds), len(folds) // FOLDS
    results: dict[str, OutOfFold] = {}
    for step, (fit, test) in enumerate(folds):
        for name, model in recipe.select(samples.rows(fit).known(), seed).models.items():
            if name not in results:
                results[name] = OutOfFold(np.empty(steps), np.empty((repeats, len(samples.labels))))
            log_odds = model.log_odds(samples.values[test])
            results[name].log_odds[step // FOLDS, test] = log_odds
            results[name].fold_aucs[step] = auc(
                samples.labels[test], log_odds, samples.weights[test]
            )
        progress(step + 1, steps)
    return results


def _logistic(model: LogisticFit, candidates: Sequence[Term]) -> Logistic:
    """Turn a fit into the model that a bundle stores."""
    fitted = np.column_stack([model.coefficients, model.centres, model.scales]).tolist()
    terms = tuple(
        candidates[column].model_copy(
            update={"coefficient": coefficient, "centre": centre, "scale": scale}
        )
        for column, (coefficient, centre, scale) in zip(model.columns, fitted, strict=True)
    )
    return Logistic(intercept=model.intercept, terms=terms)
