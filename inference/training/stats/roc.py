"""ROC analysis, with the conventions of R's pROC. Higher scores stand for the positive class.

Functions take `weights` from `censoring_weights`. Without them, every case weighs 1. Intervals
treat the weights as known, which makes them a little wide (Blanche, Stat Med 2013;32:5381).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy import stats

Z_95 = float(stats.norm.ppf(0.975))

Weights = np.ndarray | None


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% confidence interval. NaN means that it is not defined."""

    value: float
    low: float
    high: float


class Curve(NamedTuple):
    """The points of an ROC curve, from calling every case positive to calling none."""

    thresholds: np.ndarray  # Midway between neighbouring scores
    sensitivity: np.ndarray
    specificity: np.ndarray


@dataclass(frozen=True)
class Difference:
    """DeLong's two-sided test of the first AUC against the second."""

    difference: float
    statistic: float
    p: float


@dataclass(frozen=True)
class OperatingPoint:
    """The results of calling each score from `threshold` positive, with exact intervals."""

    threshold: float
    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int
    accuracy: Estimate
    sensitivity: Estimate
    specificity: Estimate
    ppv: Estimate
    npv: Estimate


@dataclass(frozen=True)
class GroupAuc:
    """The AUC in one group of cases, with all that an independent test needs of it."""

    value: float
    standard_error: float
    cases: int


class _Class(NamedTuple):
    """A value for each known case of one class, with the cases' weights."""

    values: np.ndarray
    weights: np.ndarray

    def mean(self) -> float:
        """Return the weighted mean of the values."""
        return float(self.values @ self.weights / self.weights.sum())

    def share_below(self, scores: np.ndarray, side: Literal["left", "right"]) -> np.ndarray:
        """Return for each score the share of the class below it. "right" counts ties too."""
        order = np.argsort(self.values)
        below = np.append(0, np.cumsum(self.weights[order]))
        return below[self.values[order].searchsorted(scores, side)] / below[-1]

    def placements(self, scores: np.ndarray) -> np.ndarray:
        """Return for each score the share of the class below it. A tie counts half."""
        return (self.share_below(scores, "left") + self.share_below(scores, "right")) / 2


def _classes(labels: np.ndarray, scores: np.ndarray, weights: Weights) -> tuple[_Class, _Class]:
    """Return the scores of the positive and of the negative cases, without the censored ones."""
    weights = np.ones(len(labels)) if weights is None else weights
    cases, controls = ((labels == label) & (weights > 0) for label in (1, 0))
    return _Class(scores[cases], weights[cases]), _Class(scores[controls], weights[controls])


def _components(labels: np.ndarray, scores: np.ndarray, weights: Weights) -> tuple[_Class, _Class]:
    """Return DeLong's structural components (Biometrics 1988;44:837), whose mean is the AUC."""
    cases, controls = _classes(labels, scores, weights)
    return (
        _Class(controls.placements(cases.values), cases.weights),
        _Class(1 - cases.placements(controls.values), controls.weights),
    )


def _variance(*components: _Class) -> float:
    """Return the variance of an AUC from its structural components."""
    variance = 0.0
    for part in components:
        if (count := len(part.values)) < 2:
            return np.nan
        terms = part.weights * (part.values - part.mean()) / part.weights.sum()
        variance += float(terms @ terms) * count / (count - 1)
    return variance


def has_both_classes(labels: np.ndarray, weights: Weights = None) -> bool:
    """Return whether there is a known positive and a known negative case."""
    known = labels if weights is None else labels[weights > 0]
    return bool(0 < known.sum() < len(known))


def auc(labels: np.ndarray, scores: np.ndarray, weights: Weights = None) -> float:
    """Return the area under the ROC curve, or NaN if a class is missing."""
    if not has_both_classes(labels, weights):
        return np.nan
    cases, controls = _classes(labels, scores, weights)
    return min(_Class(controls.placements(cases.values), cases.weights).mean(), 1.0)


def group_auc(labels: np.ndarray, scores: np.ndarray, weights: Weights = None) -> GroupAuc:
    """Return the AUC with DeLong's standard error."""
    area = auc(labels, scores, weights)
    variance = area if np.isnan(area) else _variance(*_components(labels, scores, weights))
    return GroupAuc(area, float(np.sqrt(variance)), len(labels))


def auc_interval(labels: np.ndarray, scores: np.ndarray, weights: Weights = None) -> Estimate:
    """Return the AUC with DeLong's interval."""
    area = group_auc(labels, scores, weights)
    low, high = np.clip(area.value + Z_95 * area.standard_error * np.array([-1, 1]), 0, 1)
    return Estimate(area.value, float(low), float(high))


def delong_paired(
    labels: np.ndarray, first: np.ndarray, second: np.ndarray, weights: Weights = None
) -> Difference:
    """Test the AUCs of two scores of the same cases against each other."""
    pairs = zip(
        _components(labels, first, weights), _components(labels, second, weights), strict=True
    )
    variance = _variance(*(_Class(one.values - other.values, one.weights) for one, other in pairs))
    difference = auc(labels, first, weights) - auc(labels, second, weights)
    z = _standardised(difference, variance)
    return Difference(difference, z, float(2 * stats.norm.sf(abs(z))))


def delong_independent(first: GroupAuc, second: GroupAuc) -> Difference:
    """Test the AUCs of two groups of cases against each other, with Welch's correction."""
    variance = first.standard_error**2 + second.standard_error**2
    difference = first.value - second.value
    t = _standardised(difference, variance)
    parts = sum(group.standard_error**4 / (group.cases - 1) for group in (first, second))
    freedom = variance**2 / parts if parts else np.inf
    return Difference(difference, t, float(2 * stats.t.sf(abs(t), freedom)))


def _standardised(difference: float, variance: float) -> float:
    """Return a difference in standard errors. Without variance, only no difference is defined."""
    if variance == 0:
        return 0.0 if difference == 0 else np.nan
    return float(difference / np.sqrt(variance))


def curve(labels: np.ndarray, scores: np.ndarray, weights: Weights = None) -> Curve:
    """Return the ROC curve, with a point between each pair of neighbouring scores."""
    cases, controls = _classes(labels, scores, weights)
    distinct = np.union1d(cases.values, controls.values)
    cuts = np.append(distinct, np.inf)
    return Curve(
        np.concatenate([[-np.inf], (distinct[1:] + distinct[:-1]) / 2, [np.inf]]),
        1 - cases.share_below(cuts, "left"),
        controls.share_below(cuts, "left"),
    )


def youden_threshold(labels: np.ndarray, scores: np.ndarray, weights: Weights = None) -> float:
    """Return the threshold with the highest sensitivity plus specificity; of ties, the lowest."""
    thresholds, sensitivity, specificity = curve(labels, scores, weights)
    best = np.argmax(np.round(sensitivity + specificity, 12))
    return float(max(thresholds[best], scores.min()))


def operating_point(
    labels: np.ndarray, scores: np.ndarray, threshold: float, weights: Weights = None
) -> OperatingPoint:
    """Return the counts of known cases, and the weighted rates, that a threshold gives."""
    weights = np.ones(len(labels)) if weights is None else weights
    positive, called = labels == 1, scores >= threshold
    cells = np.bincount((2 * labels + called)[weights > 0], minlength=4)
    true_negatives, false_positives, false_negatives, true_positives = map(int, cells)
    right = positive == called
    return OperatingPoint(
        threshold,
        true_positives,
        false_positives,
        false_negatives,
        true_negatives,
        accuracy=weighted_share(right, weights),
        sensitivity=weighted_share(right, weights * positive),
        specificity=weighted_share(right, weights * ~positive),
        ppv=weighted_share(right, weights * called),
        npv=weighted_share(right, weights * ~called),
    )


def net_benefit(
    labels: np.ndarray, scores: np.ndarray, thresholds: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the net benefit at each threshold (Vickers, Med Decis Making 2006;26:565)."""
    called = scores >= thresholds[:, None]
    hits, false_alarms = called @ (weights * labels), called @ (weights * (1 - labels))
    return (hits - false_alarms * thresholds / (1 - thresholds)) / len(labels)


def weighted_share(is_hit: np.ndarray, weights: np.ndarray) -> Estimate:
    """Return the weighted share of hits, with the interval of the effective number of cases."""
    worth = weights.sum() / (weights @ weights) if weights.any() else 0.0  # Kish's, for each case
    return proportion(worth * weights[is_hit].sum(), worth * weights[~is_hit].sum())


def proportion(hits: float, misses: float) -> Estimate:
    """Return the share of hits with its Clopper-Pearson interval."""
    if not hits + misses:
        return Estimate(np.nan, np.nan, np.nan)
    low = stats.beta.ppf(0.025, hits, misses + 1) if hits else 0.0
    high = stats.beta.ppf(0.975, hits + 1, misses) if misses else 1.0
    return Estimate(float(hits / (hits + misses)), float(low), float(high))
