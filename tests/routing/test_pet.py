import pytest
from pydicom import uid

from inference.routing import Action, Requests, request_for_title
from tests.routing.studies import (
    about,
    contour,
    ct,
    instance,
    is_silent,
    only,
    pet,
    route,
    taken,
)

BODY = {"count": 10, "step_mm": 100}


@pytest.mark.parametrize(
    ("header", "requests", "name", "tracer"),
    [
        ("FDG", None, "fdg", "fdg"),
        ("Neuraceq", None, "amyloid", "florbetaben"),
        ("Amyvid", request_for_title("AMYLOID"), "amyloid", "florbetapir"),
        ("FDG", request_for_title("LYMPHOMA"), "lymphoma", "fdg"),
        ("", request_for_title("FLORBETABEN"), "amyloid", "florbetaben"),
        ("", Requests(("lymphoma",)), "lymphoma", "fdg"),
        ("F-18", Requests(default_tracer="fdg"), "fdg", "fdg"),
        ("", Requests(tracer="flutemetamol", default_tracer="fdg"), "amyloid", "flutemetamol"),
    ],
)
def test_the_tracer_chooses_the_route(header, requests, name, tracer):
    decision = only(route(pet(tracer=header), requests))
    assert (decision.action, decision.route, decision.manifest.tracer) == (Action.RUN, name, tracer)
    assert bool(decision.manifest.notes) == (header in ("", "F-18"))


@pytest.mark.parametrize(
    ("series", "requests", "words"),
    [
        (pet(), request_for_title("FLORBETABEN"), "florbetaben by the request, but FDG by the"),
        (pet(), Requests(tracer="florbetaben"), "florbetaben by the request, but FDG by the"),
        (pet(tracer="Amyvid"), request_for_title("FLORBETABEN"), "florbetapir by the header"),
        (pet(tracer="Amyvid"), Requests(default_tracer="fdg"), "FDG by the sender's default"),
        (pet(tracer="PSMA"), request_for_title("LYMPHOMA"), "PSMA by the header"),
        (pet(tracer="PSMA"), Requests(tracer="fdg"), "PSMA by the header"),
        (pet(tracer="PSMA"), request_for_title("AMYLOID"), "The tracer is PSMA"),
        (pet(tracer="", half_life_s=1222), request_for_title("FDG"), "C-11 by the header"),
        (pet(tracer="PSMA") + pet(2, tracer=""), request_for_title("FDG"), "PSMA by the header"),
        (pet(tracer=""), request_for_title("AMYLOID"), "names no tracer"),
    ],
)
def test_a_contradiction_or_an_unanswerable_request_declines(series, requests, words):
    decision = only(route(series, requests, idle_s=0))
    assert decision.action is Action.DECLINE
    assert words in decision.reason


@pytest.mark.parametrize(
    ("tracer", "requests"), [("", None), ("PSMA", None), ("PSMA", Requests(default_tracer="fdg"))]
)
def test_a_foreign_or_unnamed_tracer_sends_nothing(tracer, requests):
    decisions = route(pet(tracer=tracer), requests)
    assert is_silent(decisions)
    assert (tracer or "no tracer") in decisions[0].reason


@pytest.mark.parametrize("description", ["PET WB AC 5mm FLT", "WB Gauss-FLT", "FDG WB FLT"])
def test_flt_beside_a_filter_is_no_tracer(description):
    assert only(route(pet(SeriesDescription=description))).manifest.tracer == "fdg"


@pytest.mark.parametrize("description", ["PET WB FLT", "Brain FET"])
def test_an_abbreviation_that_may_contradict_fdg_is_put_to_a_person(description):
    series = pet(SeriesDescription=description)
    for requests in (None, Requests(default_tracer="fdg")):
        decision = only(route(series, requests))
        assert decision.code == "tracer_conflict" and description[-3:] in decision.reason
    assert taken(only(route(series, request_for_title("FDG")))) == {"pet": 1}


def test_naming_another_tracer_withdraws_the_first_report():
    first = only(route(pet(tracer=""), request_for_title("FDG")))
    later = route(pet(tracer=""), Requests(("fdg", "amyloid"), "florbetaben"))
    assert {one.route: one.action for one in later} == {"fdg": "decline", "amyloid": "run"}
    assert first.slot in {one.slot for one in later if one.action is Action.DECLINE}


def test_two_tracers_in_one_study_take_a_route_each():
    decisions = route(pet(1) + pet(2, tracer="Vizamyl"))
    assert {one.route: taken(one)["pet"] for one in decisions} == {"fdg": 1, "amyloid": 2}


@pytest.mark.parametrize(
    ("series", "words"),
    [
        (pet(1, Units="PROPCNTS"), "NAC"),  # It lists ATTN all the same.
        (pet(1, CorrectedImage=["DECY"]), "NAC"),
        (pet(1, tracer="", half_life_s=574_300), "SPECT"),
        (pet(1, ImageType=["DERIVED", "SECONDARY", "SCREEN SAVE"]), "screenshot"),
        (pet(1, SeriesDescription="WB MIP"), "MIP"),
        (pet(1, SeriesType=["GATED", "IMAGE"], NumberOfTimeSlots=8), "gated"),
        (pet(1, SeriesType=["DYNAMIC", "IMAGE"], NumberOfTimeSlices=6), "dynamic"),
        ([instance(uid.SecondaryCaptureImageStorage, 1, Modality="PT")], "Secondary Capture"),
        ([instance(uid.ComprehensiveSRStorage, 1, ManufacturerModelName="dicom-node")], "own"),
    ],
)
def test_what_is_no_input_leaves_its_sibling_to_be_routed(series, words):
    assert is_silent(route(series, idle_s=0))
    decisions = route(series + pet(2), idle_s=0)
    assert taken(only(decisions)) == {"pet": 2}
    assert words in about(decisions, 1).reason


def test_a_request_with_only_a_nac_says_so():
    decision = only(route(pet(Units="PROPCNTS"), request_for_title("FDG")))
    assert decision.action is Action.DECLINE
    assert "NAC" in decision.reason


@pytest.mark.parametrize(
    ("first", "second", "best"),
    [
        ({"SeriesDescription": "PSF"}, {"SeriesDescription": "PET WB earl_1"}, 2),
        ({"SeriesDescription": "EARL2"}, {"SeriesDescription": "EARL"}, 2),
        ({"SeriesDescription": "PSF"}, {"SeriesDescription": "EARLY"}, 1),
        ({"SeriesDescription": "EARL1", "count": 3}, {}, 2),  # A brain view
        ({"SeriesDescription": "Legs", "step_mm": 150}, {}, 2),
        ({"SeriesDescription": "EARL1", "AcquisitionTime": "113000"}, {}, 2),  # Delayed
        ({"AcquisitionTime": None}, {"SeriesDescription": "EARL1"}, 2),
        ({"Units": "CNTS"}, {}, 2),
        ({"ImageType": ["DERIVED", "PRIMARY"]}, {}, 2),
    ],
)
def test_one_of_several_reconstructions(first, second, best):
    study = pet(1, **BODY | first) + pet(2, **BODY | second)
    decisions = route(study)
    assert taken(only(decisions)) == {"pet": best}
    assert f"series {best} is preferred, since" in about(decisions, 3 - best).reason
    assert f"series {best} was preferred" in only(decisions).manifest.notes[0]
    assert route(study[::-1]) == decisions


def test_a_site_changes_the_preference_and_waits_for_it():
    earl, clear = pet(1, SeriesDescription="EARL1"), pet(2, ReconstructionMethod="Q.Clear")
    site = {"reconstructions": ["Q Clear"], "reconstruction_s": 300}
    waiting = only(route(earl, idle_s=100, **site))
    assert waiting.wait_s == 200
    assert "Q Clear" in waiting.reason
    assert taken(only(route(earl, idle_s=300, **site))) == {"pet": 1}
    assert taken(only(route(earl + clear, idle_s=0, **site))) == {"pet": 2}


def test_only_a_better_series_that_is_arriving_holds_the_job():
    plain, earl = pet(2, **BODY), pet(3, SeriesDescription="EARL1", **BODY)
    assert only(route(plain + earl[:2], idle_s=1)).action is Action.WAIT
    assert taken(only(route(plain[:2] + earl, idle_s=1))) == {"pet": 3}
    assert taken(only(route(plain + earl[:2], idle_s=60))) == {"pet": 2}


def test_an_extra_bed_never_stands_in_for_a_torn_whole_body():
    study = pet(1, count=2, step_mm=100) + pet(2, **BODY)[:2]
    assert only(route(study, idle_s=1)).action is Action.WAIT
    assert only(route(study, idle_s=60)).action is Action.DECLINE


def test_amyloid_takes_the_late_phase():
    study = pet(1, "Neuraceq", AcquisitionTime="090000") + pet(2, "Neuraceq")
    assert taken(only(route(study + ct(3)))) == {"pet": 2}


def test_the_ct_shares_the_frame_and_covers_the_pet():
    study = pet(count=8) + ct(2, count=8, FrameOfReferenceUID="1.9") + ct(3, count=3)
    thin, thick = ct(4, count=16, step_mm=2.5), ct(5, count=8)
    assert taken(only(route(study + thin + thick))) == {"pet": 1, "ct": 5}


def test_lesion_contours_of_the_frame_join_oldest_first():
    new = contour(5, on=1, StructureSetDate="20240202", ManufacturerModelName="dicom-node")
    old = contour(6, on=2, StructureSetDate="20240101")
    others = contour(7, names=["Body", "Liver"]) + contour(8, frame="1.9")
    requests = Requests(("lymphoma",), contours=frozenset({new[0].SOPInstanceUID}))
    manifest = only(route(pet() + new + old + others, requests)).manifest
    assert [(one.sop_uid, one.requested) for one in manifest.contours] == [
        (old[0].SOPInstanceUID, False),
        (new[0].SOPInstanceUID, True),
    ]
