import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from dicom_node.demo import brain
from inference.amyloid import pipeline
from inference.amyloid.centiloid import classify
from inference.amyloid.reading import Reading
from inference.amyloid.route import AmyloidSettings
from inference.brain.atlas import MNI, ramp
from inference.brain.sampling import axes_lps, smoothed
from inference.findings import Prediction
from inference.imaging.volume import Grid, Volume
from inference.models import predict
from tests.amyloid.scans import case_of, failed, head, numbers, run, scanned, status, true_suvr


@pytest.mark.parametrize(
    ("traits", "expected"),
    [
        ({"cortex": 0.9}, "negative"),
        ({"cortex": 1.25}, "intermediate"),
        ({"cortex": 2.2}, "positive"),
        ({"cortex": 0.85, "scalp": 2, "marrow": 2, "skull_mm": 4}, "negative"),
        ({"cortex": 0.85, "ventricles_mm": 7, "atrophy_mm": 2}, "negative"),
        ({"cortex": 1.9, "scalp": 2, "marrow": 1.8}, "positive"),
    ],
)
def test_finds_the_planted_suvr(traits, expected):
    findings = run(case_of(scanned(head(**traits), turn_deg=15)))
    assert numbers(findings)["suvr"] == pytest.approx(true_suvr(head(**traits)), rel=0.03)
    assert status(findings) == expected


@pytest.mark.parametrize("positive", [False, True])
def test_demo_patients_are_what_they_claim(positive):
    findings = run(brain.case("amyloid", 1, positive))
    assert status(findings) == ("positive" if positive else "negative")
    assert "no model is installed" in [each.text for each in findings.conclusions]


def test_units_and_order_of_axes_change_nothing():
    pet = scanned(head(2.2))
    stored = Volume(pet.array.T * 9000, Grid(pet.array.T.shape, pet.grid.affine[:, [2, 1, 0, 3]]))
    flipped = stored.crop(np.s_[::-1, :, ::-1])
    expected = numbers(run(case_of(pet)))["suvr"]
    assert numbers(run(case_of(flipped)))["suvr"] == pytest.approx(expected, rel=0.003)


def test_finds_the_head_above_a_hot_liver():
    grid = Grid.axial((220, 110, 110), (3, 4, 4), (-220, -220, -530))
    x, y, z = axes_lps(grid)
    trunk = ((x / 170) ** 2 + (y / 110) ** 2 < 1) & (z < -150)
    neck = (np.hypot(x, y - 20) < 55) & (z < -95)
    liver = (x + 50) ** 2 + y**2 + (z + 400) ** 2 < 85**2
    body = smoothed(scanned(head()), 3).on(grid).array + 0.8 * (trunk | neck) + 25 * liver
    findings = run(case_of(Volume(body.astype(np.float32), grid)))
    assert numbers(findings)["suvr"] == pytest.approx(true_suvr(head()), rel=0.03)


def test_left_stays_left_in_table_picture_and_network_input():
    left, _, up = axes_lps(MNI)
    brighter = head(2.2).with_array(head(2.2).array * (1 + 0.25 * ramp(left) * ramp(up + 10)))
    case = case_of(scanned(brighter))
    (page,) = run(case).pages
    table = page.charts[1]
    assert table.header[2:] == ("Right", "Left")
    assert all(float(row[3]) > float(row[2]) for row in table.rows)
    axial = page.pictures[2]
    assert axial.letters == "RLAP"
    assert axial.pixels[:, 49:].sum() > 1.1 * axial.pixels[:, :48].sum()

    array = pipeline.extract(case, AmyloidSettings()).arrays["brain"]
    assert (array.shape, array.dtype) == ((95, 79, 68), np.float32)
    assert array[:, 40:].sum() > 1.1 * array[:, :39].sum()
    assert not array[:, :2].any(), "the scalp is stripped"


@pytest.mark.parametrize(
    ("centiloid", "expected"),
    [(9.4, "negative"), (9.6, "intermediate"), (30.4, "intermediate"), (30.6, "positive")],
)
def test_status_follows_the_printed_number(centiloid, expected):
    assert classify(centiloid, 10, 30) == expected


@pytest.mark.parametrize(
    ("centiloid", "others"),
    [(-5, []), (5, ["intermediate"]), (25, ["positive"]), (36, ["intermediate"]), (45, [])],
)
def test_margin_names_the_statuses_within_it(centiloid, others):
    reading = Reading((centiloid + 154.9) / 153.4, "florbetaben", None, (10, 30))
    assert reading.other_statuses == others


def test_report_warns_of_a_crossed_cutoff_and_an_unknown_time():
    warnings = failed(run(case_of(scanned(head(1.25)), uptake_min=None)))
    assert set(warnings) == {"Margin", "Uptake time"}
    assert "± 10 crosses a cut-off" in warnings["Margin"]


def network(name, tracer="florbetaben", **preprocessing):
    return SimpleNamespace(
        name=name, tracer=tracer, preprocessing=preprocessing, is_network=True, threshold=0.5
    )


def test_networks_get_their_own_preprocessing_and_disagreement_is_flagged(monkeypatch):
    roughness = {}

    def answer(bundle, inputs):
        roughness[bundle.name] = np.abs(np.diff(inputs.arrays["brain"])).mean()
        return Prediction(bundle.name, "1", "", 0.9 if bundle.name == "yes" else 0.1, True, "")

    monkeypatch.setattr(predict, "predict", answer)
    bundles = [
        network("yes", smoothing_fwhm_mm=8),
        network("no", smoothing_fwhm_mm=0),
        network("foreign", template="0123456789abcdef"),
        network("other", tracer="pib"),
    ]
    findings = run(case_of(scanned(head())), bundles, smoothing_fwhm_mm=12)
    assert status(findings) == "negative"
    assert [each.model for each in findings.predictions] == ["yes", "no"]
    assert roughness["yes"] < 0.8 * roughness["no"]
    warnings = failed(findings)
    assert "disagree" in warnings["yes against Centiloid"]
    assert "no against Centiloid" not in warnings
    assert "another `template`" in warnings["Model foreign"]
    assert "only pib" in warnings["Model other"]


def test_needs_no_slow_import():
    script = (
        "import sys; from inference.amyloid import pipeline; pipeline.warm_up();print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "nilearn", "SimpleITK"} & set(loaded)


@pytest.mark.parametrize("wrong", [{"negative_below": 40}, {"cortex_mask": "ctx.nii"}])
def test_settings_that_contradict_are_refused(wrong):
    with pytest.raises(ValueError, match="must"):
        AmyloidSettings(**wrong)
