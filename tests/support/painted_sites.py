"""Compares the sites that the node names with those at which the painter places disease."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np

from inference.imaging.volume import Volume
from inference.imaging.voxels import Voxels
from inference.physiology.sites import Site
from tests.support.painting import frame, patients
from tests.support.painting.anatomy import SIDES, VOXEL_MM
from tests.support.painting.sites import SITES, Places

RADIUS_MM = 10.0
PARTS = {"head", "neck", "chest", "abdomen", "pelvis", "leg"}
# For each of the painter's sites, the names that a reader would accept. The first is the best.
ABOVE = {
    "upper neck": ("neck", "head"),
    "throat": ("neck", "head"),
    "lower neck": ("supraclavicular region", "lower neck", "neck"),
    "axilla": ("axilla", "chest"),
    "thymus": ("mediastinum", "chest"),
    "mediastinum": ("mediastinum", "chest"),
    "hilum": ("hilar region", "lung", "chest"),
    "lung": ("lung", "hilar region", "chest"),
    "arm": ("arm", "shoulder", "arm or body wall"),
}
BELOW = {
    "para-aortic": ("para-aortic region", "abdomen"),
    "mesentery": ("abdomen",),
    "iliac": ("iliac region", "pelvis"),
    "groin": ("groin", "pelvis"),
    "spleen": ("spleen", "abdomen"),
    "liver": ("liver", "abdomen"),
    "stomach": ("abdomen",),
    "kidney": ("abdomen",),
    "leg": ("leg", "groin", "pelvis"),
}
ACCEPTED = ABOVE | BELOW | {"vertebra": tuple(PARTS - {"leg"})}
WITHOUT_SIDE = {"lung", "spleen", "liver", "stomach", "kidney", "vertebra"}  # The painter has none.


@dataclass(frozen=True)
class TrueSite:
    """A ball of voxels at one of the painter's sites."""

    name: str
    side: str
    voxels: Voxels


def scan_with_sites(cohort: patients.PaintedPatients, number: int) -> tuple[Volume, list[TrueSite]]:
    """Return a patient's PET, with its own disease, and a ball at each site that it covers."""
    with (
        patch.object(frame, "paint_frame", wraps=frame.paint_frame) as painted,
        patch.object(patients, "acquire", wraps=patients.acquire) as acquired,
    ):
        pet = cohort.scan(number, voxel_mm=6).pet
    (canvas, body, *_), scale = painted.call_args.args, acquired.call_args.args[1]
    middle = canvas.origin + (np.array(canvas.suv.shape) - 1) / 2 * VOXEL_MM
    shape, rng = np.array(pet.grid.shape), np.random.default_rng((cohort.seed, number, 1))

    def sites() -> Iterator[TrueSite]:
        for name in ACCEPTED:
            for side in SIDES:
                point = SITES[name].place(Places(canvas.anatomy, body, side, rng))
                index = np.rint((point - middle) * scale / pet.grid.spacing_mm + (shape - 1) / 2)
                if ((index >= 0) & (index < shape)).all():
                    centre = np.ravel_multi_index(tuple(index.astype(int)[:, None]), pet.grid.shape)
                    ball = Voxels(centre, pet.grid).dilated(RADIUS_MM)
                    yield TrueSite(name, "left" if side > 0 else "right", ball)

    return pet, list(sites())


def verdicts(truths: list[TrueSite], name: Callable[[Voxels], Site]) -> Counter[tuple[str, str]]:
    """Count how often the region, the side and the diaphragm are right, wrong and not given."""
    counts: Counter[tuple[str, str]] = Counter()

    def count(what: str, is_given: object, is_right: bool) -> None:
        counts[what, "not given" if not is_given else "right" if is_right else "wrong"] += 1

    for truth in truths:
        site = name(truth.voxels)
        count("site", site.region, site.region in ACCEPTED[truth.name])
        if site.region and site.region not in PARTS:
            count("region or organ", True, site.region in ACCEPTED[truth.name])
        if truth.name not in WITHOUT_SIDE:
            count("side", site.side, site.side == truth.side)
        if truth.name in ABOVE | BELOW:
            sides = site.is_above_diaphragm, site.is_below_diaphragm
            count("diaphragm", any(sides), sides == (truth.name in ABOVE, truth.name in BELOW))
    return counts
