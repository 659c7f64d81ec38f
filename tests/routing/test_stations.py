"""Which series are one scan: stations of a body, and time frames of a brain."""

import pytest

from inference.routing import Action
from tests.routing.studies import about, contour, ct, only, pet, route

TRUNK = {"count": 10, "step_mm": 100}
LEGS = {"count": 9, "step_mm": 100, "start_mm": -700}
FRAME = {"tracer": "Neuraceq", "ActualFrameDuration": 300_000}


def parts(decision, key="pet"):
    assert decision.action is Action.RUN, decision.reason
    uids = decision.manifest.volumes[key]
    return list(dict.fromkeys(int(uid.split(".")[-2]) for uid in uids))


@pytest.mark.parametrize(
    "legs",
    [
        {},
        {"SeriesDescription": "PET AC LEGS"},
        {"AcquisitionTime": "093000"},
        {"AcquisitionTime": "103500", "SeriesTime": "103500", "PixelSpacing": [4, 4]},
        {"ImageOrientationPatient": [-1, 0, 0, 0, 1, 0], "PatientPosition": "FFS"},
        {"count": 7},  # It ends just below the trunk.
    ],
)
@pytest.mark.parametrize(("upper", "lower"), [(1, 2), (2, 1)])
def test_trunk_and_legs_are_one_scan_that_starts_with_the_trunk(upper, lower, legs):
    study = pet(upper, PatientPosition="HFS", **TRUNK) + pet(lower, **LEGS | legs)
    decision = only(route(study))
    assert parts(decision) == [upper, lower] and not decision.manifest.omissions
    assert "joined" in decision.manifest.notes[0]
    assert route(study[::-1]) == route(study)


def test_another_reconstruction_of_the_same_range_is_no_part():
    study = pet(1, ReconstructionMethod="OSEM", **TRUNK) + pet(2, start_mm=-20, **TRUNK)
    assert parts(only(route(study))) == [1]
    study += pet(3, **LEGS) + pet(4, ReconstructionMethod="OSEM", **LEGS)
    decisions = route(study)
    assert parts(only(decisions)) == [1, 4] and about(decisions, 3).action is Action.IGNORE


def test_the_job_waits_for_legs_that_have_begun_and_then_names_them():
    study = pet(1, **TRUNK) + pet(2, **LEGS)[:3]
    assert only(route(study, idle_s=1)).action is Action.WAIT
    late = only(route(study, idle_s=60))
    assert parts(late) == [1] and "PET series 2 cannot be" in late.manifest.omissions[0]


def test_legs_that_come_first_wait_a_while_for_their_trunk():
    legs = pet(2, SeriesDescription="Legs", **LEGS)
    assert only(route(legs, idle_s=10)).wait_s == 50
    alone, both = only(route(legs, idle_s=60)), only(route(legs + pet(1, **TRUNK), idle_s=0))
    assert (parts(alone), parts(both), alone.slot) == ([2], [1, 2], both.slot)


@pytest.mark.parametrize(
    "legs",
    [
        {"SeriesDescription": "Legs", "FrameOfReferenceUID": "1.9"},
        {"PatientPosition": "FFS", "FrameOfReferenceUID": "1.9"},
        {"SeriesDescription": "Legs", "start_mm": 0},
        {"SeriesDescription": "Legs", "start_mm": 800},
    ],
)
def test_legs_whose_coordinates_are_not_the_trunks_fail_a_check(legs):
    decision = only(route(pet(1, PatientPosition="HFS", **TRUNK) + pet(2, **LEGS | legs)))
    assert parts(decision) == [1] and "PET series 2 seems" in decision.manifest.omissions[0]


@pytest.mark.parametrize(
    ("legs", "words"), [({"count": 5}, "200 mm"), ({"PatientWeight": 90}, "PatientWeight")]
)
def test_a_gap_or_a_disagreement_between_stations_fails_a_check(legs, words):
    decision = only(route(pet(1, **TRUNK) + pet(2, **LEGS | legs)))
    assert parts(decision) == [1, 2] and words in decision.manifest.omissions[0]


def test_each_station_brings_its_ct_and_its_contours():
    study = pet(1, **TRUNK) + pet(2, **LEGS) + ct(3, **LEGS) + ct(4, **TRUNK) + contour(9, on=2)
    reformat = ct(5, sagittal=True, PixelSpacing=[100, 100], Rows=9, Columns=1)
    decision = only(route(study + reformat))
    assert parts(decision, "ct") == [4, 3] and len(decision.manifest.contours) == 1


def frames(*minutes, first=1, **values):
    return [
        one
        for number, minute in enumerate(minutes, first)
        for one in pet(number, AcquisitionTime=f"10{minute:02}00", **FRAME | values)
    ]


def test_amyloid_frames_in_separate_series_are_one_acquisition():
    early = frames(0, first=9)
    other = frames(30, 35, 40, 45, first=5, ReconstructionMethod="PSF")
    decisions = route(frames(45, 35, 30, 40) + other + early)
    assert parts(only(decisions)) == [3, 2, 4, 1]
    assert about(decisions, 9).action is about(decisions, 5).action is Action.IGNORE


@pytest.mark.parametrize(("number", "expected"), [(1, [1]), (9, [2, 3])])
def test_the_scanners_own_sum_is_never_added_to_its_frames(number, expected):
    summed = frames(30, first=number, ActualFrameDuration=600_000)
    assert parts(only(route(frames(30, 35, first=2) + summed))) == expected


def test_a_short_frame_waits_a_moment_for_the_next_and_a_whole_scan_does_not():
    assert only(route(frames(30), idle_s=1)).wait_s == 4
    assert parts(only(route(frames(30, ActualFrameDuration=1_200_000), idle_s=0))) == [1]
    torn = frames(30, 35)[:-1]
    assert only(route(torn, idle_s=30)).action is Action.WAIT
    assert "left out" in only(route(torn, idle_s=60)).manifest.omissions[0]
