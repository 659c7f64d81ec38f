"""A data folder of ledger version 1 and spool format 1. Never make it anew: add another.

Its two synthetic studies are one with a lymphoma report that no PACS has taken yet, and one that
waits for the slice `late.dcm`.
"""

import tarfile
from pathlib import Path

import pydicom
import pytest

from tests.support.harness import Node
from tests.support.studies import of_kind, of_study


@pytest.mark.parametrize("has_ledger", [True, False])
def test_the_first_formats_open_whole(tmp_path, pacs, has_ledger):
    with tarfile.open(Path(__file__).parent / "stored" / "format1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    if not has_ledger:
        (tmp_path / "data" / "ledger.sqlite").unlink()
    pacs.received.clear()
    for_ever = {"routing": {"gap_s": 1e10}, "retention": {"days": 1e6}}
    with Node(tmp_path, pacs.port, **for_ever) as node:
        node.settle()
        (report,) = of_kind(pacs.received, "sr")
        assert "lymphoma" in report.SeriesDescription
        assert bool(node.events("job queued")) != has_ledger  # An upgrade reruns nothing.

        node.command("retry", report.StudyInstanceUID)
        node.send(late := [pydicom.dcmread(tmp_path / "late.dcm")])
        node.settle()
        assert of_kind(of_study(pacs.received, [report]), "sr") == [report]  # Its key is the same.
        assert of_kind(of_study(pacs.received, late), "sr")
