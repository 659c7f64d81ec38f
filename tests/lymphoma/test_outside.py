import sys
import tempfile

import pytest
from pydantic import ValidationError

from inference.errors import Decline
from inference.lymphoma.route import LymphomaSettings
from tests.lymphoma.scans import numbers, report, spheres

SCAN = spheres(((60, 60, 60), 25, 10), ((40, 60, 150), 15, 3))
THRESHOLDER = """
import sys, nibabel
image = nibabel.as_closest_canonical(nibabel.load(sys.argv[1]))
nibabel.Nifti1Image((image.get_fdata() > 2).astype("uint8"), image.affine).to_filename(sys.argv[2])
"""


@pytest.fixture(autouse=True)
def leaves_no_files(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    yield
    assert not list(tmp_path.iterdir())


def python(code):
    return sys.executable, "-c", code, "{input}", "{output}"


def test_its_mask_is_measured_whichever_way_its_axes_run():
    findings = report(SCAN, segmenter=python(THRESHOLDER))
    assert numbers(findings)["tmtv_ml"] == pytest.approx((SCAN.array > 2).sum() * 0.064)
    assert numbers(findings)["suv_mean"] == pytest.approx(SCAN.array[SCAN.array > 2].mean())
    assert "outside segmenter" in findings.provenance[0]


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (python("raise SystemExit('no weights')"), "status 1 .no weights"),
        (python("pass"), "no readable NIfTI"),
        (("no-such-segmenter", "{input}", "{output}"), "could not be started"),
    ],
)
def test_a_failure_declines(command, reason):
    with pytest.raises(Decline, match=reason):
        report(SCAN, segmenter=command)


def test_it_is_stopped_at_the_limit():
    with pytest.raises(Decline, match=r"stopped after 0\.2 s"):
        report(SCAN, segmenter=python("import time; time.sleep(600)"), segmenter_limit_s=0.2)


def test_a_command_must_name_both_files():
    with pytest.raises(ValidationError, match="output"):
        LymphomaSettings(segmenter=("lion", "{input}"))
