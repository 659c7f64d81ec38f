"""Measures how often a lesion's site, side and side of the diaphragm are right on painted patients.

python -m benchmarks.lesion_sites FOLDER --seed 73 --patients 60
"""

import argparse
from collections import Counter
from pathlib import Path

from inference.physiology.anatomy import examine
from tests.support.painted_sites import scan_with_sites, verdicts
from tests.support.painting.anatomy import Split
from tests.support.painting.patients import PaintedPatients


def main() -> None:
    """Print the count of each verdict on the test patients."""
    parser = argparse.ArgumentParser(description="Score the naming of sites.")
    parser.add_argument("folder", type=Path, help="It holds organ-maps and sarcoma-lesions.")
    parser.add_argument("--seed", type=int, default=73)
    parser.add_argument("--patients", type=int, default=60)
    options = parser.parse_args()
    cohort = PaintedPatients(options.folder, Split.TEST, options.seed)
    counts: Counter[tuple[str, str]] = Counter()
    for number in range(options.patients):
        pet, truths = scan_with_sites(cohort, number)
        counts += verdicts(truths, examine(pet, 4, 3).site)
    for (what, verdict), count in sorted(counts.items()):
        print(f"{what}: {count} {verdict}")


if __name__ == "__main__":
    main()
