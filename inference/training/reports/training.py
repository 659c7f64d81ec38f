"""A training as the papers' tables and figures."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from scipy.special import expit

from inference.models.bundle import Bundle
from inference.models.describe import describe
from inference.tabular.tables import Value
from inference.training.cohorts.splits import labels_of
from inference.training.recipes.logistic import Trained
from inference.training.recipes.train import Training
from inference.training.reports import plots
from inference.training.reports.document import (
    Document,
    Plot,
    ReportTable,
    Section,
    as_json,
    exclusions,
    number,
    p_value,
)
from inference.training.reports.validation import (
    auc_grid,
    calibration,
    roc_plots,
    thresholds,
    weight_plots,
)
from inference.training.stats import roc
from inference.training.validation.results import coefficients, performance

MOST_FREQUENT = 25


def training_document(training: Training, bundle: Bundle) -> Document:
    """Return the report of a training. `bundle` is the training's, as it was saved."""
    parts = {"Out of fold": training.out_of_fold, "Held out": training.held_out}
    curves = {name: _curve(training, values) for name, values in parts.items() if values}
    performances = {
        name: performance(*curve, bundle.threshold, is_probability=True)
        for name, curve in curves.items()
    }
    comparison = _comparison(training)
    return Document(
        f"Training of {bundle.name}",
        [
            "Out-of-fold figures are of cases that a fold's model had not seen. The threshold and "
            "any calibration were set on them, so only held-out cases or an outside cohort "
            "can test those. Intervals are 95% confidence intervals."
        ],
        bundle.synthetic,
        [
            Section(
                "The bundle", "", [ReportTable("Model card", ("Item", "Value"), describe(bundle))]
            ),
            Section(
                "Discrimination",
                "The card's AUC is the mean over the folds, and is the one to quote. This one is "
                "of each case's mean over the repeats, which is often a little higher.",
                [auc_grid("AUC", performances), *roc_plots("ROC curves", curves)],
            ),
            _comparison_section(comparison),
            Section(
                "Features",
                "Of the final model, which is fitted on all training cases.",
                [*weight_plots(bundle.name, coefficients(bundle)), *_selection(training.logistic)],
            ),
            thresholds(performances),
            calibration(performances),
            exclusions(training.measured.excluded),
        ],
        as_json(_results(training, bundle) | {"comparison": comparison}),
        _predictions(training, parts),
    )


def _curve(training: Training, values: Mapping[str, float]) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels and predictions of the cases that `values` has."""
    members = [member for member in training.measured.members if member.id in values]
    return labels_of(members), np.array([values[member.id] for member in members])


def _results(training: Training, bundle: Bundle) -> dict[str, Any]:
    """Return the facts of a training that `results.json` holds."""
    facts = ("name", "route", "tracer", "synthetic", "threshold", "high_risk_cutoff", "checksum")
    return {
        "bundle": str(bundle.path),
        **{name: getattr(bundle, name) for name in facts},
        "outcome": bundle.outcome.label,
        **bundle.card.model_dump(),
        "inputs": bundle.inputs,
        "excluded": training.measured.excluded,
    }


@dataclass(frozen=True)
class _Compared:
    """The cross-validated AUC of one of the models that a recipe compares."""

    model: str
    features: int
    cv_auc: float
    cv_auc_sd: float
    p: float  # Against the recipe's model


def _comparison(training: Training) -> list[_Compared]:
    """Compare the recipe's model with the others that its selection fitted."""
    if not training.logistic or len(training.logistic.validation) == 1:
        return []
    labels, _ = _curve(training, training.out_of_fold)
    results = training.logistic.validation
    scores = {name: expit(result.log_odds).mean(axis=0) for name, result in results.items()}
    ours = next(iter(scores))
    return [
        _Compared(
            name,
            len(training.logistic.selection.models[name].columns),
            float(np.nanmean(result.fold_aucs)),
            float(np.nanstd(result.fold_aucs, ddof=1)),
            np.nan if name == ours else roc.delong_paired(labels, scores[name], scores[ours]).p,
        )
        for name, result in results.items()
    ]


def _comparison_section(comparison: list[_Compared]) -> Section:
    """Return the section with the table of compared models."""
    columns = ("Model", "Features", "Cross-validated AUC", "SD", "P")
    rows = [
        (one.model, one.features, number(one.cv_auc, 3), number(one.cv_auc_sd, 3), p_value(one.p))
        for one in comparison
    ]
    return Section(
        "The paper's comparison",
        "The bundle holds the first model. P is of DeLong's paired test against it, on the "
        "out-of-fold probabilities; the folds share training cases, so take it as a guide.",
        [ReportTable("Models compared", columns, rows)],
    )


def _selection(trained: Trained | None) -> Iterator[ReportTable | Plot]:
    """Yield the tables and plots that show how the features were selected."""
    selection = trained.selection if trained else None
    if selection and selection.frequency:
        frequent = dict(islice(selection.frequency.items(), MOST_FREQUENT))
        yield Plot("The most frequent features", plots.bars(frequent, "Share of the 50 selections"))
    if selection and selection.searches:
        searches = selection.searches.items()
        rows = [(name, s.normaliser, s.selector, len(s.model.columns)) for name, s in searches]
        yield ReportTable(
            "The best combinations", ("Sequence", "Normaliser", "Selector", "Features"), rows
        )
        for name, search in searches:
            curves = {", ".join(steps): aucs for steps, aucs in search.aucs.items()}
            yield Plot(f"AUC by number of features: {name}", plots.auc_by_feature_count(curves))


def _predictions(
    training: Training, parts: Mapping[str, Mapping[str, float]]
) -> list[dict[str, Value]]:
    """Return a row of `predictions.csv` for each case."""
    return [
        {"id": m.id, "site": m.site, "label": m.label, "part": part, "predicted": values[m.id]}
        for m in training.measured.members
        for part, values in parts.items()
        if m.id in values
    ]
