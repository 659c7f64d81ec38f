from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from inference.findings import Findings
from reporting import SeriesStyle
from tests.reporting.samples import ISSUE, PREDICTION, build, read

DEMO = (replace(PREDICTION, demonstration=True),)


def test_the_viewers_list_tells_the_objects_apart():
    listed = [(each.SeriesNumber, each.SeriesDescription) for each in map(read, build())]
    assert listed == [(9101, "AI fdg report"), (9102, "AI fdg SR"), (9103, "AI fdg SEG")]


def test_subject_revision_and_demonstration_show():
    findings = Findings("spine-mr", "", subject="L3", predictions=DEMO)
    issue, style = replace(ISSUE, revision=2, part=1), SeriesStyle()
    assert style.description(findings, issue, "sr") == "DEMO AI spine-mr SR L3 r2 supersedes"
    assert style.number(findings, issue, "sr") == 9212


def test_a_site_sets_numbers_and_names():
    style = SeriesStyle(route_numbers={"fdg": 500}, prefix="", route_labels={"fdg": "TMTV"})
    declined = Findings("fdg", "", reason="No weight")
    assert style.description(declined, ISSUE, "capture") == "TMTV DECLINED"
    assert style.number(declined, ISSUE, "capture") == 600


@given(subject=st.text(max_size=200), label=st.text(min_size=1, max_size=16))
def test_only_the_subject_gives_way(subject, label):
    style = SeriesStyle(prefix="x" * 8, route_labels={"mr": label})
    findings = Findings("mr", "", subject=subject, reason="No", predictions=DEMO)
    text = style.description(findings, replace(ISSUE, revision=1000), "capture")
    assert len(text.encode()) <= 64
    assert text.isprintable()
    assert "\\" not in text
    assert text.startswith("DEMO xxxxxxxx")
    assert "DECLINED" in text
    assert text.endswith("r1000 supersedes")


@pytest.mark.parametrize("wrong", [{"prefix": "a\\b"}, {"prefix": "x" * 9}, {"base_number": -1}])
def test_what_dicom_cannot_hold_is_refused(wrong):
    with pytest.raises(ValidationError):
        SeriesStyle(**wrong)
