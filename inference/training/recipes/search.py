"""Tries each normaliser, selector and number of features, and keeps the best combination.

The normalisers and selectors are those of FeAture Explorer 0.5.2 (PLoS One 2020;15:e0237587).
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import product

import numpy as np
from scipy.spatial.distance import pdist, squareform
from sklearn import config_context
from sklearn.svm import SVC

from inference.training.recipes.samples import Samples
from inference.training.recipes.selection import Search
from inference.training.stats.regression import standardised

MAX_FEATURES = 20
RFE_STEP = 0.05


def _span(values: np.ndarray) -> np.ndarray:
    """Return each column's range, or 1 for a constant one."""
    span = np.ptp(values, axis=0)
    return np.where(span > 0, span, 1.0)


NORMALISERS: Mapping[str, Callable[[np.ndarray], np.ndarray]] = {
    "min-max": lambda values: (values - values.min(axis=0)) / _span(values),
    "z-score": standardised,
    "mean": lambda values: (values - values.mean(axis=0)) / _span(values),
}


def unit_length(values: np.ndarray) -> np.ndarray:
    """Scale each column to a Euclidean length of 1, as FAE does before either selector."""
    lengths = np.linalg.norm(values, axis=0)
    return values / np.where(lengths > 0, lengths, 1.0)


def rfe(values: np.ndarray, labels: np.ndarray, most: int) -> list[np.ndarray]:
    """Return the best 1, 2, … `most` columns, by recursive elimination around a linear SVM."""
    step = max(1, int(RFE_STEP * values.shape[1]))
    left = np.arange(values.shape[1])
    kept = {len(left): left}
    kernel = values @ values.T
    while len(left) > 1:
        with config_context(assume_finite=True, skip_parameter_validation=True):
            svm = SVC(kernel="precomputed").fit(kernel, labels)
        weights = svm.dual_coef_[0] @ values[svm.support_]
        left = left[np.argsort(-np.abs(weights[left]), kind="stable")]
        stay = max(1, len(left) - step)
        kept |= {count: left[:count] for count in range(stay, min(len(left), most + 1))}
        dropped, left = values[:, left[stay:]], left[:stay]
        kernel -= dropped @ dropped.T
    return [kept[count] for count in range(1, most + 1)]


def relief(values: np.ndarray, labels: np.ndarray, most: int) -> list[np.ndarray]:
    """Return the best 1, 2, … `most` columns, by Relief with one nearest hit and miss."""
    distances = squareform(pdist(values))
    np.fill_diagonal(distances, np.inf)
    alike = labels[:, None] == labels
    hits = values[np.where(alike, distances, np.inf).argmin(axis=1)]
    misses = values[np.where(alike, np.inf, distances).argmin(axis=1)]
    weights = ((values - misses) ** 2 - (values - hits) ** 2).sum(axis=0)
    ranking = np.argsort(-np.abs(weights), kind="stable")
    return [ranking[:count] for count in range(1, most + 1)]


SELECTORS = {"RFE": rfe, "Relief": relief}


def search_selectors(samples: Samples, columns: np.ndarray, seed: int) -> Search:
    """Find the normaliser, selector and feature count with the best AUC over 5 inner folds."""
    most = min(MAX_FEATURES, len(columns))

    def choices(part: Samples, normaliser: str, selector: str) -> list[np.ndarray]:
        normalised = unit_length(NORMALISERS[normaliser](part.values[:, columns]))
        return [columns[kept] for kept in SELECTORS[selector](normalised, part.labels, most)]

    def fold_aucs(training: Samples, test: Samples, *steps: str) -> list[float]:
        models = (training.fit(kept) for kept in choices(training, *steps))
        return [test.auc(model.log_odds(test.values)) for model in models]

    folds = [(samples.rows(fit), samples.rows(test)) for fit, test in samples.folds(seed)]
    aucs: dict[tuple[str, str], np.ndarray] = {}
    for normaliser, selector in product(NORMALISERS, SELECTORS):
        by_fold = [fold_aucs(fit, test, normaliser, selector) for fit, test in folds]
        aucs[normaliser, selector] = np.nanmean(by_fold, axis=0)
    best = max(aucs, key=lambda steps: aucs[steps].max())
    kept = choices(samples, *best)[int(aucs[best].argmax())]
    return Search(aucs, *best, samples.fit(kept))
