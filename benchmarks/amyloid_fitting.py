"""Fits the constants of `inference/amyloid/bias.py`: `python -m benchmarks.amyloid_fitting`.

Seeds below 1,000 belong to fitting and tuning, and never to a reported figure.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from dicom_node.demo import brain
from inference.amyloid.bias import bias_terms
from inference.brain.regions import built_in_regions
from inference.errors import Decline
from tests.support.amyloid_ailments import Ailments, unevenly
from tests.support.amyloid_simulation import Population, Sources, Trial, ailing_head, analysis_of


def trials(sources: Sources, seed: int, count: int) -> Iterator[Trial]:
    """Yield negative and positive heads. Most are ailing; the rest have other tracers' contrast."""
    for number in range(count):
        rng = np.random.default_rng([seed, number])
        name, loads = (
            sources.NAMES[number % len(sources.NAMES)],
            (-8, 8) if rng.random() < 0.5 else (8, 140),
        )
        if name == "fbp_291467" and loads[0] > 0:
            continue  # Our own registration put this head in MNI space, so it would hide the bias.
        if rng.random() < 0.6:
            trial = ailing_head(
                sources, name, Population(loads, bright_white=rng.random() < 0.25), rng
            )
            yield replace(trial, pet=brain.scanned(trial.pet, rng, noise=rng.uniform(0.05, 0.2)))
            continue
        trial = sources.trial(name, rng.uniform(*loads), Ailments(rng.uniform(-0.2, 0.3)))
        power = np.float32(rng.uniform(0.85, 1.45))  # It raises or lowers all contrasts at once.
        head = unevenly(trial.pet.with_array(trial.pet.array**power), rng)
        pet = brain.scanned(head, rng, noise=0.1, shape_mm=rng.uniform(0, 1.5))
        yield replace(trial, pet=pet if rng.random() < 0.5 else head, suvr=sources.suvr(head))


def main(
    testdata: Annotated[Path, typer.Option(envvar="DICOM_NODE_TESTDATA")],
    seed: int = 3,
    count: int = 400,
) -> None:
    """Print the correction and its margin, for the built-in regions and the standard masks."""
    sources, regions = Sources(testdata / "amyloid"), built_in_regions()
    masks = {
        "built-in regions": (regions.cortex, regions.cerebellum),
        "standard masks": sources.masks,
    }
    rows: dict[str, list[tuple[float, ...]]] = {name: [] for name in masks}
    for trial in trials(sources, seed, count):
        try:
            scan = analysis_of(trial).scan
        except Decline:
            continue
        for name, (cortex, cerebellum) in masks.items():
            suvr, white = (scan.mean(m) / scan.mean(cerebellum) for m in (cortex, regions.white))
            rows[name].append((trial.suvr, suvr, *bias_terms(suvr, white)))
    for name, found in rows.items():
        truth, suvr, *terms = np.transpose(found)
        design, error = np.transpose(terms / truth), (truth - suvr) / truth
        weights = np.linalg.lstsq(design, error)[0]
        margin = np.percentile(np.abs(design @ weights - error), 95)
        print(f"{name}: {weights.round(4).tolist()}, margin {margin:.4f}, {len(truth)} scans")


if __name__ == "__main__":
    typer.run(main)
