import math

import numpy as np
import pytest
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from inference.errors import Decline
from inference.imaging.volume import Grid, Volume
from inference.models.bundle import load_bundle
from inference.models.logistic import FeatureTransform, Logistic, Term
from inference.models.predict import predict
from inference.pipeline import ModelInputs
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


def test_warns_where_the_case_is_unlike_the_training():
    mask = Volume(np.ones((1, 1, 1), bool), Grid.axial((1, 1, 1), (1, 1, 1)))
    assert predict(BUNDLE, ModelInputs(FEATURES, mask=mask, mask_is_drawn=True)).warnings == ()
    assert predict(BUNDLE, ModelInputs(FEATURES | {"tmtv_ml": 2500.0}, mask=mask)).warnings == (
        "tmtv_ml is 2500, outside the training range 10 to 2000",
        "trained on drawn masks, and this one is automatic",
    )
