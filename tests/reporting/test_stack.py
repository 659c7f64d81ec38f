from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from inference.figures import Palette, Picture, Scale, SliceStack
from reporting.capture.picture import colour_bar
from tests.reporting.samples import build, errors, findings_on, read

SCALE = Scale(0, 2, Palette.RAINBOW, "SUVR")


def stack_of(*values):
    pictures = (Picture(np.full((112, 96), value), (2, 2), SCALE, "", "RLAP") for value in values)
    return SliceStack("Amyloid PET for the visual reading", tuple(pictures))


@pytest.mark.parametrize("values", [(0, 1.8, 2), (1.8,)])
def test_a_stack_is_one_valid_image_in_a_series_of_its_own(values, program, tmp_path):
    *others, stack = build(findings_on(stack=stack_of(*values)))
    image = read(stack)
    assert (stack.kind, image.SeriesDescription, image.SeriesNumber) == (
        "capture",
        "AI fdg reading",
        9105,
    )
    assert stack.series_uid not in {each.series_uid for each in others}
    assert (image.NumberOfFrames, image.Columns, image.PixelSpacing) == (len(values), 192, [1, 1])
    assert errors([stack], program, tmp_path) == []


def test_frames_keep_their_order_and_the_png_is_the_middle_one():
    stack = build(findings_on(stack=stack_of(0, 1.8, 2)))[-1]
    frames = read(stack).pixel_array
    centres = frames[:, frames.shape[1] // 2, frames.shape[2] // 2]
    assert centres == pytest.approx(np.array([(0, 0, 0), (255, 0, 0), (255, 255, 255)]), abs=6)
    assert np.array_equal(Image.open(BytesIO(stack.png)), frames[1])


def test_each_level_of_the_rainbow_has_a_colour_of_its_own():
    (colours,) = np.asarray(colour_bar(Palette.RAINBOW, (256, 1)))
    assert len(np.unique(colours, axis=0)) == 256


def test_a_decline_has_no_stack():
    assert len(build(findings_on(reason="No weight", stack=stack_of(1)))) == 1
