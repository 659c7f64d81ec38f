"""Kaplan-Meier curves, censoring weights and the log-rank test, as R's survival has them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import stats

from inference.training.stats.roc import Z_95, Estimate


@dataclass(frozen=True)
class KaplanMeier:
    """A survival curve with a step at each distinct time, and Greenwood's log interval."""

    times: np.ndarray
    at_risk: np.ndarray
    events: np.ndarray
    survival: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def at(self, time: float) -> Estimate:
        """Return the share that is free of the event at `time`."""
        step = int(self.times.searchsorted(time, "right")) - 1
        if step < 0:
            return Estimate(1.0, 1.0, 1.0)
        return Estimate(float(self.survival[step]), float(self.low[step]), float(self.high[step]))

    def still_at_risk(self, time: float) -> int:
        """Return how many cases were followed until `time` without the event."""
        return int(np.append(self.at_risk, 0)[self.times.searchsorted(time)])


@dataclass(frozen=True)
class LogRank:
    """The result of a log-rank test with one degree of freedom."""

    chi_square: float
    p: float


def _counts(steps: np.ndarray, times: np.ndarray, happened: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return how many were at risk, and how many had the event, at each of `steps`."""
    at_risk = len(times) - np.sort(times).searchsorted(steps)
    return at_risk, np.bincount(steps.searchsorted(times[happened]), minlength=len(steps))


def kaplan_meier(times: np.ndarray, happened: np.ndarray) -> KaplanMeier:
    """Estimate the survival curve from each case's time, and whether the event happened then."""
    steps = np.unique(times)
    at_risk, events = _counts(steps, times, happened)
    survival = np.cumprod(1 - events / at_risk)
    left = np.where(at_risk > events, at_risk - events, np.nan)
    margin = np.exp(Z_95 * np.sqrt(np.cumsum(events / (at_risk * left))))
    return KaplanMeier(
        steps, at_risk, events, survival, survival / margin, np.minimum(survival * margin, 1)
    )


def censoring_weights(times: np.ndarray, censored: np.ndarray) -> np.ndarray:
    """Return the weights with which the cases of known outcome stand in for the censored ones.

    `times` end at the horizon. A known case weighs the inverse of the Kaplan-Meier chance of being
    followed for as long as it was (Graf, Stat Med 1999;18:2529), and a censored one weighs 0. If
    the longest follow-up is censored, the outcome at the horizon is unknown, and all weigh 0.
    """
    if not censored.any():
        return np.ones(len(times))
    steps = np.unique(times)
    at_risk, lost = _counts(steps, times, censored)
    # At one time, outcomes come before censoring. The weighted risk is then Kaplan-Meier's.
    ended = _counts(steps, times, ~censored)[1]
    followed = np.cumprod(1 - lost / np.maximum(at_risk - ended, 1))
    if followed[-1] == 0:
        return np.zeros(len(times))
    return ~censored / np.append(1, followed)[steps.searchsorted(times)]


def log_rank(times: np.ndarray, happened: np.ndarray, in_group: np.ndarray) -> LogRank:
    """Test the survival of one group against that of the rest."""
    steps = np.unique(times)
    at_risk, events = _counts(steps, times, happened)
    group_at_risk, group_events = _counts(steps, times[in_group], happened[in_group])
    share = group_at_risk / at_risk
    surplus = np.sum(group_events - events * share)
    ties = (at_risk - events) / np.maximum(at_risk - 1, 1)
    variance = np.sum(events * share * (1 - share) * ties)
    chi_square = float(surplus**2 / variance) if variance else np.nan
    return LogRank(chi_square, float(stats.chi2.sf(chi_square, 1)))
