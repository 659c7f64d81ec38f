"""A route whose settings need the CT waits for it."""

from inference.dicom.header import read_header
from inference.pipeline import Settings
from inference.routing import Action, ArrivalTiming, Requests, RoutingSettings, route_study
from tests.routing.studies import contour, ct, encoded, only, pet, route, taken


class Needs(Settings):
    names: tuple[str, ...]

    def required_inputs(self, route):
        return self.names


def decide(instances, idle_s, needs=("ct",)):
    headers = [read_header(encoded(one)) for one in instances]
    settings = RoutingSettings().with_pipelines({"fdg": Needs(names=needs)})
    timing = ArrivalTiming({header.series_uid: idle_s for header in headers})
    return only(route_study(headers, Requests(), settings, timing))


def test_the_job_waits_for_the_ct_and_declines_at_the_deadline():
    assert decide(pet(), 100).wait_s == 500
    assert decide(pet() + ct(), 1).wait_s == 4
    late, whole = decide(pet(), 600), decide(pet() + ct(), 5)
    assert (late.action, late.code, late.slot) == (Action.DECLINE, "no_ct", whole.slot)
    assert taken(whole) == {"pet": 1, "ct": 2}


def test_a_required_ct_is_measured_and_any_other_is_a_backdrop():
    assert list(decide(pet() + ct(), 5).manifest.measured) == ["pet", "ct"]
    assert list(only(route(pet() + ct())).manifest.measured) == ["pet"]


def test_a_ct_that_is_short_torn_or_elsewhere_does_not_do():
    whole = ct(count=8)
    for wrong in (whole[:5], whole[:3] + whole[4:], ct(count=8, FrameOfReferenceUID="1.9")):
        assert decide(pet(count=8) + wrong, 100).action is Action.WAIT
        assert decide(pet(count=8) + wrong, 600).code == "no_ct"
    assert "1 slice is missing" in decide(pet(count=8) + whole[:3] + whole[4:], 600).reason


def test_settings_can_require_contours_too():
    assert decide(pet(), 100, ["contours"]).action is Action.WAIT
    assert decide(pet() + contour(9, on=1), 100, ["contours"]).action is Action.RUN
