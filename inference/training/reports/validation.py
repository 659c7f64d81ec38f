"""A validation as tables and figures."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from math import isnan

import numpy as np

from inference.models.evidence import auc_text
from inference.tabular.tables import Value
from inference.training.cohorts.splits import labels_of
from inference.training.reports import plots
from inference.training.reports.document import (
    Document,
    Plot,
    ReportTable,
    Section,
    as_json,
    exclusions,
    interval,
    number,
    p_value,
)
from inference.training.stats import roc
from inference.training.stats.survival import KaplanMeier
from inference.training.validation.embedding import embed
from inference.training.validation.predictors import Panel, PredictorKind
from inference.training.validation.prognosis import RiskGroups
from inference.training.validation.results import Comparison, Performance, Validation, sites_of

MOST_WEIGHTS = 40
_ENDPOINTS = {"progression": "Free of progression", "survival": "Overall survival"}


def validation_document(panel: Panel, validation: Validation) -> Document:
    """Return the report of a validation."""
    models = [result for result in validation.predictors if result.kind is PredictorKind.MODEL]
    overall = {result.name: result.overall for result in validation.predictors}
    return Document(
        f"Validation of {', '.join(model.name for model in models)}",
        [
            f"{validation.cases} cases, {validation.events} of them with {validation.outcome}. "
            f"Left out: {len({case.row for case in validation.excluded})}. "
            "Intervals are 95% confidence intervals.",
            *validation.notes,
        ],
        validation.demonstration,
        [
            _discrimination(panel, validation),
            thresholds(overall),
            calibration({model.name: model.overall for model in models}),
            _sites(panel, validation),
            _survival(
                validation.survival, [one.name for one in panel.of_kind(PredictorKind.INDEX)]
            ),
            _agreement(validation),
            _inputs(panel, validation),
            _bundles(panel),
            exclusions(validation.excluded),
        ],
        as_json(validation),
        _predictions(panel),
    )


def auc_grid(title: str, performances: Mapping[str, Performance]) -> ReportTable:
    """Return a table of AUCs with their intervals."""
    rows = [
        (name, one.cases, one.events, interval(one.auc, 3)) for name, one in performances.items()
    ]
    return ReportTable(title, ("Predictor", "Cases", "Positive", "AUC"), rows)


def roc_plots(title: str, curves: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> list[Plot]:
    """Return the plot of the ROC curves that are defined, if any is."""
    defined = {name: pair for name, pair in curves.items() if roc.has_both_classes(pair[0])}
    return [Plot(title, plots.roc_curves(defined))] if defined else []


def weight_plots(model: str, coefficients: Mapping[str, float] | None) -> list[Plot]:
    """Return the plot of a model's largest coefficients, if it has any."""
    if not coefficients:
        return []
    largest = sorted(coefficients.items(), key=lambda term: -abs(term[1]))[:MOST_WEIGHTS]
    quantity = "Log-odds for each unit of the term (one SD, in a trained model)"
    return [Plot(f"Feature weights of {model}", plots.bars(dict(largest), quantity))]


def _operating_points(
    title: str, points: Iterable[tuple[str, roc.OperatingPoint | None]]
) -> ReportTable:
    """Return a table of accuracy, sensitivity, specificity and predictive values."""
    columns = ("Predictor", "Threshold", "Accuracy", "Sensitivity", "Specificity", "PPV", "NPV")
    rows = [
        (
            name,
            f"{point.threshold:.3g}",
            *map(interval, (point.accuracy, point.sensitivity, point.specificity)),
            *map(interval, (point.ppv, point.npv)),
        )
        for name, point in points
        if point
    ]
    return ReportTable(title, columns, rows)


def thresholds(performances: Mapping[str, Performance]) -> Section:
    """Return the section on accuracy at each predictor's own threshold and at Youden's."""
    own = ((name, one.at_own_threshold) for name, one in performances.items())
    youden = ((name, one.at_youden_threshold) for name, one in performances.items())
    return Section(
        "Accuracy",
        "A model's own threshold was fixed in its training. Youden's is the best for these "
        "very cases, so it flatters. Predictive values hold for this cohort's prevalence.",
        [
            _operating_points("At its own threshold", own),
            _operating_points("At Youden's threshold", youden),
        ],
    )


def calibration(performances: Mapping[str, Performance]) -> Section:
    """Return the section that compares predicted with observed risk."""
    models = {name: one.calibration for name, one in performances.items() if one.calibration}
    columns = ("Model", "Slope", "Intercept", "Mean error", "Brier score", "Predicted", "Observed")
    rows = [
        (
            name,
            interval(one.slope),
            interval(one.intercept),
            *(number(v, 3) for v in (one.mean_error, one.brier, one.mean_predicted, one.observed)),
        )
        for name, one in models.items()
    ]
    return Section(
        "Calibration",
        "A slope under 1 means that the model is too sure of itself, and an intercept under 0 that "
        "its probabilities are too high. The mean error is between predicted and observed, over "
        "the plotted groups.",
        [
            ReportTable("Predicted and observed", columns, rows),
            Plot("Calibration plot", plots.calibration(models)),
        ],
    )


def _comparisons(title: str, comparisons: Sequence[Comparison]) -> ReportTable:
    """Return a table of DeLong tests."""
    rows = [
        (one.first, one.second, one.cases, number(one.delong.difference, 3), p_value(one.delong.p))
        for one in comparisons
    ]
    return ReportTable(title, ("First", "Second", "Cases", "Difference in AUC", "P"), rows)


def _discrimination(panel: Panel, validation: Validation) -> Section:
    """Return the section with AUCs, ROC curves and paired tests."""
    curves = {
        one.name: (panel.labels[one.known], one.scores[one.known]) for one in panel.predictors
    }
    return Section(
        "Discrimination",
        "Intervals and two-sided tests are DeLong's, not corrected for their number.",
        [
            auc_grid("AUC", {result.name: result.overall for result in validation.predictors}),
            *roc_plots("ROC curves", curves),
            _comparisons("Paired DeLong tests", validation.paired),
        ],
    )


def _sites(panel: Panel, validation: Validation) -> Section:
    """Return the section that gives the results of each site."""
    sites = list(sites_of(panel))
    each = {
        f"{result.name} at {site}": result.by_site[site]
        for site in sites
        for result in validation.predictors
        if site in result.by_site
    }
    aucs = {
        result.name: {site: one.auc for site, one in result.by_site.items()}
        for result in validation.predictors
    }
    own = ((name, one.at_own_threshold) for name, one in each.items())
    return Section(
        "By site",
        "A site with cases of one class has no AUC.",
        [
            *([Plot("AUC by site", plots.aucs_by_site(sites, aucs))] if sites else []),
            auc_grid("AUC by site", each),
            _comparisons("Independent DeLong tests", validation.between_sites),
            _operating_points("At its own threshold, by site", own),
        ],
    )


def _survival(results: Sequence[RiskGroups], indices: Sequence[str]) -> Section:
    """Return the section with the Kaplan-Meier curves of the risk groups."""
    columns = (
        *("Predictor", "Cut-off", "From", "Low risk: events", "Low risk: at two years"),
        *("High risk: events", "High risk: at two years", "Log-rank P"),
    )
    parts: list[ReportTable | Plot] = []
    for endpoint, quantity in _ENDPOINTS.items():
        found = [groups for groups in results if groups.endpoint == endpoint]
        parts.append(ReportTable(quantity, columns, [_survival_row(groups) for groups in found]))
        # Each model is drawn beside the index, with matched groups where there are any.
        curves: dict[str, tuple[KaplanMeier, KaplanMeier]] = {}
        for groups in found:
            curves.setdefault(groups.predictor, (groups.low_risk.curve, groups.high_risk.curve))
        index = {name: curves.pop(name) for name in indices if name in curves}
        parts += (
            Plot(f"{quantity}: {name}", plots.kaplan_meier({name: pair} | index, quantity))
            for name, pair in curves.items()
        )
    return Section(
        "Two-year survival",
        "Kaplan-Meier estimates, of the same cases as above. A model's curves are of the groups "
        "that match the clinical index's in size, where that is known.",
        parts,
    )


def _survival_row(groups: RiskGroups) -> list[str]:
    """Return the table row of one pair of risk groups."""
    cells = [groups.predictor, groups.rule, f"{groups.cutoff:.3g}"]
    for group in (groups.low_risk, groups.high_risk):
        cells += [f"{group.events} of {group.cases}", interval(group.event_free)]
    return [*cells, p_value(groups.log_rank.p)]


def _agreement(validation: Validation) -> Section:
    """Return the section on agreement between readers, contours and volumes."""
    rows = [
        (f"ICC of {one.model} on two readers' contours", one.cases, number(one.icc, 3))
        for one in validation.contours
    ]
    if readers := validation.readers:
        name = f"Fleiss' kappa of {', '.join(readers.readers)}"
        rows.append((name, readers.cases, number(readers.fleiss_kappa, 3)))
    figures = []
    if volumes := validation.volumes:
        dice = roc.Estimate(volumes.dice_median, *volumes.dice_quartiles)
        limits = volumes.difference_ml
        facts = {
            "Dice of automatic and reference masks: median (quartiles)": interval(dice),
            "Automatic − reference TMTV, mL: bias (limits of agreement)": interval(
                roc.Estimate(limits.bias, limits.low, limits.high), 1
            ),
            "Share of TMTVs within 10% or 10 mL": interval(volumes.within_10_percent_or_ml),
        }
        rows += [(name, volumes.cases, text) for name, text in facts.items()]
        picture = plots.differences(volumes.automatic_ml, volumes.reference_ml, limits)
        figures.append(Plot("Bland-Altman plot of TMTV", picture))
    return Section(
        "Agreement",
        "",
        [ReportTable("Readers and volumes", ("Of", "Cases", "Value"), rows), *figures],
    )


def _inputs(panel: Panel, validation: Validation) -> Section:
    """Return the section with each model's t-SNE plot and feature weights."""
    site_of = {
        member.id: site
        for site, inside in sites_of(panel).items()
        for member in compress(panel.members, inside)
    }
    parts = []
    for model, measured in zip(panel.of_kind(PredictorKind.MODEL), panel.measured, strict=True):
        if model.bundle and (embedded := embed(model.bundle, measured)):
            members, points = embedded
            sites = [site_of.get(member.id, "All cases") for member in members]
            picture = plots.scatter(points, sites, labels_of(members))
            parts.append(Plot(f"t-SNE of the inputs of {model.name}", picture))
    for result in validation.predictors:
        parts += weight_plots(result.name, result.coefficients)
    text = "Cases that cluster by site, and not by class, point to a difference in acquisition."
    return Section("What the models see", text, parts)


def _bundles(panel: Panel) -> Section:
    """Return the section that identifies the validated bundles."""
    rows = [
        (model.name, bundle.version, bundle.source, auc_text(bundle), bundle.checksum[:16])
        for model in panel.of_kind(PredictorKind.MODEL)
        if (bundle := model.bundle)
    ]
    columns = ("Model", "Version", "Source", "Cross-validated AUC in training", "Checksum")
    return Section("Models", "", [ReportTable("Bundles", columns, rows)])


def _predictions(panel: Panel) -> list[dict[str, Value]]:
    """Return a row of `predictions.csv` for each case."""
    rows: list[dict[str, Value]] = [
        {"id": member.id, "site": member.site, "label": member.label} for member in panel.members
    ]
    for predictor in panel.predictors:
        prefix = {PredictorKind.INDEX: "group_"}.get(
            predictor.kind, "predicted_" if predictor.bundle else ""
        )
        for row, score in zip(rows, predictor.scores.tolist(), strict=True):
            row[prefix + predictor.name] = None if isnan(score) else score
    return rows
