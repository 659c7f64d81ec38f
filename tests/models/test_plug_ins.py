"""Routes that outside packages declare."""

import sys

import numpy as np
import pytest

from inference.case import CT, Case
from inference.errors import InputError
from inference.imaging.volume import Grid, Volume
from inference.models.bundle import Bundle
from inference.pipeline import all_routes
from inference.training.extraction.case import content_digest

BONE = """
from inference.findings import Findings
from inference.pipeline import ModelInputs, Route, Settings

ROUTES = (Route("bone", "Bone", "CT", "plug_in", "bone", Settings),)

def run(case, settings, bundles):
    return [Findings("bone", "Bone")]

def extract(case, settings, bundle):
    return ModelInputs({"mean_hu": float(case.volumes["ct"].array.mean())})
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """`install(code)` makes it the module of a package named bone-tools."""

    def install(code):
        (tmp_path / "plug_in.py").write_text(code)
        (info := tmp_path / "bone_tools-1.dist-info").mkdir()
        (info / "METADATA").write_text("Name: bone-tools\nVersion: 1\n")
        (info / "entry_points.txt").write_text("[dicom_node.routes]\nbone = plug_in:ROUTES\n")
        monkeypatch.syspath_prepend(tmp_path)
        all_routes.cache_clear()

    yield install
    sys.modules.pop("plug_in", None)
    all_routes.cache_clear()


def ct_case(hu):
    grid = Grid.axial((4, 4, 4), (1, 1, 1))
    return Case("bone", {CT: Volume(np.full(grid.shape, hu, np.float32), grid)})


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import not_installed", "No module named 'not_installed'"),
        ("ROUTE = ()", "no attribute 'ROUTES'"),
        (BONE.replace("Settings),)", "Settings))"), "not a tuple of `Route`"),
        (BONE.replace('Route("bone"', 'Route("FDG"'), "the route FDG, and so does dicom-node"),
        (BONE.replace('"bone", Settings', '"amyloid", Settings'), "pipelines.amyloid"),
    ],
)
def test_a_broken_or_duplicate_plug_in_is_named_with_the_cure(install, code, cause):
    install(code)
    with pytest.raises(InputError, match=f"package bone-tools .*{cause}.*pip uninstall bone-tools"):
        all_routes()


def test_ct_only_cases_of_different_patients_are_told_apart(install):
    install(BONE)
    assert content_digest(ct_case(1)) == content_digest(ct_case(1)) != content_digest(ct_case(2))


def test_bundles_are_applied_for_a_pipeline_that_only_extracts(install):
    install(BONE)

    def bundle(feature):
        return Bundle.model_validate(
            {"name": feature, "route": "bone", "source": "Made up", "threshold": 0.5}
            | {"outcome": {"label": "sclerosis", "positive": "sclerotic", "negative": "normal"}}
            | {"logistic": {"intercept": -3, "terms": [{"feature": feature, "coefficient": 0.01}]}}
        )

    route = all_routes()["bone"]
    (findings,) = route.run(ct_case(300), route.settings(), [bundle("mean_hu"), bundle("other")])
    assert [(one.model, one.value) for one in findings.predictions] == [("mean_hu", 0.5)]
    assert [(one.label, one.passed) for one in findings.checks] == [("Model other", False)]
