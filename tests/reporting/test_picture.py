from itertools import combinations

import numpy as np
import pytest

from inference.figures import Outline, Page, Palette, Picture, Role, Scale
from inference.findings import Findings
from reporting.capture import captures
from reporting.capture.picture import render_picture
from reporting.capture.tags import place_tags
from reporting.colours import ROLE_COLOURS


def span(mask):
    """Top, left, bottom and right."""
    places = np.argwhere(mask)
    return np.array([*places.min(axis=0), *places.max(axis=0) + 1])


def lesion_colour(image):
    return np.abs(np.asarray(image, int) - ROLE_COLOURS[Role.LESION]).max(axis=2) < 40


def test_a_square_in_the_patient_is_square_on_the_page():
    pixels = np.zeros((50, 200))
    pixels[10:20, 50:90] = 0.5
    page = Page("", (Picture(pixels, (4, 1), Scale(0, 1.5, Palette.HOT)),))
    (capture,) = captures(Findings("r", "", pages=(page,)), None)
    red = capture.pixels.astype(int)
    top, left, bottom, right = span((red[..., 0] > 128) & (red[..., 1] < 50))
    assert bottom - top == pytest.approx(right - left, abs=3)
    assert bottom - top > 100


def test_the_scale_bar_has_its_length():
    image = np.asarray(
        render_picture(Picture(np.zeros((100, 100)), (1, 2), Scale(0, 1)), (600, 300))
    )
    assert (image == 255).all(axis=2).sum(axis=1).max() == 50 * 600 / 200


@pytest.mark.parametrize(
    ("palette", "expected"),
    [
        (Palette.GREY, [(0, 0, 0), (64, 64, 64), (255, 255, 255)]),
        (Palette.INVERTED, [(255, 255, 255), (191, 191, 191), (0, 0, 0)]),
        (Palette.HOT, [(0, 0, 0), (192, 0, 0), (255, 255, 255)]),
    ],
)
def test_values_map_linearly_and_saturate(palette, expected):
    for value, colour in zip((np.nan, 4, 500), expected, strict=True):
        picture = Picture(np.full((4, 4), value), (1, 1), Scale(2, 10, palette))
        assert render_picture(picture, (100, 100)).getpixel((50, 20)) == colour


def test_fusion_shows_the_anatomy_where_there_is_no_uptake():
    uptake = np.zeros((10, 10))
    uptake[:, 5:] = 1 / 3
    picture = Picture(uptake, (1, 1), Scale(0, 1, Palette.HOT), backdrop=np.full((10, 10), 0.4))
    image = render_picture(picture, (200, 200))
    assert image.getpixel((20, 20)) == (102, 102, 102)
    red, green, _ = image.getpixel((180, 20))
    assert red > 180 > 60 > green > 0


def test_an_outline_hugs_its_region_and_leaves_it_visible():
    mask = np.zeros((40, 30), bool)
    mask[10:20, 5:15] = True
    picture = Picture(mask, (1, 1), Scale(0, 1), outlines=(Outline(mask, Role.LESION),))
    image = render_picture(picture, (300, 400))
    assert span(lesion_colour(image)) == pytest.approx([98, 48, 202, 152], abs=1)
    assert image.getpixel((100, 150)) == (255, 255, 255)


@pytest.mark.parametrize("size", [(100, 100), (512, 512), (700, 700), (1000, 1000), (1000, 300)])
def test_a_single_voxel_is_outlined_at_any_magnification(size):
    mask = np.zeros((512, 512), bool)
    mask[200, 301] = True
    picture = Picture(mask, (1, 1), Scale(0, 1), outlines=(Outline(mask, Role.LESION),))
    top, left, bottom, right = span(lesion_colour(render_picture(picture, size)))
    assert top < 200.5 * size[1] / 512 < bottom
    assert left < 301.5 * size[0] / 512 < right


@pytest.mark.parametrize("centre", [(200, 300), (3, 3)])
def test_crowded_tags_neither_collide_nor_leave_the_picture(centre):
    points = np.random.default_rng(0).uniform(0, 20, (20, 2)) + centre
    places = np.array(place_tags(points, [(28, 18)] * 20, (400, 600), np.zeros((6, 4), bool)))
    assert (places >= 0).all()
    assert (places[:, 2:] <= (400, 600)).all()
    for one, other in combinations(places, 2):
        assert (np.minimum(one[2:], other[2:]) <= np.maximum(one[:2], other[:2])).any()


def test_a_tag_keeps_off_its_lesion():
    region = np.zeros((400, 400), bool)
    region[130:270, 130:270] = True
    (place,) = place_tags(np.array([[200, 200]]), [(20, 18)], (400, 400), region)
    left, top, right, bottom = map(int, place)
    assert not region[top:bottom, left:right].any()
