import numpy as np
import pytest

from inference.case import LESION_LABEL, PET, Case, Contour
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
    assert not findings.segments[0].automatic
    assert findings.contours_used == (0,)


@pytest.mark.parametrize("requested", [False, True])
def test_our_own_mask_is_no_edit(requested):
    ours = segment_of(reviewed(), LESION_LABEL, SCAN.grid).array
    findings = reviewed(drawn(ours, requested=requested))
    assert findings.contours_used == ()
    assert findings.measurements == reviewed().measurements


def test_the_newest_edit_stands_whatever_comes_back_after_it():
    masks = SMALL, COLD, AUTOMATIC, SMALL, COLD
    findings = reviewed(*(drawn(mask, source=str(n)) for n, mask in enumerate(masks)))
    assert numbers(findings)["tmtv_ml"] == ml(COLD)
    assert findings.contours_used == (1,)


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
