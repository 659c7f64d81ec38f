"""Prints how often TMTV is right on simulated lymphoma.

python -m benchmarks.lymphoma_simulation TESTDATA --scans painted --seed 1 --cases 200
"""

from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path

import numpy as np
import typer

from tests.support.lymphoma_simulation import REAL, Trial, real_host, trial
from tests.support.painting.anatomy import Split
from tests.support.painting.patients import PaintedPatients
from tests.support.scoring import MaskScore, score


class SimulatedScans(StrEnum):
    REAL = "real"  # Made from the two real scans and the demo's phantom
    PAINTED = "painted"  # On the organ maps of the test patients
    SMALL = "small"  # The same, scaled to children and very slight adults
    VALIDATION = "validation"  # On the maps that are kept for choosing between methods


def trials(testdata: Path, scans: SimulatedScans, seed: int, cases: int) -> Iterator[Trial]:
    if scans is SimulatedScans.REAL:
        real = [real_host(testdata / name) for name in REAL]
        yield from (trial(real, seed, number) for number in range(cases))
        return
    split = Split.VALIDATION if scans is SimulatedScans.VALIDATION else Split.TEST
    patients = PaintedPatients(testdata, split, seed)
    for number in range(cases):
        scan = patients.scan(number, small=scans is SimulatedScans.SMALL)
        yield Trial("all", scan.pet, scan.true_lesions())


def main(
    testdata: Path, scans: SimulatedScans = SimulatedScans.REAL, seed: int = 0, cases: int = 200
) -> None:
    groups: dict[str, list[MaskScore]] = defaultdict(list)
    for number, case in enumerate(trials(testdata, scans, seed, cases)):
        result = score(case.pet, case.truth)
        for name in {case.host, "all"}:
            groups[name].append(result)
        if not result.is_right:
            print(
                f"case {number} ({case.host}): {result.found_ml:.0f} mL, "
                f"truly {result.true_ml:.0f}; the doubt spans "
                f"{result.without_doubtful_ml:.0f} to {result.with_doubtful_ml:.0f}"
            )
    for name, results in sorted(groups.items()):
        right = sum(result.is_right for result in results)
        unwarned = sum(not result.is_covered for result in results)
        median, low = np.percentile([result.dice for result in results], (50, 10))
        print(
            f"{name}: {right} of {len(results)} right ({right / len(results):.1%}), "
            f"{unwarned} wrong with no doubt that covers the truth, "
            f"{sum(result.has_doubt for result in results)} with some doubt; "
            f"Dice median {median:.3f}, lowest tenth {low:.3f}"
        )


if __name__ == "__main__":
    typer.run(main)
