import subprocess
from pathlib import Path

import pydicom
from PIL import Image

from inference.pipeline import all_routes
from tests.support.harness import COMMAND


def test_the_demo_answers_each_route_and_leaves_nothing_behind(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    done = subprocess.run([*COMMAND, "demo"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("(DEMONSTRATION)") == 3
    for route in all_routes():
        folder = tmp_path / "demo-output" / route
        sent = pydicom.dcmread(folder / "study" / "0001.dcm")
        results = [pydicom.dcmread(file) for file in (folder / "results").iterdir()]
        assert {"OT", "SR"} <= {result.Modality for result in results}
        assert {result.PatientID for result in results} == {sent.PatientID}
        assert f"{route}/page-1.png" in done.stdout
        with Image.open(folder / "page-1.png") as page:
            assert page.size in {(result.get("Columns"), result.get("Rows")) for result in results}
    assert not list(scratch.iterdir())
    assert not [folder for folder in Path("/proc").glob("[0-9]*") if works_in(folder, tmp_path)]


def works_in(process, folder):
    try:
        return (process / "cwd").readlink() == folder
    except OSError:
        return False
