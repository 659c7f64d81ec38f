import numpy as np
import pytest

from inference.case import LESION_LABEL, PET, Case, Contour
from inference.dicom.roi import Meaning, Roi
from inference.imaging.volume import Grid, Volume
from tests.lymphoma.scans import ball, failed, numbers, report, segment_of, spheres, words

CENTRE = (60, 60, 100)
SCAN = spheres((CENTRE, 25, 10))
AUTOMATIC = SCAN.array >= 4
SMALL = ball(SCAN.grid, CENTRE, 15)
COLD = ball(SCAN.grid, (30, 30, 30), 6)  # Under the threshold, and under the least volume


def ml(mask):
    return pytest.approx(mask.sum() * SCAN.grid.voxel_ml)


def drawn(mask, name=LESION_LABEL, source="a", requested=False):
    return Contour(name, SCAN.with_array(mask), PET, requested, source)


def reviewed(*contours, **settings):
    return report(Case("fdg", {PET: SCAN}, contours), **settings)


def test_an_edit_replaces_the_mask_as_drawn():
    findings = reviewed(drawn(SMALL | COLD))
    assert numbers(findings)["tmtv_ml"] == ml(SMALL | COLD)
    assert numbers(findings)["tmtv_automatic_ml"] == ml(AUTOMATIC)
    assert "reader" in words(findings)["mask"]
    assert np.array_equal(segment_of(findings, LESION_LABEL, SCAN.grid).array, SMALL | COLD)
    assert findings.segments[0].algorithm.type == "MANUAL"
    assert findings.contours_used == (0,)


@pytest.mark.parametrize("requested", [False, True])
def test_our_own_mask_is_no_edit(requested):
    ours = segment_of(reviewed(), LESION_LABEL, SCAN.grid).array
    findings = reviewed(drawn(ours, requested=requested))
    assert findings.contours_used == ()
    assert findings.measurements == reviewed().measurements


@pytest.mark.parametrize(("last", "used"), [(COLD, (2,)), (SMALL, (2,)), (AUTOMATIC, ())])
def test_the_newest_edit_stands_even_if_it_undoes_the_others(last, used):
    masks = SMALL, COLD, last
    findings = reviewed(*(drawn(mask, source=str(n)) for n, mask in enumerate(masks)))
    assert numbers(findings)["tmtv_ml"] == ml(last)
    assert findings.contours_used == used


def test_the_contours_of_a_requested_object_are_joined():
    findings = reviewed(drawn(SMALL, "Mass", requested=True), drawn(COLD, "Node", requested=True))
    assert numbers(findings)["tmtv_ml"] == ml(SMALL | COLD)


def test_a_sites_label_replaces_too():
    findings = reviewed(drawn(SMALL, "TMTV (final)"), lesion_labels=("tmtv (*",))
    assert numbers(findings)["tmtv_ml"] == ml(SMALL)


def test_another_contour_is_measured_beside_tmtv():
    findings = reviewed(drawn(SMALL, "GTV"))
    assert numbers(findings)["tmtv_ml"] == ml(AUTOMATIC)
    assert numbers(findings)["contour_1_volume_ml"] == ml(SMALL)
    assert numbers(findings)["contour_1_suv_max"] == 10
    assert findings.contours_used == (0,)


def test_a_contour_meets_the_pet_by_geometry():
    fine = Grid.axial((60, 60, 60), (1, 1, 1), (30.2, 30.2, 70.2))
    contour = Contour(LESION_LABEL, Volume(ball(fine, CENTRE, 20), fine), PET)
    assert numbers(reviewed(contour))["tmtv_ml"] == pytest.approx(33.5, rel=0.05)


def test_a_contour_outside_the_pet_is_flagged():
    away = Grid.axial((4, 4, 4), (4, 4, 4), (900, 0, 0))
    findings = reviewed(Contour(LESION_LABEL, Volume(np.ones(away.shape, bool), away), PET))
    assert numbers(findings)["tmtv_ml"] == ml(AUTOMATIC)
    assert "Contour" in failed(findings)


# A scan with two lesions and a small focus, and the segments of our SEG of it
LARGE_AT, SECOND_AT, NODE_AT = (60, 60, 40), (60, 60, 110), (60, 60, 170)
THREE = spheres((LARGE_AT, 22, 10), (SECOND_AT, 14, 8), (NODE_AT, 7, 12))
LARGE, SECOND, NODE = (THREE.array == suv for suv in (10, 8, 12))
NODE_LABEL = "Not counted: small focus 3"
OURS = {"Lesion 1": LARGE, "Lesion 2": SECOND, NODE_LABEL: NODE}
AROUND_NODE = ball(THREE.grid, NODE_AT, 20)
NOWHERE = ball(THREE.grid, (20, 20, 20), 9)
HALF = LARGE & (np.indices(LARGE.shape)[1] < 15)


def returned(*objects):
    """Report the scan with these objects, each a dict of masks by name. None deletes a segment."""
    contours = tuple(
        Contour(name, THREE.with_array(mask), PET, False, str(number), is_lesion(name))
        for number, segments in enumerate(objects)
        for name, mask in segments.items()
        if mask is not None
    )
    return report(Case("fdg", {PET: THREE}, contours))


def is_lesion(name):
    return Roi(1, name).meaning() is Meaning.LESION


def segments_of(findings):
    return {one.label: one.mask.on(THREE.grid).array for one in findings.segments}


def test_our_seg_has_a_segment_for_each_focus():
    segments = segments_of(returned())
    assert list(segments) == list(OURS)
    assert all(np.array_equal(segments[name], OURS[name]) for name in OURS)


NATURAL_EDITS = {
    "delete a lesion": ({"Lesion 2": None}, LARGE),
    "erase a lesion": ({"Lesion 2": 0 * SECOND > 0}, LARGE),
    "delete all lesions": ({"Lesion 1": None, "Lesion 2": None}, 0 * LARGE > 0),
    "keep one lesion alone": ({"Lesion 2": None, NODE_LABEL: None}, LARGE),
    "trim a lesion": ({"Lesion 1": HALF}, HALF | SECOND),
    "add an unnamed segment": ({"Segment 4": NOWHERE}, LARGE | SECOND | NOWHERE),
    "add a named segment": ({"Left axilla": NOWHERE}, LARGE | SECOND | NOWHERE),
    "draw over an uncounted focus": ({"Segment 4": NODE}, LARGE | SECOND | NODE),
    "rename to count": ({NODE_LABEL: None, "Lesion 3": NODE}, LARGE | SECOND | NODE),
    "rename to a site": ({NODE_LABEL: None, "Node in the liver": NODE}, LARGE | SECOND | NODE),
    "rename to drop": ({"Lesion 2": None, "not counted": SECOND}, LARGE),
    "draw over a lesion to drop it": ({"Not counted: bowel": SECOND}, LARGE),
    "a rough ball": ({"Avid part": AROUND_NODE}, LARGE | SECOND | NODE),
    "a ball at a share": ({"avid part 41 %": AROUND_NODE}, LARGE | SECOND | NODE),
    "a ball at an SUV": ({"Avid_part SUV 0,5": NOWHERE}, LARGE | SECOND | NOWHERE),
}


@pytest.mark.parametrize("edit", NATURAL_EDITS)
def test_a_natural_edit_of_our_seg_works_and_survives_the_next_round(edit):
    change, expected = NATURAL_EDITS[edit]
    findings = returned(OURS | change)
    assert numbers(findings)["tmtv_ml"] == ml(expected)
    assert "Contour" not in failed(findings)
    # The revision's SEG has every avid voxel once, and means the same if a viewer saves it again.
    revised = segments_of(findings)
    assert np.array_equal(sum(revised.values()), (THREE.array >= 4) | expected)
    again = returned(OURS | change, revised)
    assert (again.measurements, again.foci) == (findings.measurements, findings.foci)


@pytest.mark.parametrize("change", [{}, {NODE_LABEL: None}, {"Lesion 2": None, "Mass": SECOND}])
def test_an_edit_that_leaves_the_lesions_alone_changes_nothing(change):
    findings = returned(OURS | change)
    assert (findings.contours_used, findings.foci) == ((), returned().foci)


def test_a_readers_reason_is_listed_with_the_focus():
    findings = returned(OURS | {NODE_LABEL: None, "Not counted: Brown fat": NODE})
    assert (findings.foci[2].state, findings.foci[2].note) == ("set aside", "Brown fat")


def test_the_only_segment_of_our_seg_can_be_trimmed():
    assert numbers(reviewed(drawn(SMALL, "Lesion 1")))["tmtv_ml"] == ml(SMALL)


def test_objects_that_hold_only_an_amendment_add_up():
    around_second = ball(THREE.grid, SECOND_AT, 24)
    findings = returned({"Avid part": AROUND_NODE}, {"Not counted": around_second})
    assert numbers(findings)["tmtv_ml"] == ml(LARGE | NODE)
    assert findings.contours_used == (0, 1)


@pytest.mark.parametrize(
    "segments",
    [
        OURS | {"Lesion 2": None, "Spleen": SECOND},
        OURS | {"Lesion 2": None, "Lesion 2 (benign?)": SECOND},
        OURS | {"Liver reference": NOWHERE},
        OURS | {"Avid part": NOWHERE},
        {"Not counted": NOWHERE},
        {"Lesion 1": HALF},
    ],
    ids=lambda segments: list(segments)[-1],
)
def test_an_edit_that_is_not_understood_fails_a_check_and_changes_no_total(segments):
    findings = returned(segments)
    assert numbers(findings)["tmtv_ml"] == ml(LARGE | SECOND)
    assert "Contour" in failed(findings)
    assert findings.contours_used


def test_the_seg_of_one_series_of_a_joined_scan_says_nothing_of_the_other():
    def edited(slices, name, mask):
        within = THREE.grid.crop(np.s_[slices, :, :])
        return Contour(name, THREE.with_array(mask), PET, source=name, within=within)

    legs = edited(slice(0, 20), "Lesion 1", HALF)
    trunk = edited(slice(18, None), NODE_LABEL, NODE)  # The reader has deleted its lesion.
    for contours, expected in [((legs,), HALF | SECOND), ((trunk,), LARGE), ((legs, trunk), HALF)]:
        findings = report(Case("fdg", {PET: THREE}, contours))
        assert numbers(findings)["tmtv_ml"] == ml(expected)
        assert findings.contours_used == tuple(range(len(contours)))


FIRST_RELEASE = {
    LESION_LABEL: LARGE | SECOND,
    "Set aside as physiological": NODE,
    "Doubtful, counted": SECOND,
}


@pytest.mark.parametrize(
    ("change", "expected", "is_understood"),
    [
        ({LESION_LABEL: LARGE}, LARGE, True),
        ({LESION_LABEL: LARGE | SECOND | NODE}, LARGE | SECOND | NODE, True),
        ({LESION_LABEL: None, "Doubtful, counted": None}, 0 * LARGE > 0, True),
        ({"Segment 4": NOWHERE}, LARGE | SECOND | NOWHERE, True),
        ({"Doubtful, counted": SECOND | NOWHERE}, LARGE | SECOND, False),
    ],
)
def test_an_edited_seg_of_the_first_release_still_works(change, expected, is_understood):
    findings = returned(FIRST_RELEASE | change)
    assert numbers(findings)["tmtv_ml"] == ml(expected)
    assert ("Contour" not in failed(findings)) == is_understood
