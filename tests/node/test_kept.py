from dataclasses import replace

import numpy as np

from dicom_node.jobs.kept import MOST_BYTES, KeptReport, pack, read_record, read_report
from dicom_node.revisions.fingerprint import Fingerprint
from dicom_node.revisions.scans import ScanIdentity
from inference.case import Case
from inference.figures import Page, Picture, Scale, Table
from inference.findings import Findings, ScanRecord

WHO = ScanIdentity("P1", "", "", "F", "2025-01-01")
RECORD = ScanRecord(3, {"suv": 1.5}, {"noise": np.arange(5.0)})


def noisy_page(seed):
    pixels = np.random.default_rng(seed).uniform(0, 8, (900, 900))
    table = Table("Foci", ("No.",), (("1",),))
    return Page("Slices", (Picture(pixels, (1, 1), Scale(0, 8)),), charts=(table,))


def test_pictures_give_way_to_the_limit_and_all_else_is_kept():
    findings = Findings("fdg", "Title", pages=tuple(map(noisy_page, range(4))))
    kept = pack(WHO, RECORD, KeptReport(findings, Case("fdg", {}), Fingerprint(), {}, ()))
    assert len(kept.data) <= MOST_BYTES
    who, record = read_record(kept.data)
    assert (who, replace(record, arrays={})) == (WHO, replace(RECORD, arrays={}))
    assert record.arrays["noise"].tolist() == [0, 1, 2, 3, 4]
    pages = read_report(kept.data).findings.pages
    assert [len(page.pictures) for page in pages] == [1, 1, 0, 0]
    assert [page.charts for page in pages] == [page.charts for page in findings.pages]
    assert np.abs(pages[0].pictures[0].pixels - findings.pages[0].pictures[0].pixels).max() < 0.02
