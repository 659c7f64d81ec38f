"""The tables and plots of performance that both the training and the validation report have."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from inference.tabular.tables import Value
from inference.training.cohorts.cohort import Member
from inference.training.reports import plots
from inference.training.reports.document import Plot, ReportTable, Section, interval, number
from inference.training.stats import roc
from inference.training.validation.performance import DecisionCurve, Performance, Scored

MOST_WEIGHTS = 40


def auc_grid(title: str, performances: Mapping[str, Performance]) -> ReportTable:
    """Return a table of AUCs with their intervals."""
    is_censored = any(one.censored for one in performances.values())
    rows = [
        (name, one.cases, one.events, *[one.censored] * is_censored, interval(one.auc, 3))
        for name, one in performances.items()
    ]
    return ReportTable(
        title, ("Predictor", "Cases", "Positive", *["Censored"] * is_censored, "AUC"), rows
    )


def roc_plots(title: str, curves: Mapping[str, Scored]) -> list[Plot]:
    """Return the plot of the ROC curves that are defined, if any is."""
    defined = {name: scored for name, scored in curves.items() if scored.has_auc}
    return [Plot(title, plots.roc_curves(defined))] if defined else []


def weight_plots(model: str, coefficients: Mapping[str, float] | None) -> list[Plot]:
    """Return the plot of a model's largest coefficients, if it has any."""
    if not coefficients:
        return []
    largest = sorted(coefficients.items(), key=lambda term: -abs(term[1]))[:MOST_WEIGHTS]
    quantity = "Log-odds for each unit of the term (one SD, in a trained model)"
    return [Plot(f"Feature weights of {model}", plots.bars(dict(largest), quantity))]


def operating_points(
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
            operating_points("At its own threshold", own),
            operating_points("At Youden's threshold", youden),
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
            *([Plot("Calibration plot", plots.calibration(models))] if models else []),
        ],
    )


def decision_curves(curves: Mapping[str, DecisionCurve | None]) -> Section:
    """Return the section with the models' decision curves."""
    # Curves share a plot only if they are of the same cases, since "act on all" depends on those.
    by_cases: dict[tuple[float, ...], dict[str, DecisionCurve]] = {}
    for name, curve in curves.items():
        if curve:
            by_cases.setdefault(curve.treat_all, {})[name] = curve
    return Section(
        "Clinical usefulness",
        "Net benefit is the true positives less the false positives, weighted by the odds of the "
        "threshold at which one would act. A model helps where its curve lies above both others."
        * bool(by_cases),
        [Plot("Decision curve", plots.decision_curves(alike)) for alike in by_cases.values()],
    )


def sex_and_age(results: Mapping[str, Mapping[str, Performance]]) -> Section:
    """Return the section with each predictor's results by sex and by age."""
    columns = ("Predictor", "Group", "Cases", "Positive", "AUC", "Sensitivity", "Specificity")
    rows = []
    for name, groups in results.items():
        for group, one in groups.items():
            point, fit = one.at_own_threshold, one.calibration
            rates = map(interval, (point.sensitivity, point.specificity)) if point else "––"
            risks = map(number, (fit.mean_predicted, fit.observed)) if fit else "––"
            rows.append((name, group, one.cases, one.events, interval(one.auc), *rates, *risks))
    return Section(
        "By sex and age",
        "Age is divided at the cohort's median."
        if rows
        else "The cohort gives neither sex nor age.",
        [ReportTable("By sex and age", (*columns, "Predicted", "Observed"), rows)] if rows else [],
    )


def case_cells(member: Member) -> dict[str, Value]:
    """Return the cells that start a case's row in `predictions.csv`. A censored label is empty."""
    cells: dict[str, Value] = {"id": member.id, "site": member.site, "label": member.label}
    return cells | ({"months": member.time.months} if member.time else {})
