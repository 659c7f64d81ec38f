"""Which avid cells are physiological. Of the claims on a cell, the first stands."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from inference.physiology.bladder import bladder, catheter
from inference.physiology.claim import Claim
from inference.physiology.heart import heart
from inference.physiology.landmarks import NECK_MM
from inference.physiology.liver import background, liver
from inference.physiology.uptake import Uptake
from inference.physiology.urinary import kidneys, ureters

BRAIN = "brain"
SPILL_SUV = 50.0  # Above lymphoma


def claims(uptake: Uptake, liver_suv: float | None) -> Iterator[Claim]:
    yield from _brain(uptake)
    yield from bladder(uptake)
    if uptake.marks.dome is not None:
        yield from heart(uptake)
        yield from kidneys(uptake)
        yield from liver(uptake, liver_suv)
        yield from ureters(uptake)
        yield from _injection_site(uptake)
        yield from catheter(uptake)
        yield from _end_slices(uptake)
        yield from background(uptake, liver_suv or 0)
        yield from _mimics(uptake, liver_suv or 0)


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
    # Where the scan ends in the neck, a vertebra can pass for the brain's cut-off base.
    is_low = marks.dome is not None and marks.brain_base - marks.dome < NECK_MM * marks.stature
    unsure = is_low and bool(uptake.ml[above].sum() < 300)
    yield Claim(BRAIN, is_brain & in_head & (above | ~hangs), doubtful=unsure)
    is_cortex = (rise > 25) & (uptake.suv < 1.3 * cortex)
    yield Claim(BRAIN, in_head & np.where(uptake.total(rise > 40) > 100, above, is_cortex), unsure)


def _injection_site(uptake: Uptake) -> Iterator[Claim]:
    """The hottest spot in an arm, clear of the armpit's nodes, and the vein that leads from it."""
    body = uptake.marks.outline
    up, _, left = uptake.place
    beside_mm = np.abs(left) * uptake.marks.stature - body.at(body.half_width, uptake.centre[:, 0])
    lowered = (up < 60) & (up > -600) & (beside_mm > 12)
    raised = ((up > 260) & (np.abs(left) > 105)) | (up > 470)
    in_arm = (lowered | raised) & ((uptake.part_ml < 120) | (uptake.peak > SPILL_SUV))
    in_arm &= (uptake.part_ml > 2) | (uptake.peak > 8)
    if in_arm.any():
        site = np.where(in_arm, uptake.peak, 0).argmax()
        near = in_arm & (np.linalg.norm(uptake.centre - uptake.centre[site], axis=1) < 120)
        # Tracer that has leaked widely is very hot, and what is left in a vein or cannula is small.
        is_spill = uptake.peak > SPILL_SUV
        core_ml = uptake.total(uptake.suv > 0.5 * uptake.peak)
        is_mass = ~is_spill & (core_ml > 20)
        yield Claim("injection site", near & is_mass, doubtful=True, counted=True)
        # The upper arm is seldom injected, and lymphoma in the humerus can be very hot.
        is_usual = uptake.peak[site] > (SPILL_SUV if -40 < up[site] < 380 else 15)
        yield Claim("injection site", near & (is_spill | (core_ml < 4.5)), doubtful=not is_usual)
        yield Claim("injection site", near, doubtful=True)


def _end_slices(uptake: Uptake) -> Iterator[Claim]:
    """The scanner sees least at the ends of its field, where noise alone can pass the threshold."""
    height = uptake.point[:, 0]
    top = (len(uptake.survey.suv) - 1) * uptake.survey.step_mm[0]
    inward_mm = np.minimum(height, top - height)
    shallow = uptake.highest(inward_mm) < 8
    faint = (uptake.mean(inward_mm) < 15) & (uptake.peak < 7)
    is_noise = shallow & ~uptake.is_flank & (uptake.mean(uptake.suv) < 6)
    yield Claim("end-slice noise", is_noise)
    yield Claim("end-slice noise", (shallow | faint) & ~uptake.is_flank, doubtful=True)


def _mimics(uptake: Uptake, liver_suv: float) -> Iterator[Claim]:
    """Bowel, mouth and throat are often mildly avid, but lymphoma can also arise in them."""
    up, depth, left = uptake.place
    mild = (uptake.peak < 8) & ~uptake.is_bulky & ~uptake.is_flank
    # A node of this volume would be round, and brighter within than at the threshold.
    faint = mild & (uptake.peak < max(5.3, 2.1 * liver_suv))
    ragged = uptake.is_ragged
    is_central = (np.abs(left) < 45) & (depth > 0.4)  # The aorta's nodes and the spine
    belly = (up < -20) & (up > -370) & (depth > 0.1) & (depth < 0.6) & ~is_central
    belly &= ~((left < -20) & (up > -110))  # The liver
    yield Claim("bowel", belly & ragged & (faint | (mild & (uptake.part_ml > 15))), doubtful=True)
    yield Claim("bowel", belly & faint, doubtful=True, counted=True)
    loop = _loops(uptake, belly & (uptake.peak < 20) & ~uptake.is_bulky)
    is_outer = (up > -300) & ((np.abs(left) > 70) | (depth < 0.3))  # Clear of the nodes
    yield Claim(
        "bowel", loop & is_outer & ~(uptake.is_round & (uptake.part_ml > 15)), doubtful=True
    )
    yield Claim("bowel", loop, doubtful=True, counted=True)
    throat = (up > 190) & (np.abs(left) < 32) & (depth < 0.55)
    yield Claim("mouth or throat", throat & faint & ragged, doubtful=True)
    small = uptake.part_ml < 15
    yield Claim("mouth or throat", throat & mild & small, doubtful=True, counted=True)


def _loops(uptake: Uptake, cells: np.ndarray) -> np.ndarray:
    """Long, winding stretches, such as metformin lights up in the gut."""
    loops = cells.copy()
    if cells.any():
        joined = uptake.only(cells).by_contact()
        loops[cells] = joined.is_ragged & (joined.spans_mm.max(axis=0) > 100)
    return loops
