"""Keeps each focus in its row of the reader's list while the work is unsaved."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from inference.burden.foci import MeasuredFocus


@dataclass(frozen=True)
class FocusRow:
    """A focus as it is now, and the saved one whose place and name it keeps, if there is one."""

    focus: MeasuredFocus
    saved: MeasuredFocus | None


def in_saved_order(saved: Sequence[MeasuredFocus], foci: Sequence[MeasuredFocus]) -> list[FocusRow]:
    """Return `foci` in the order of the saved ones, and then those that the reader has made.

    The row of a focus whose outline has changed goes to the focus that holds most of it.
    """
    waiting = {focus.region.voxels.flat.tobytes(): focus for focus in foci}
    unchanged = [waiting.pop(one.region.voxels.flat.tobytes(), None) for one in saved]
    rows = []
    for before, focus in zip(saved, unchanged, strict=True):
        if focus:
            rows.append(FocusRow(focus, before))
            continue
        voxels = before.region.voxels
        shared = {key: len(one.region.voxels & voxels) for key, one in waiting.items()}
        if any(shared.values()):
            rows.append(FocusRow(waiting.pop(max(shared, key=shared.__getitem__)), before))
    return [*rows, *(FocusRow(focus, None) for focus in waiting.values())]
