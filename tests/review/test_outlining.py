import numpy as np
import pytest

from inference.imaging.volume import Grid
from inference.review.outlining import LesionEditor, suggestions_from
from inference.review.steps import Confirm, Erase, Propose, Stroke
from tests.imaging.annotations import Graphic, presentation_state
from tests.imaging.drawings import ball, dice
from tests.imaging.phantom import encode, image_of, phantom, study

GRID = Grid.axial((15, 60, 50), (2, 1, 1), (-25, -25, 98))  # A voxel holds 0.002 mL.
TRUTH = ball(GRID, 11).array  # Its centre is at slice 7, row 30 and column 25.


@pytest.fixture(scope="module")
def slices():
    image = phantom(GRID)
    noise = np.random.default_rng(0).normal(0, 20, GRID.shape)
    return study(image.with_array((200 + 300 * TRUTH + noise).astype(np.float32)), "t1")


def square(kind, index, low, high):
    corners = [(low, low), (low, high), (high, high), (high, low)]
    points = GRID.to_patient([(index, row - 0.5, column - 0.5) for row, column in corners])
    return Stroke(kind=kind, lesion="Lesion 1", points=points.tolist())


def whole(voxels):
    return voxels.mask().on(GRID).array


def test_strokes_are_interpolated_corrected_stored_and_taken_up_again(slices):
    image = image_of(slices)
    steps = [square("draw", 2, 10, 20), square("draw", 6, 10, 20)]
    editor = LesionEditor(image, (), (), "Ada")
    assert len(editor.lesions_after(steps)[0]["Lesion 1"].voxels) == 500
    strokes = [square("cut", 3, 10, 12), square("draw", 4, 10, 15), square("add", 5, 20, 23)]
    for index, (stroke, area) in enumerate(zip(strokes, (96, 25, 109), strict=True), 3):
        mask = whole(editor.lesions_after([*steps, stroke])[0]["Lesion 1"].voxels)
        assert mask.sum(axis=(1, 2))[[1, 2, index, 6, 7]].tolist() == [0, 100, area, 100, 0]
    steps += strokes

    later = LesionEditor(image, editor.stored_after(steps), (), "Bo")
    erasures = [
        Erase(kind="erase", lesion="Lesion 1", at=tuple(GRID.to_patient((k, 0, 0))))
        for k in (3, 4, 5)
    ]
    (lesion,) = later.stored_after(erasures)
    assert (len(lesion.mask.on(GRID)), len(lesion.drawn.on(GRID)), lesion.author) == (
        500,
        200,
        "Bo",
    )
    assert later.stored_after([Erase(kind="erase", lesion="Lesion 1")]) == ()


def test_a_box_may_be_dragged_either_way_and_beyond_the_image(slices):
    editor = LesionEditor(image_of(slices), (), (), "Ada")
    corners = GRID.to_patient([(13, 17, 38), (1, 43, 12)]).tolist()
    outside = GRID.to_patient([(20, 0, 0), (30, 9, 9)]).tolist()
    steps = [Propose(kind="box", lesion="Lesion 1", corners=one) for one in (corners, outside)]
    lesions, refused = editor.lesions_after(steps)
    assert dice(whole(lesions["Lesion 1"].voxels), TRUTH) > 0.9
    assert refused == {1: "That box lies outside the series."}


@pytest.mark.parametrize(
    "mark",
    [
        Graphic(7, [(14.5, 30.5), (36.5, 30.5)]),
        Graphic(7, [(14.5, 30.5), (36.5, 30.5), (25.5, 19.5), (25.5, 41.5)], "ELLIPSE"),
    ],
    ids=["ruler", "ellipse"],
)
def test_a_lone_mark_gives_a_proposal_that_counts_only_once_confirmed(slices, mark):
    image = image_of(slices)
    offered = list(suggestions_from([encode(presentation_state(slices, [mark]))], image, ()))
    editor = LesionEditor(image, (), offered, "Ada")
    assert [one.is_proposal for one in offered] == [True] and editor.stored_after([]) == ()
    (lesion,) = editor.stored_after([Confirm(kind="confirm", lesion="Lesion 1", at=(0, 5, 112))])
    assert dice(whole(lesion.mask.on(GRID)), TRUTH) > 0.9
