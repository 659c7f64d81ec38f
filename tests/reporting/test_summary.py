import json
from dataclasses import replace

import numpy as np
import pytest

from inference.findings import Check, Measurement
from reporting.strings import prediction_value
from reporting.summary import summary
from tests.reporting.samples import PREDICTION, findings_on


def as_json(findings):
    return json.loads(json.dumps(summary(findings), allow_nan=False))


def test_a_report():
    found = as_json(findings_on())
    assert (found["route"], found["status"], found["reason"]) == ("fdg", "reported", None)
    assert found["measurements"] == {"tmtv_ml": 62.91234567, "suv_peak": 6.94}
    assert found["conclusions"] == {"status": "positive"}
    assert found["lesions"] == [
        {"name": "Lesion 1", "point_lps": [2.5, 28, -294], "measurements": {"volume_ml": 12.5}}
    ]
    assert found["predictions"][0]["value"] == 0.342
    assert found["checks"][1] == {"label": "Uptake time", "passed": False, "detail": "92 min"}


def test_a_decline_has_no_number():
    found = as_json(findings_on(reason="No weight"))
    assert (found["status"], found["reason"]) == ("declined", "No weight")
    assert not any(found[key] for key in ("measurements", "conclusions", "lesions", "predictions"))


def test_numpy_scalars_become_json_and_nan_becomes_a_failed_check():
    findings = findings_on(
        measurements=(Measurement("a", "A", np.float32(0.5)), Measurement("b", "B", np.nan)),
        predictions=(replace(PREDICTION, value=np.nan),),
        checks=(Check("C", np.True_),),
    )
    found = as_json(findings)
    assert (found["measurements"], found["predictions"]) == ({"a": 0.5}, [])
    assert [check["passed"] for check in found["checks"]] == [True, False]


@pytest.mark.parametrize(("value", "text"), [(0.004, "< 1%"), (0.5, "50%"), (0.996, "> 99%")])
def test_rounding_makes_no_certainty(value, text):
    assert prediction_value(replace(PREDICTION, value=value)) == text
