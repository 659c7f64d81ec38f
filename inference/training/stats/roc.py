"""ROC analysis, with the conventions of R's pROC. Higher scores stand for the positive class."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats

Z_95 = float(stats.norm.ppf(0.975))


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


def _placements(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return for each score the share of `others` below it. A tie counts half."""
    others = np.sort(others)
    return (others.searchsorted(scores, "left") + others.searchsorted(scores, "right")) / (
        2 * len(others)
    )


def _components(labels: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return DeLong's structural components (Biometrics 1988;44:837), whose mean is the AUC."""
    cases, controls = scores[labels == 1], scores[labels == 0]
    return _placements(cases, controls), 1 - _placements(controls, cases)


def _variance(*components: np.ndarray) -> float:
    """Return the variance of an AUC from its structural components."""
    if min(map(len, components)) < 2:
        return np.nan
    return float(sum(part.var(ddof=1) / len(part) for part in components))


def has_both_classes(labels: np.ndarray) -> bool:
    """Return whether there is a positive and a negative case."""
    return bool(0 < labels.sum() < len(labels))


def auc(labels: np.ndarray, scores: np.ndarray) -> float:
    """Return the area under the ROC curve, or NaN if a class is missing."""
    if not has_both_classes(labels):
        return np.nan
    return float(_placements(scores[labels == 1], scores[labels == 0]).mean())


def auc_interval(labels: np.ndarray, scores: np.ndarray) -> Estimate:
    """Return the AUC with DeLong's interval."""
    area = auc(labels, scores)
    if np.isnan(area):
        return Estimate(area, area, area)
    margin = Z_95 * np.sqrt(_variance(*_components(labels, scores)))
    low, high = np.clip([area - margin, area + margin], 0, 1)
    return Estimate(area, float(low), float(high))


def delong_paired(labels: np.ndarray, first: np.ndarray, second: np.ndarray) -> Difference:
    """Test the AUCs of two scores of the same cases against each other."""
    pairs = zip(_components(labels, first), _components(labels, second), strict=True)
    variance = _variance(*(one - other for one, other in pairs))
    difference = auc(labels, first) - auc(labels, second)
    z = _standardised(difference, variance)
    return Difference(difference, z, float(2 * stats.norm.sf(abs(z))))


def delong_independent(
    first: tuple[np.ndarray, np.ndarray], second: tuple[np.ndarray, np.ndarray]
) -> Difference:
    """Test the AUCs of two groups of cases against each other, with Welch's correction."""
    variances = [_variance(*_components(*group)) for group in (first, second)]
    difference = auc(*first) - auc(*second)
    t = _standardised(difference, sum(variances))
    parts = variances[0] ** 2 / (len(first[0]) - 1) + variances[1] ** 2 / (len(second[0]) - 1)
    freedom = sum(variances) ** 2 / parts if parts else np.inf
    return Difference(difference, t, float(2 * stats.t.sf(abs(t), freedom)))


def _standardised(difference: float, variance: float) -> float:
    """Return a difference in standard errors. Without variance, only no difference is defined."""
    if variance == 0:
        return 0.0 if difference == 0 else np.nan
    return float(difference / np.sqrt(variance))


def curve(labels: np.ndarray, scores: np.ndarray) -> Curve:
    """Return the ROC curve, with a point between each pair of neighbouring scores."""
    distinct = np.unique(scores)
    cases, controls = np.sort(scores[labels == 1]), np.sort(scores[labels == 0])
    cuts = np.append(distinct, np.inf)
    return Curve(
        np.concatenate([[-np.inf], (distinct[1:] + distinct[:-1]) / 2, [np.inf]]),
        1 - cases.searchsorted(cuts) / len(cases),
        controls.searchsorted(cuts) / len(controls),
    )


def youden_threshold(labels: np.ndarray, scores: np.ndarray) -> float:
    """Return the threshold with the highest sensitivity plus specificity; of ties, the lowest."""
    thresholds, sensitivity, specificity = curve(labels, scores)
    best = np.argmax(np.round(sensitivity + specificity, 12))
    return float(max(thresholds[best], scores.min()))


def operating_point(labels: np.ndarray, scores: np.ndarray, threshold: float) -> OperatingPoint:
    """Return the counts and rates that a threshold gives."""
    cells = np.bincount(2 * labels + (scores >= threshold), minlength=4)
    true_negatives, false_positives, false_negatives, true_positives = map(int, cells)
    return OperatingPoint(
        threshold,
        true_positives,
        false_positives,
        false_negatives,
        true_negatives,
        accuracy=proportion(true_positives + true_negatives, false_positives + false_negatives),
        sensitivity=proportion(true_positives, false_negatives),
        specificity=proportion(true_negatives, false_positives),
        ppv=proportion(true_positives, false_positives),
        npv=proportion(true_negatives, false_negatives),
    )


def proportion(hits: int, misses: int) -> Estimate:
    """Return the share of hits with its Clopper-Pearson interval."""
    if not hits + misses:
        return Estimate(np.nan, np.nan, np.nan)
    low = stats.beta.ppf(0.025, hits, misses + 1) if hits else 0.0
    high = stats.beta.ppf(0.975, hits + 1, misses) if misses else 1.0
    return Estimate(hits / (hits + misses), float(low), float(high))
