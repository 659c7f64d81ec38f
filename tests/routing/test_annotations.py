from dataclasses import replace

import pytest

from inference.routing.decision import Action
from inference.routing.requests import Requests
from inference.routing.router import route_study
from inference.routing.settings import RoutingSettings
from tests.imaging.annotations import presentation_state, region_report, traced
from tests.imaging.phantom import change, headers, lesion, phantom, study

OUTLINES = traced(lesion().array, [2, 4])


def contours_taken(datasets, requests):
    """Return the UIDs of the contour objects of the one job, or None if nothing runs."""
    decisions = route_study(headers(datasets), requests, RoutingSettings(), None)
    jobs = [one.manifest for one in decisions if one.action is Action.RUN]
    return [one.sop_uid for one in jobs[0].contours] if jobs else None


@pytest.mark.parametrize("write", [presentation_state, region_report])
def test_outlines_start_an_mr_route_only_on_request(write):
    slices = study(phantom(), "t1")
    marks = write(slices, OUTLINES)
    assert contours_taken([*slices, marks], Requests(("mr",))) == [marks.SOPInstanceUID]
    decisions = route_study(headers([*slices, marks]), Requests(), RoutingSettings(), None)
    assert all(one.action is Action.IGNORE for one in decisions)
    assert any("only when a route is asked for" in one.reason for one in decisions)


def test_our_own_report_starts_nothing():
    slices = study(phantom(), "t1")
    (ours,) = change([region_report(slices, OUTLINES)], ManufacturerModelName="dicom-node")
    assert contours_taken([*slices, ours], Requests(("mr",))) is None


@pytest.mark.parametrize(("key", "route"), [("t1", "mr"), ("pet", "fdg")])
def test_beside_another_contour_outlines_count_only_if_they_were_sent_to_the_route(key, route):
    *slices, structures = study(phantom(), key, [lesion()])
    marks, asked = presentation_state(slices, OUTLINES), Requests((route,))
    assert contours_taken([*slices, structures, marks], asked) == [structures.SOPInstanceUID]
    sent = replace(asked, contours=frozenset([marks.SOPInstanceUID]))
    assert marks.SOPInstanceUID in contours_taken([*slices, structures, marks], sent)
