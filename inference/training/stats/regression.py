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


def fit_logistic(
    values: np.ndarray, labels: np.ndarray, columns: np.ndarray, weights: np.ndarray | float = 1.0
) -> LogisticFit:
    """Fit a logistic model to some columns of `values`, with a weak prior on its coefficients."""
    chosen = values[:, columns]
    centres, scales = chosen.mean(axis=0), spread(chosen)
    design = np.column_stack([np.ones(len(labels)), (chosen - centres) / scales])
    fitted, _ = newton(design, labels, weights, _penalty(len(columns)))
    return LogisticFit(np.asarray(columns), centres, scales, fitted[1:], float(fitted[0]))


def coefficient_errors(
    model: LogisticFit, values: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the standard error of each coefficient of a model that was fitted to these cases."""
    standard = (values[:, model.columns] - model.centres) / model.scales
    design = np.column_stack([np.ones(len(labels)), standard])
    return fit_with_errors(design, labels, weights, _penalty(len(model.columns)))[1][1:]


def fit_with_errors(
    design: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    penalty: np.ndarray | float = 0.0,
    offset: np.ndarray | float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients and their standard errors, which are robust ones under censoring."""
    coefficients, information = newton(design, labels, weights, penalty, offset)
    covariance = np.linalg.inv(information)
    if (weights != 1).any():  # A case that weighs 2 tells less than two cases do.
        scores = design.T * weights * (labels - expit(design @ coefficients + offset))
        covariance = covariance @ scores @ scores.T @ covariance
    return coefficients, np.sqrt(np.diag(covariance))


def _penalty(features: int) -> np.ndarray:
    """Return the prior's precision for the intercept, which is free, and for each coefficient."""
    return np.array([0.0] + [PRIOR_SD**-2] * features)


def spread(values: np.ndarray) -> np.ndarray:
    """Return each column's standard deviation, or 1 for a constant one."""
    return np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1.0)


def standardised(values: np.ndarray) -> np.ndarray:
    """Return the columns with mean 0 and standard deviation 1."""
    return (values - values.mean(axis=0)) / spread(values)


def newton(
    design: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | float = 1.0,
    penalty: np.ndarray | float = 0.0,
    offset: np.ndarray | float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients of the highest penalised likelihood, and the information there."""

    def loss(coefficients: np.ndarray) -> float:
        log_odds = design @ coefficients + offset
        deviance = np.sum(weights * (np.logaddexp(0, log_odds) - labels * log_odds))
        return float(deviance + np.sum(penalty * coefficients**2) / 2)

    coefficients = np.zeros(design.shape[1])
    ridge = np.eye(len(coefficients)) * (penalty + 1e-12)
    lowest = loss(coefficients)
    for _ in range(100):
        fitted = expit(design @ coefficients + offset)
        information = (design.T * (weights * fitted * (1 - fitted))) @ design + ridge
        gradient = design.T @ (weights * (labels - fitted)) - penalty * coefficients
        step = np.linalg.solve(information, gradient)
        if np.abs(step).max() < 1e-9:
            break
        while (reached := loss(coefficients + step)) > lowest + 1e-9:
            step /= 2
        coefficients, lowest = coefficients + step, reached
    return coefficients, information
