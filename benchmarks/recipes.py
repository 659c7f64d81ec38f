"""The radiomics recipes on WORC's two public tables, with true and with shuffled labels.

python -m benchmarks.recipes TESTDATA [SEED]
"""

import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from inference.training.cohorts.cohort import read_cohort
from inference.training.cohorts.columns import feature_columns, read_features
from inference.training.cohorts.outcome import OutcomeQuestion
from inference.training.recipes.book import find_recipe
from inference.training.recipes.logistic import train_logistic
from inference.training.recipes.samples import Samples

SHUFFLES = 5


def read_samples(table: Path) -> Samples:
    """Read one of WORC's tables as the recipes take it."""
    cohort = read_cohort(table, "mr", "ID", OutcomeQuestion(label="Target"))
    features = read_features(cohort, feature_columns(cohort))
    return Samples.of(list(features.values()), [member.label or 0 for member in cohort.members])


def main(testdata: Path, seed: int) -> None:
    """Print each recipe's cross-validated AUC on each table, with true and shuffled labels."""
    random = np.random.default_rng(seed)
    for table, recipe in product(("WORC-Lipo", "WORC-Desmoid"), ("spine-mr", "sinonasal-mr")):
        samples = read_samples(testdata / "feature-tables" / f"{table}.csv")
        card = train_logistic(find_recipe(recipe)[1], samples, seed).card
        shuffled = (
            replace(samples, labels=random.permutation(samples.labels)) for _ in range(SHUFFLES)
        )
        chance = [
            train_logistic(find_recipe(recipe)[1], one, seed, 1).card.cv_auc or 0
            for one in shuffled
        ]
        print(
            f"{table}, {recipe}: AUC {card.cv_auc:.3f} ± {card.cv_auc_sd:.3f}; shuffled "
            f"{np.mean(chance):.3f} ({min(chance):.2f} to {max(chance):.2f})",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0)
