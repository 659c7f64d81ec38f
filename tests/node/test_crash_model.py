"""The crash trial's model must notice each way in which a PACS can end up wrong."""

import pytest
from pydicom import Dataset, uid

from tests.support.crash.model import Ban, Truth, judge


def result(revision, patient="A", weight=70, is_decline=False, variant=0):
    """Return the objects of one revision."""
    kinds = [("OT", uid.SecondaryCaptureImageStorage), ("SR", uid.ComprehensiveSRStorage)]
    objects = []
    for place, (modality, sop_class) in enumerate(kinds[: 2 - is_decline]):
        item, one, own_uid = Dataset(), Dataset(), f"1.{revision}.{place}.{variant}"
        item.ValueType, item.TextValue = "TEXT", f"weighs {weight} kg"
        one.StudyInstanceUID, one.SeriesInstanceUID, one.SOPInstanceUID = "1", own_uid, own_uid
        one.Modality, one.SOPClassUID, one.PatientID = modality, sop_class, patient
        one.SeriesNumber, one.ContentSequence = 100 * revision + place, [item]
        one.SeriesDescription = f"AI {'DECLINED' * is_decline} r{revision}"
        objects.append(one)
    return objects


@pytest.mark.parametrize(
    ("arrivals", "truth", "words"),
    [
        (result(1, weight=60) + result(2) + result(2), {}, None),
        (result(1) + result(2, is_decline=True), {"is_fdg": False}, None),
        (result(1, "B")[:1] + result(2), {"bans": [Ban("late", 0, 1, "B")]}, None),
        ([], {}, "not one whole report"),
        (result(1)[:1], {}, "not one whole report"),
        (result(1) + result(2, is_decline=True), {}, "not one whole report"),
        (result(1, "B"), {}, "another patient's"),
        (result(1, weight=60), {}, "wrong number"),
        (result(1), {"has_moved": True}, "a report stands"),
        (result(2) + result(1), {}, "older revision came after"),
        (result(1) + result(1, variant=1), {}, "both revision 1"),
        (result(1) + result(1, weight=60), {}, "share a UID"),
        (result(1, "B") + result(2), {"bans": [Ban("late", 0, 1, "B")]}, "2 objects came late"),
        (result(1), {"bans": [Ban("withdrawn", 1, 0)]}, "1 objects came withdrawn"),
    ],
)
def test_what_the_model_finds(arrivals, truth, words):
    problems = judge(Truth("1", "A", 70, **truth), arrivals)
    assert any(words in problem for problem in problems) if words else not problems
