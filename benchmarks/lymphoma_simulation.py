"""Prints how often TMTV is right on simulated lymphoma."""

from collections import Counter
from pathlib import Path

import numpy as np
import typer

from tests.support.lymphoma_simulation import REAL, agrees, real_host, results


def main(testdata: Path, seed: int = 0, cases: int = 200) -> None:
    real = [real_host(testdata / name) for name in REAL]
    tried: Counter[str] = Counter()
    agreed: Counter[str] = Counter()
    overlaps = []
    for number, (case, found_ml, dice) in enumerate(results(real, seed, cases)):
        overlaps.append(dice)
        tried.update((case.host, "all"))
        if agrees(found_ml, case.true_ml):
            agreed.update((case.host, "all"))
        else:
            print(f"case {number} ({case.host}): {found_ml:.0f} mL, truly {case.true_ml:.0f} mL")
    for name, count in sorted(tried.items()):
        print(f"{name}: {agreed[name]} of {count} ({agreed[name] / count:.1%})")
    print(f"Dice: median {np.median(overlaps):.3f}, lowest tenth {np.percentile(overlaps, 10):.3f}")


if __name__ == "__main__":
    typer.run(main)
