"""Which avid cells are physiological. Of the claims on a cell, the first stands."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from inference.lymphoma.claim import Claim
from inference.lymphoma.heart import heart
from inference.lymphoma.liver import liver
from inference.lymphoma.uptake import Uptake
from inference.lymphoma.urinary import bladder, kidneys, ureters

BRAIN = "brain"


def claims(uptake: Uptake, liver_suv: float | None) -> Iterator[Claim]:
    yield from _brain(uptake)
    yield from bladder(uptake)
    if uptake.marks.dome is not None:
        yield from heart(uptake)
        yield from kidneys(uptake)
        yield from liver(uptake, liver_suv)
        yield from ureters(uptake)
        yield from _injection_site(uptake)
        yield from _end_slices(uptake)
        yield from _mimics(uptake)


def _brain(uptake: Uptake) -> Iterator[Claim]:
    """All above the skull base, which rises from the cerebellum towards the eyes."""
    marks = uptake.marks
    if marks.brain_base is None:
        return
    _, depth, left = marks.place(uptake.point)
    rise = uptake.point[:, 0] - marks.brain_base
    seen_mm = marks.outline.height[-1] - marks.brain_base
    in_head = np.abs(left) * marks.stature < 95
    floor = np.interp(depth, (0.1, 0.5), (8, -4)) if seen_mm > 50 else -12.0
    above = in_head & (rise > floor)
    if not above.any():
        return
    cortex = np.percentile(uptake.suv[above], 90)
    is_brain = uptake.mean(above) > 0.7
    # A part that hangs well below the base is, or has merged with, a mass in the neck.
    hangs = uptake.total(rise < -15) > 3
    apart = (uptake.part_ml < 150) & (uptake.part_ml > 3) & (seen_mm > 50)
    facial = apart & (uptake.mean(rise) < 25) & (uptake.mean(depth) < 0.42)
    facial &= np.abs(uptake.mean(left)) < 20
    focus = apart & (uptake.peak > 1.6 * cortex)
    yield Claim(BRAIN, is_brain & (facial | focus) & ~hangs, doubtful=True, counted=True)
    yield Claim(BRAIN, is_brain & in_head & (above | ~hangs))
    is_cortex = (rise > 25) & (uptake.suv < 1.3 * cortex)
    yield Claim(BRAIN, in_head & np.where(uptake.total(rise > 40) > 100, above, is_cortex))


def _injection_site(uptake: Uptake) -> Iterator[Claim]:
    """The hottest spot in an arm, clear of the armpit's nodes, and the vein that leads from it."""
    body = uptake.marks.outline
    up, _, left = uptake.place
    beside_mm = np.abs(left) * uptake.marks.stature - body.at(body.half_width, uptake.centre[:, 0])
    lowered = (up < 60) & (up > -600) & (beside_mm > 12)
    raised = ((up > 260) & (np.abs(left) > 105)) | (up > 470)
    in_arm = (lowered | raised) & (uptake.part_ml < 120)
    if in_arm.any():
        site = np.where(in_arm, uptake.peak, 0).argmax()
        near = in_arm & (np.linalg.norm(uptake.centre - uptake.centre[site], axis=1) < 120)
        doubtful = uptake.peak[site] < 20 and uptake.part_ml[site] > 10
        yield Claim("injection site", near, doubtful=bool(doubtful))


def _end_slices(uptake: Uptake) -> Iterator[Claim]:
    """The scanner sees least at the ends of its field, where noise alone can pass the threshold."""
    height = uptake.point[:, 0]
    top = (len(uptake.survey.suv) - 1) * uptake.survey.step_mm[0]
    inward_mm = uptake.highest(np.minimum(height, top - height))
    yield Claim(
        "end-slice noise", (inward_mm < 8) & (uptake.total(uptake.grown(inward_mm >= 8)) == 0)
    )


def _mimics(uptake: Uptake) -> Iterator[Claim]:
    """Bowel, tonsils and larynx can be as avid as lymphoma, which can also arise in them."""
    up, depth, left = uptake.place
    mild = uptake.peak < 8
    in_belly = (up < -90) & (up > -380) & ((depth < 0.38) | (np.abs(left) > 85)) & (depth < 0.7)
    everywhere = uptake.suv > 0
    length_mm = np.linalg.norm([uptake.span_mm(everywhere, axis) for axis in range(3)], axis=0)
    width_mm = np.sqrt(uptake.part_ml * 1000 / length_mm * 4 / np.pi)
    loop = in_belly & mild & ~uptake.is_bulky & (length_mm > 70) & (length_mm > 5.5 * width_mm)
    yield Claim("bowel", loop, doubtful=True)
    yield Claim(
        "bowel", in_belly & (uptake.peak < 6) & ~uptake.is_bulky, doubtful=True, counted=True
    )
    throat = (up > 190) & (np.abs(left) < 25) & (depth < 0.55) & (uptake.part_ml < 15)
    yield Claim("tonsil or larynx", throat & mild, doubtful=True, counted=True)
