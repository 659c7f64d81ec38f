import os
import select
import signal
import subprocess
import sys
import tempfile

import pytest
from pydantic import ValidationError

from inference.errors import ToolFailure
from inference.lymphoma.route import LymphomaSettings
from tests.lymphoma.scans import numbers, report, spheres

SCAN = spheres(((60, 60, 60), 25, 10), ((40, 60, 150), 15, 3))
THRESHOLDER = """
import sys, nibabel
image = nibabel.as_closest_canonical(nibabel.load(sys.argv[1]))
nibabel.Nifti1Image((image.get_fdata() > 2).astype("uint8"), image.affine).to_filename(sys.argv[2])
"""
WORKER = """
import sys, numpy
from inference.imaging.volume import Grid, Volume
from inference.burden.segmenter import segment_outside
segment_outside(Volume(numpy.ones((2, 2, 2)), Grid.axial((2, 2, 2), (4, 4, 4))), sys.argv[1:], 60)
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
def test_a_failure_is_the_tools_and_no_decline(command, reason):
    with pytest.raises(ToolFailure, match=reason):
        report(SCAN, segmenter=command)


@pytest.fixture
def wrapper(tmp_path_factory):
    """A script with a child, and a way to hear it: b"up", and then b"" once both have ended."""
    fifo = tmp_path_factory.mktemp("wrapper") / "fifo"
    os.mkfifo(fifo)
    script = 'exec >"$0"; sleep 60 & printf up; wait'
    with os.fdopen(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as pipe:
        yield (
            ("sh", "-c", script, str(fifo), "{input}", "{output}"),
            lambda: pipe.read(2) if select.select([pipe], [], [], 30)[0] else None,
        )


def test_it_is_stopped_whole_at_the_limit(wrapper):
    command, hear = wrapper
    with pytest.raises(ToolFailure, match=r"stopped after 0\.5 s"):
        report(SCAN, segmenter=command, segmenter_limit_s=0.5)
    assert (hear(), hear()) == (b"up", b"")


def test_it_ends_with_a_worker_that_is_killed(wrapper, tmp_path):
    command, hear = wrapper
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        (sys.executable, "-c", WORKER, *command), env=environment, process_group=0
    ) as worker:
        heard = hear()
        os.killpg(worker.pid, signal.SIGKILL)
    assert (heard, hear()) == (b"up", b"")


def test_a_command_must_name_both_files():
    with pytest.raises(ValidationError, match="output"):
        LymphomaSettings(segmenter=("lion", "{input}"))
