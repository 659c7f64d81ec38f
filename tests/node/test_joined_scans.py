"""Trunk and legs that reach the node one after the other, and headers of an earlier release."""

import copy
import json
from dataclasses import replace

import pytest
from pydicom.uid import generate_uid

from dicom_node.ledger import instances
from dicom_node.ledger.database import Ledger
from tests.support.harness import wait_until
from tests.support.studies import number, of_kind, of_study, pet_study, text


def as_series(slices, series_number, **values):
    made, series_uid = copy.deepcopy(slices), generate_uid()
    values |= {"SeriesNumber": series_number, "NumberOfSlices": len(slices)}
    for one in made:
        one.SeriesInstanceUID = series_uid
        one.SOPInstanceUID = one.file_meta.MediaStorageSOPInstanceUID = generate_uid()
        one.update(values)
    return made


def halves(seed, **lower_values):
    slices = sorted(pet_study(seed), key=lambda one: one.ImagePositionPatient[2])
    cut = len(slices) // 2
    return as_series(slices[cut:], 3), as_series(slices[: cut + 3], 5, **lower_values)


def last_report(node, pacs, *transfers):
    for slices in transfers:
        node.send(slices)
        node.settle()
    return of_kind(of_study(pacs.received, transfers[0]), "sr")[-1]


def test_the_halves_of_a_scan_give_its_result_whichever_comes_first(node, pacs):
    expected = number(last_report(node, pacs, pet_study(7301)), "TMTV")
    for transfers in (halves(7302), halves(7303)[::-1]):
        report = last_report(node, pacs, *transfers)
        assert number(report, "TMTV") == pytest.approx(expected)
        (evidence,) = report.CurrentRequestedProcedureEvidenceSequence
        cited = {item.SeriesInstanceUID for item in evidence.ReferencedSeriesSequence}
        assert cited >= {slices[0].SeriesInstanceUID for slices in transfers}


def test_late_legs_that_cannot_be_joined_make_a_revision_that_says_so(node, pacs):
    transfers = halves(7304, SeriesDescription="PET legs", FrameOfReferenceUID="1.2.3")
    report = last_report(node, pacs, *transfers)
    assert "r2" in report.SeriesDescription
    assert "PET series 5 seems to show another part of the body" in text(report)


def test_a_header_that_an_earlier_release_misread_is_read_again(node, pacs):
    *first, last = as_series(pet_study(7305), 3, SeriesDescription="PET WB AC 5mm FLT")
    node.send(first)
    ledger = Ledger(node.data_dir)
    wait_until(
        lambda: node.sql("SELECT 1 FROM instances WHERE sop_uid = ?", first[-1].SOPInstanceUID)
    )
    with ledger.transaction():
        for row in instances.of_study(ledger, node.study(first)["id"]):
            header = json.loads(row.header)
            del header["version"]
            header["pet"]["tracer"] = "flt"
            instances.put(ledger, replace(row, header=json.dumps(header)))
    assert number(last_report(node, pacs, [last]), "TMTV") > 0
