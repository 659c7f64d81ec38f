"""The steps by which a reader corrects a PET or outlines an MR lesion, as a page sends them.

A page keeps the list of its unsaved steps and sends all of it each time, so to undo is to send one
fewer. Every place is in patient coordinates.
"""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Annotated, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from inference.errors import InputError

MOST_STEPS = 500  # In one save
MOST_STROKE_POINTS = 2000
_REMEMBERED_STATES = 50

_Millimetres = Annotated[float, Field(ge=-100_000, le=100_000)]
Place = tuple[_Millimetres, _Millimetres, _Millimetres]


class Step(BaseModel):
    """One thing that a reader has done."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Decide(Step):
    """Count or drop the focus at a place."""

    kind: Literal["count", "drop"]
    at: Place
    whole: bool = False  # Of a focus in several pieces, take all and not only the piece there.


class Grow(Step):
    """Count the uptake that is connected to a place, down to a level."""

    kind: Literal["grow"]
    at: Place
    level: float = Field(gt=0, le=100)
    unit: Literal["suv", "percent"]  # The second is of the uptake's own maximum.


class Split(Step):
    """Part a lesion from the organ that it touches, count the one and drop the other."""

    kind: Literal["split"]
    at: Place
    organ_at: Place


class MoveReference(Step):
    """Centre the sphere of a reference organ on a place."""

    kind: Literal["reference"]
    at: Place
    organ: Literal["liver", "blood pool", "spleen"]


class _LesionStep(Step):
    """A step on one MR lesion, which is made if there is none of that name."""

    lesion: str = Field(pattern=r"^Lesion \d{1,3}$")


class Stroke(_LesionStep):
    """Draw a closed outline on one slice: in place of what is there, added to it, or cut out."""

    kind: Literal["draw", "add", "cut"]
    points: tuple[Place, ...] = Field(min_length=3, max_length=MOST_STROKE_POINTS)


class Propose(_LesionStep):
    """Take the likeliest lesion in the box between two corners."""

    kind: Literal["box"]
    corners: tuple[Place, Place]


class Confirm(_LesionStep):
    """Take the suggested outline that holds a place."""

    kind: Literal["confirm"]
    at: Place


class Erase(_LesionStep):
    """Erase what is drawn on the slice through a place, or without one the whole lesion."""

    kind: Literal["erase"]
    at: Place | None = None


PetStep = Annotated[Decide | Grow | Split | MoveReference, Field(discriminator="kind")]
OutlineStep = Annotated[Stroke | Propose | Confirm | Erase, Field(discriminator="kind")]

_State = TypeVar("_State")
_Step = TypeVar("_Step", bound=Step)


class Replay(Generic[_State, _Step]):
    """Applies lists of steps to a first state. It remembers states, so a new step is quick."""

    def __init__(self, first: _State, apply: Callable[[_State, _Step], _State]) -> None:
        self._first, self._apply = first, apply
        self._after: OrderedDict[tuple[_Step, ...], tuple[_State, dict[int, str]]] = OrderedDict()

    def after(self, steps: Sequence[_Step]) -> tuple[_State, dict[int, str]]:
        """Return the state after some steps, and why any was refused, by its place in the list.

        A step is refused by raising `InputError`, and then changes nothing.
        """
        steps = tuple(steps)
        done = next((n for n in range(len(steps), 0, -1) if steps[:n] in self._after), 0)
        state, refused = self._after[steps[:done]] if done else (self._first, {})
        for place in range(done, len(steps)):
            try:
                state = self._apply(state, steps[place])
            except InputError as why:
                refused = refused | {place: str(why)}
            self._after[steps[: place + 1]] = state, refused
            if len(self._after) > _REMEMBERED_STATES:
                self._after.popitem(last=False)
        return state, refused
