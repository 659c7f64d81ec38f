from dataclasses import astuple
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import brier_score_loss, roc_auc_score

from inference.training.cohorts.follow_up import TimeToEvent
from inference.training.stats import agreement, roc
from inference.training.stats.calibration import assess, calibrate
from inference.training.stats.survival import kaplan_meier, log_rank
from inference.training.validation.prognosis import matched_cutoff, risk_groups
from tests.training.cohorts import printed_by_r


@pytest.fixture(scope="module")
def d():
    """Scores and times are rounded, so that many tie."""
    random = np.random.default_rng(7)
    label, site = (random.random((2, 160)) < [[0.35], [0.4]]).astype(int)
    latent = label + random.normal(size=160)
    return SimpleNamespace(
        label=label,
        site=site,
        first=np.clip(np.round(20 * expit(latent - 1)) / 20, 0.05, 0.95),
        second=np.round(latent + random.normal(size=160)),
        months=np.minimum(np.ceil(random.exponential(20 - 8 * site)), 30),
        event=(random.random(160) < 0.6).astype(int),
    )


@pytest.fixture(scope="module")
def in_r(d, program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("r")
    return printed_by_r(program("Rscript"), "statistics.R", vars(d), folder)


def ours(d):
    happened, here = d.event == 1, d.site == 1
    point = roc.operating_point(d.label, d.first, roc.youden_threshold(d.label, d.first))
    rates = (point.accuracy, point.sensitivity, point.specificity, point.ppv, point.npv)
    sites = [roc.group_auc(d.label[rows], d.first[rows]) for rows in (here, ~here)]
    km, calibration = kaplan_meier(d.months, happened), assess(d.label, d.first)
    return {
        "auc": astuple(roc.auc_interval(d.label, d.first)),
        "curve": np.concatenate(roc.curve(d.label, d.first)[1:]),
        "paired": astuple(roc.delong_paired(d.label, d.first, d.second))[1:],
        "independent": astuple(roc.delong_independent(*sites))[1:],
        "youden": [point.threshold, *(rate.value for rate in rates)],
        "sensitivity_interval": astuple(point.sensitivity)[1:],
        "kaplan_meier": np.concatenate([km.times, km.at_risk, km.survival, km.low, km.high]),
        "at_a_time": [*astuple(km.at(12.5)), km.still_at_risk(12.5)],
        "log_rank": astuple(log_rank(d.months, happened, here)),
        "slope": astuple(calibration.slope),
        "intercept": astuple(calibration.intercept),
    }


def test_every_statistic_agrees_with_r(d, in_r):
    values = ours(d)
    assert values.keys() == in_r.keys()
    for name, expected in in_r.items():
        np.testing.assert_allclose(values[name], expected, rtol=1e-6, atol=1e-12, err_msg=name)


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 5)), max_size=30))
def test_auc_agrees_with_scikit_learn(pairs):
    labels, scores = np.array([(0, 2), (1, 2), *pairs]).T
    assert roc.auc(labels, scores) == pytest.approx(roc_auc_score(labels, scores))


def test_what_is_not_defined_is_nan():
    labels, scores = np.array([0, 0, 1, 1]), np.array([0.1, 0.2, 0.8, 0.9])
    assert np.isnan(roc.auc_interval(labels[:2], scores[:2]).value)
    assert np.isnan(roc.auc_interval(labels[:3], scores[:3]).low)
    assert np.isnan(roc.operating_point(labels, scores, 1).ppv.value)
    assert np.isnan(assess(labels, scores).slope.value)
    assert roc.delong_paired(labels, scores, scores).p == 1


def test_brier_score_and_mean_error():
    labels = np.repeat([1, 0, 1, 0], [3, 12, 9, 6])
    predicted = np.repeat([0.1, 0.9], 15)
    result = assess(labels, predicted)
    assert result.brier == pytest.approx(brier_score_loss(labels, predicted))
    assert result.mean_error == pytest.approx((0.1 + 0.3) / 2)


def test_calibration_undoes_overconfidence():
    random = np.random.default_rng(0)
    true = random.normal(-1, 1.5, 20000)
    line = calibrate(3 * true + 2, (random.random(20000) < expit(true)).astype(int))
    assert (line.slope, line.intercept) == pytest.approx((1 / 3, -2 / 3), abs=0.04)


def test_fleiss_kappa_of_the_textbook_example():
    votes = [
        *([0, 0, 0, 0, 14], [0, 2, 6, 4, 2], [0, 0, 3, 5, 6], [0, 3, 9, 2, 0], [2, 2, 8, 1, 1]),
        *([7, 7, 0, 0, 0], [3, 2, 6, 3, 0], [2, 5, 3, 2, 2], [6, 5, 2, 1, 0], [0, 2, 2, 3, 7]),
    ]
    calls = np.array([np.repeat(range(5), row) for row in votes])
    assert agreement.fleiss_kappa(calls) == pytest.approx(0.210, abs=5e-4)


def test_icc_of_shrout_and_fleiss_example():
    ratings = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    assert agreement.intraclass_correlation(np.array(ratings)) == pytest.approx(0.29, abs=5e-3)


def test_bland_altman():
    limits = agreement.bland_altman(np.array([11.0, 22, 33]), np.array([10.0, 20, 30]))
    assert astuple(limits) == pytest.approx((2, 2 - 1.96, 2 + 1.96), abs=1e-3)


def test_matched_groups_end_at_two_years():
    scores = np.array([0.9, 0.8, 0.3, 0.2, 0.1])
    cutoff = matched_cutoff(scores, np.array([False, False, True, False, True]))
    times = [(6, True), (30, True), (12, False), (20, True), (40, False)]
    groups = risk_groups("", "", "", [TimeToEvent(*time) for time in times], scores, cutoff, 24)
    assert (groups.high_risk.cases, groups.high_risk.events) == (2, 1)
    assert groups.high_risk.event_free.value == groups.low_risk.event_free.value == 0.5
