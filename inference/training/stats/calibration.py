"""Tests and corrects how well probabilities match outcomes (Van Calster, BMC Med 2019;17:230)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from inference.models.bundle import ProbabilityCalibration
from inference.training.stats.regression import newton
from inference.training.stats.roc import Z_95, Estimate, has_both_classes, proportion

LEAST_SLOPE = 1e-3
"""A model that ranks no better than chance gives the prevalence."""
MAX_GROUPS = 10
CASES_PER_GROUP = 15


@dataclass(frozen=True)
class RiskGroup:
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
    groups: tuple[RiskGroup, ...]


def assess(labels: np.ndarray, probabilities: np.ndarray) -> CalibrationStatistics:
    """Return the calibration statistics of predicted probabilities."""
    log_odds = logit(np.clip(probabilities, 1e-12, 1 - 1e-12))
    ones = np.ones((len(labels), 1))
    slope = intercept = Estimate(np.nan, np.nan, np.nan)
    if has_both_classes(labels):
        intercept = _last_coefficient(*newton(ones, labels, offset=log_odds))
        cases, controls = log_odds[labels == 1], log_odds[labels == 0]
        if cases.min() < controls.max() and controls.min() < cases.max():  # Else it is infinite.
            slope = _last_coefficient(*newton(np.column_stack([ones, log_odds]), labels))
    groups = _groups(labels, probabilities)
    errors = [group.cases * abs(group.predicted - group.observed.value) for group in groups]
    return CalibrationStatistics(
        slope,
        intercept,
        brier=float(np.mean((probabilities - labels) ** 2)),
        mean_error=sum(errors) / len(labels),
        mean_predicted=float(probabilities.mean()),
        observed=float(labels.mean()),
        groups=groups,
    )


def _last_coefficient(weights: np.ndarray, information: np.ndarray) -> Estimate:
    """Return the last coefficient of a fit with its Wald interval."""
    value, margin = float(weights[-1]), Z_95 * float(np.linalg.inv(information)[-1, -1]) ** 0.5
    return Estimate(value, value - margin, value + margin)


def _groups(labels: np.ndarray, probabilities: np.ndarray) -> tuple[RiskGroup, ...]:
    """Group the cases by quantile of predicted risk. Equal predictions share a group."""
    count = int(np.clip(len(labels) // CASES_PER_GROUP, 2, MAX_GROUPS))
    places = np.quantile(probabilities, np.arange(1, count) / count).searchsorted(probabilities)
    members = [places == place for place in np.unique(places)]
    return tuple(
        RiskGroup(
            int(inside.sum()),
            float(probabilities[inside].mean()),
            proportion(int(labels[inside].sum()), int((1 - labels[inside]).sum())),
        )
        for inside in members
    )


def calibrate(log_odds: np.ndarray, labels: np.ndarray) -> ProbabilityCalibration:
    """Fit Platt's slope, then the intercept at which the mean probability is the prevalence."""
    events, others = labels.sum(), len(labels) - labels.sum()
    # Platt's targets keep the slope finite where the classes are separable.
    targets = np.where(labels, (events + 1) / (events + 2), 1 / (others + 2))
    centred, ones = log_odds - log_odds.mean(), np.ones((len(labels), 1))
    spread = float(centred.std()) or 1.0
    fitted = newton(np.column_stack([ones, centred / spread]), targets)[0][1]
    slope = max(fitted, LEAST_SLOPE) / spread
    intercept = newton(ones, labels, offset=slope * centred)[0][0] - slope * log_odds.mean()
    return ProbabilityCalibration(slope=slope, intercept=intercept, prevalence=labels.mean())
