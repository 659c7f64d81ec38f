"""Logistic regression by Newton's method: model selection fits thousands of small ones."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

PRIOR_SD = 2.5
"""Of a coefficient per SD of its feature. It barely moves a fit that the data determine, and
keeps it finite where the classes are separable."""


@dataclass(frozen=True)
class LogisticFit:
    """A logistic model of some columns of a matrix, each standardised."""

    columns: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    coefficients: np.ndarray
    intercept: float

    def log_odds(self, values: np.ndarray) -> np.ndarray:
        """Return the log-odds of each row of the matrix."""
        standard = (values[:, self.columns] - self.centres) / self.scales
        return self.intercept + standard @ self.coefficients


def fit_logistic(values: np.ndarray, labels: np.ndarray, columns: np.ndarray) -> LogisticFit:
    """Fit a logistic model to some columns of `values`, with a weak prior on its coefficients."""
    chosen = values[:, columns]
    centres, scales = chosen.mean(axis=0), spread(chosen)
    design = np.column_stack([np.ones(len(labels)), (chosen - centres) / scales])
    penalty = np.array([0.0] + [PRIOR_SD**-2] * len(columns))
    weights, _ = newton(design, labels, penalty)
    return LogisticFit(np.asarray(columns), centres, scales, weights[1:], float(weights[0]))


def spread(values: np.ndarray) -> np.ndarray:
    """Return each column's standard deviation, or 1 for a constant one."""
    return np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1.0)


def standardised(values: np.ndarray) -> np.ndarray:
    """Return the columns with mean 0 and standard deviation 1."""
    return (values - values.mean(axis=0)) / spread(values)


def newton(
    design: np.ndarray,
    labels: np.ndarray,
    penalty: np.ndarray | float = 0.0,
    offset: np.ndarray | float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients of the highest penalised likelihood, and the information there."""

    def loss(weights: np.ndarray) -> float:
        log_odds = design @ weights + offset
        deviance = np.sum(np.logaddexp(0, log_odds) - labels * log_odds)
        return float(deviance + np.sum(penalty * weights**2) / 2)

    weights = np.zeros(design.shape[1])
    ridge = np.eye(len(weights)) * (penalty + 1e-12)
    lowest = loss(weights)
    for _ in range(100):
        fitted = expit(design @ weights + offset)
        information = (design.T * (fitted * (1 - fitted))) @ design + ridge
        step = np.linalg.solve(information, design.T @ (labels - fitted) - penalty * weights)
        if np.abs(step).max() < 1e-9:
            break
        while (reached := loss(weights + step)) > lowest + 1e-9:
            step /= 2
        weights, lowest = weights + step, reached
    return weights, information
