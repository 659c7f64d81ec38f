"""Tests and corrects how well probabilities match outcomes (Van Calster, BMC Med 2019;17:230)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from inference.models.bundle import ProbabilityCalibration
from inference.training.stats.regression import fit_with_errors, newton
from inference.training.stats.roc import Z_95, Estimate, Weights, has_both_classes, weighted_share

LEAST_SLOPE = 1e-3
"""A model that ranks no better than chance gives the prevalence."""
MAX_GROUPS = 10
CASES_PER_GROUP = 15


@dataclass(frozen=True)
class CalibrationGroup:
    """Cases of similar predicted risk, with the share of them that had the outcome."""

    cases: int
    predicted: float
    observed: Estimate


@dataclass(frozen=True)
class CalibrationStatistics:
    """How well a model's probabilities match what happened."""

    slope: Estimate  # 1 is ideal; less means too sure of itself.
    intercept: Estimate  # With the slope held at 1. 0 is ideal; less means too high on average.
    brier: float
    mean_error: float  # Between predicted and observed, over `groups`
    mean_predicted: float
    observed: float
    groups: tuple[CalibrationGroup, ...]


def assess(
    labels: np.ndarray, probabilities: np.ndarray, weights: Weights = None
) -> CalibrationStatistics:
    """Return the calibration statistics of predicted probabilities. Some case must be known."""
    weights = np.ones(len(labels)) if weights is None else weights
    log_odds = logit(np.clip(probabilities, 1e-12, 1 - 1e-12))
    ones = np.ones((len(labels), 1))
    slope = intercept = Estimate(np.nan, np.nan, np.nan)
    if has_both_classes(labels, weights):
        intercept = _last_coefficient(*fit_with_errors(ones, labels, weights, offset=log_odds))
        cases, controls = log_odds[labels == 1], log_odds[(labels == 0) & (weights > 0)]
        if cases.min() < controls.max() and controls.min() < cases.max():  # Else it is infinite.
            design = np.column_stack([ones, log_odds])
            slope = _last_coefficient(*fit_with_errors(design, labels, weights))
    groups = _groups(labels, probabilities, weights)
    errors = [abs(group.predicted - group.observed.value) for group in groups]
    return CalibrationStatistics(
        slope,
        intercept,
        brier=float(np.average((probabilities - labels) ** 2, weights=weights)),
        mean_error=float(np.average(errors, weights=[group.cases for group in groups])),
        mean_predicted=float(probabilities.mean()),
        observed=float(np.average(labels, weights=weights)),
        groups=groups,
    )


def _last_coefficient(coefficients: np.ndarray, errors: np.ndarray) -> Estimate:
    """Return the last coefficient of a fit with its Wald interval."""
    value, margin = float(coefficients[-1]), Z_95 * float(errors[-1])
    return Estimate(value, value - margin, value + margin)


def _groups(
    labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> tuple[CalibrationGroup, ...]:
    """Group the cases by quantile of predicted risk. Equal predictions share a group."""
    count = int(np.clip(np.count_nonzero(weights) // CASES_PER_GROUP, 2, MAX_GROUPS))
    places = np.quantile(probabilities, np.arange(1, count) / count).searchsorted(probabilities)
    members = [places == place for place in np.unique(places[weights > 0])]
    return tuple(
        CalibrationGroup(
            int(inside.sum()),
            float(probabilities[inside].mean()),
            weighted_share(labels == 1, weights * inside),
        )
        for inside in members
    )


def calibrate(
    log_odds: np.ndarray, labels: np.ndarray, weights: Weights = None
) -> ProbabilityCalibration:
    """Fit Platt's slope, then the intercept at which the mean probability is the prevalence."""
    weights = np.ones(len(labels)) if weights is None else weights
    events, others = labels.sum(), np.count_nonzero(weights) - labels.sum()
    # Platt's targets keep the slope finite where the classes are separable.
    targets = np.where(labels, (events + 1) / (events + 2), 1 / (others + 2))
    centred, ones = log_odds - log_odds.mean(), np.ones((len(labels), 1))
    spread = float(centred.std()) or 1.0
    fitted = newton(np.column_stack([ones, centred / spread]), targets, weights)[0][1]
    slope = max(fitted, LEAST_SLOPE) / spread
    level = newton(ones, labels, weights, offset=slope * centred)[0][0]
    return ProbabilityCalibration(
        slope=slope,
        intercept=level - slope * log_odds.mean(),
        prevalence=np.average(labels, weights=weights),
    )
