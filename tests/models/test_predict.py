import math
from contextlib import nullcontext

import numpy as np
import pytest
from scipy.special import logit
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

from inference.errors import Decline
from inference.imaging.volume import Grid, Volume
from inference.models.bundle import load_bundle
from inference.models.evidence import score_interval
from inference.models.logistic import FeatureTransform, Logistic, Term
from inference.models.predict import predict
from inference.pipeline import ModelInputs, route_named
from tests.models.test_bundle import FEATURES, FORMAT1

BUNDLE = load_bundle(FORMAT1 / "logistic")


def test_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    values = random.normal(size=(40, 3))
    fit = LogisticRegression().fit(values, values.sum(axis=1) + random.normal(size=40) > 0)
    terms = [Term(feature=n, coefficient=c) for n, c in zip("abc", fit.coef_[0], strict=True)]
    logistic = Logistic(intercept=fit.intercept_[0], terms=terms)
    bundle = BUNDLE.model_copy(update={"logistic": logistic, "calibration": None})
    ours = [
        predict(bundle, ModelInputs(dict(zip("abc", row, strict=True)))).value for row in values
    ]
    assert ours == pytest.approx(fit.predict_proba(values)[:, 1], abs=1e-12)


@pytest.mark.parametrize(
    ("transform", "cutoff", "value", "expected"),
    [
        ("log", None, math.e, 1),
        ("log1p", None, 0, 0),
        ("log2", None, 8, 3),
        ("log10", None, 100, 2),
        ("sqrt", None, 9, 3),
        ("above", 60, 60, 0),
        ("at_least", 60, 60, 1),
        ("equals", 0, 0, 1),
        ("equals", 3, 4, 0),
        ("excess", 300, 250, 0),
        ("excess", 300, 350, 50),
    ],
)
def test_transforms(transform, cutoff, value, expected):
    assert FeatureTransform(transform).apply(value, cutoff) == pytest.approx(expected)


def test_contributions_add_up_to_the_calibrated_log_odds():
    answer = predict(BUNDLE, ModelInputs(FEATURES))
    assert sum(answer.contributions.values()) + 0.5 * -2 - 0.25 == pytest.approx(
        logit(answer.value)
    )


def test_the_high_risk_cutoff_groups_where_there_is_one():
    inputs = ModelInputs(FEATURES)  # Gives 0.41, between the threshold and the cut-off.
    assert predict(BUNDLE, inputs).group == "low risk"
    assert (
        predict(BUNDLE.model_copy(update={"high_risk_cutoff": None}), inputs).group == "high risk"
    )


@pytest.mark.parametrize(("peak", "expected"), [(1e9, 1), (-1e9, 0)])
def test_extreme_log_odds_do_not_overflow(peak, expected):
    assert predict(BUNDLE, ModelInputs(FEATURES | {"suv_peak": peak})).value == expected


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"tmtv_ml": 5.0}, "needs dmax_bulk_mm, suv_peak, age_years"),
        (FEATURES | {"age_years": math.nan}, "needs age_years"),
        (FEATURES | {"tmtv_ml": 0.0}, "log of tmtv_ml"),
    ],
)
def test_declines_rather_than_guess(features, message):
    with pytest.raises(Decline, match=message):
        predict(BUNDLE, ModelInputs(features))


def test_a_network_declines_other_shapes_and_values_that_are_not_numbers():
    network = load_bundle(FORMAT1 / "network")
    with pytest.raises(Decline, match="takes b as"):
        predict(network, ModelInputs({}, dict.fromkeys("ab", np.ones((13, 10)))))
    with pytest.raises(Decline, match="finite"):
        predict(network, ModelInputs({}, {"a": np.full((13, 10), np.nan), "b": np.ones((10, 13))}))


@pytest.mark.parametrize(("tmtv_ml", "is_answered"), [(28e3, True), (29e3, False), (0.5, False)])
def test_no_answer_far_outside_the_training_range(tmtv_ml, is_answered):
    """The range is 10 to 2000 under a logarithm, so half its width is a factor of 14.1."""
    with nullcontext() if is_answered else pytest.raises(Decline, match=r"far outside.* tmtv_ml"):
        warnings = predict(BUNDLE, ModelInputs(FEATURES | {"tmtv_ml": tmtv_ml})).warnings
        assert "outside the training range" in warnings[0]


def test_no_answer_for_a_lesion_far_larger_than_any_in_training():
    bundle = BUNDLE.model_copy(update={"mask_range_ml": (1.0, 40.0)})
    thigh = Volume(np.ones((5, 73, 1), bool), Grid.axial((5, 73, 1), (10, 10, 10)))
    with pytest.raises(Decline, match="volume in mL is 365, against 1 to 40") as raised:
        predict(bundle, ModelInputs(FEATURES, mask=thigh))
    assert raised.value.code == "outside_training"
    assert predict(bundle, ModelInputs(FEATURES, stored_mask_ml=100)).group == "low risk"


@pytest.mark.parametrize(
    ("positives", "negatives", "shift"), [(9, 19, 0.7), (7, 7, 2.5), (60, 90, 1)]
)
def test_the_cards_interval_covers_the_true_auc(positives, negatives, shift):
    random, truth = np.random.default_rng(0), norm.cdf(shift / 2**0.5)
    covered = []
    for _ in range(400):
        cases, controls = random.normal(shift, 1, (positives, 1)), random.normal(size=negatives)
        tested = score_interval((cases > controls).mean(), positives, negatives)
        covered.append(tested.low <= truth <= tested.high)
    assert 0.93 <= np.mean(covered) <= 0.995


def test_a_gpu_that_fails_is_replaced_by_the_cpu(caplog):
    """There is no hundredth GPU, so it fails in loading. "meta" loads, and fails in answering."""
    network = load_bundle(FORMAT1 / "network")
    inputs = ModelInputs({}, {"a": np.ones((13, 10)), "b": np.ones((10, 13))})
    expected = predict(network.on_device("cpu"), inputs).value
    for device in ("cuda:99", "meta"):
        caplog.clear()
        assert [predict(network.on_device(device), inputs).value for _ in "ab"] == [expected] * 2
        assert [record.fields["device"] for record in caplog.records] == [device]


def test_warns_where_the_case_is_unlike_the_training():
    mask = Volume(np.ones((1, 1, 1), bool), Grid.axial((1, 1, 1), (1, 1, 1)))
    bundle = BUNDLE.model_copy(update={"method_version": None})
    assert predict(bundle, ModelInputs(FEATURES, mask=mask, mask_is_drawn=True)).warnings == ()
    assert predict(bundle, ModelInputs(FEATURES | {"tmtv_ml": 2500.0}, mask=mask)).warnings == (
        "tmtv_ml is 2500, outside the training range 10 to 2000",
        "trained on drawn masks, and this one is automatic",
    )


def test_warns_of_a_model_whose_training_cases_were_measured_by_another_method():
    assert BUNDLE.method_version == 1  # The first release trained it on images.
    (warning,) = predict(BUNDLE, ModelInputs(FEATURES)).warnings
    assert "another version of the method" in warning
    current = BUNDLE.model_copy(update={"method_version": route_named("lymphoma").method_version})
    assert predict(current, ModelInputs(FEATURES)).warnings == ()
    assert load_bundle(FORMAT1 / "network").method_version is None  # It was imported.
