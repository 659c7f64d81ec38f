"""Agreement between readers, and between automatic and reference volumes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from inference.training.stats.roc import Z_95


@dataclass(frozen=True)
class BlandAltman:
    """The mean of measured minus reference, and the limits that hold 95% of the differences."""

    bias: float
    low: float
    high: float


def bland_altman(measured: np.ndarray, reference: np.ndarray) -> BlandAltman:
    """Return the bias and the limits of agreement of paired measurements."""
    differences = measured - reference
    bias = float(differences.mean())
    margin = Z_95 * float(differences.std(ddof=1)) if len(differences) > 1 else np.nan
    return BlandAltman(bias, bias - margin, bias + margin)


def fleiss_kappa(calls: np.ndarray) -> float:
    """Return Fleiss' kappa (Psychol Bull 1971;76:378). Rows are cases, and columns readers."""
    readers = calls.shape[1]
    votes = np.stack([(calls == category).sum(axis=1) for category in np.unique(calls)], axis=1)
    observed = (votes * (votes - 1)).sum(axis=1).mean() / (readers * (readers - 1))
    by_chance = np.sum((votes.sum(axis=0) / calls.size) ** 2)
    return float((observed - by_chance) / (1 - by_chance)) if by_chance < 1 else np.nan


def intraclass_correlation(values: np.ndarray) -> float:
    """Return Shrout and Fleiss' ICC(2,1) of absolute agreement. Rows are cases, columns readers."""
    cases, readers = values.shape
    if cases < 2 or not np.ptp(values):
        return np.nan
    by_case, by_reader = values.mean(axis=1), values.mean(axis=0)
    between_cases, between_readers = readers * by_case.var(ddof=1), cases * by_reader.var(ddof=1)
    residuals = values - by_case[:, None] - by_reader + values.mean()
    error = np.sum(residuals**2) / ((cases - 1) * (readers - 1))
    total = between_cases + (readers - 1) * error + readers * (between_readers - error) / cases
    return float((between_cases - error) / total)
