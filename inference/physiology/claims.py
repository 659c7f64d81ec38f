"""Weighs the network against the landmark rules, and says where there is doubt."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from inference.physiology.labels import UptakeSource
from inference.physiology.objections import MIMICS, OBJECTIONS, Strength
from inference.physiology.parts import AvidParts
from inference.physiology.rules import END_SLICE_NOISE, RULES, end_slices

# The network's probability of disease. These were chosen on the validation patients.
POSSIBLE = 0.1  # Below this, an organ's uptake is set aside with no doubt.
LIKELY = 0.8  # Above this, uptake that no rule takes is counted with no doubt.
SURE = 0.9  # Above this, uptake is counted even though a rule takes it.

SMALL_PART_ML = 15.0  # About 70 coarse voxels, too few to be divided


@dataclass(frozen=True)
class Claim:
    """Some avid coarse voxels that are, or may be, an organ's."""

    organ: str
    voxels: np.ndarray  # A mask over those of `AvidParts`
    doubtful: bool = False
    counted: bool = False  # Only doubtful uptake can be counted: disease is then the likelier.


def claims(parts: AvidParts, probabilities: np.ndarray) -> Iterator[Claim]:
    """Yield the claims on the avid voxels. Of several on one voxel, the first stands.

    `probabilities` are the network's, with a row for each voxel and a column for each source.
    """
    is_small = parts.part_ml < SMALL_PART_ML  # Such a part is judged whole.
    of_part = np.stack([parts.mean(column) for column in probabilities.T], axis=1)
    healthy = np.where(is_small[:, None], of_part, probabilities)
    own = healthy[:, UptakeSource.LESION]
    # Where the network wavers, the rest of the part decides.
    disease = own + 2 * own * (1 - own) * (of_part[:, UptakeSource.LESION] - own)
    is_disease = disease > 0.5
    healthy[:, UptakeSource.LESION] = 0
    source = healthy.argmax(axis=1)  # The organ that it is if it is not disease

    is_sure = parts.total(disease * is_disease) > SURE * parts.total(is_disease)
    disputes, is_overruled = [], np.zeros_like(is_disease)
    for rule in RULES:
        disputed = rule.takes(parts) & is_disease & ~is_overruled
        if rule.yields:
            disputes += [Claim(rule.organ, disputed & is_sure, doubtful=True, counted=True)]
            disputed &= ~is_sure
            disputes += [Claim(rule.organ, disputed, doubtful=True)]
        else:
            yield Claim(rule.organ, disputed, doubtful=True)
        source[disputed], is_overruled = rule.source, is_overruled | disputed

    for objection in OBJECTIONS:
        for each in objection.sources:
            if (aside := (~is_disease | is_overruled) & (source == each)).any():
                name, found = (objection.instead or each).words, objection.finds(parts, aside)
                if objection.strength is Strength.TIPS:
                    is_tipped = parts.total(disease * found) > POSSIBLE * parts.total(found)
                    yield Claim(name, found & is_tipped, doubtful=True, counted=True)
                yield Claim(name, found, True, counted=objection.strength is Strength.COUNTS)
    yield from disputes

    yield Claim(END_SLICE_NOISE, end_slices(parts) & np.isin(source, MIMICS))
    # The network cannot be sure of what the scan's end cuts off, as it so often does the brain.
    is_possible = (disease > POSSIBLE) & ~(parts.is_in_end_slices & (source == UptakeSource.BRAIN))
    # Nor is it sure of every voxel in a large bladder, which is judged by its shape instead.
    is_possible &= (source != UptakeSource.BLADDER) | (parts.mean(disease) > POSSIBLE)
    for each in map(UptakeSource, np.unique(source)):
        voxels = (source == each) & (disease < LIKELY)
        yield Claim(each.words, voxels & is_disease, doubtful=True, counted=True)
        yield Claim(each.words, voxels & is_possible, doubtful=True)
        yield Claim(each.words, voxels, doubtful=each in MIMICS)
