"""What a logistic recipe returns once it has chosen its features and fitted them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from inference.training.recipes.samples import Samples
from inference.training.stats.regression import LogisticFit


@dataclass(frozen=True)
class Search:
    """The mean AUC of each way to select features, and the best way fitted to all cases."""

    aucs: Mapping[tuple[str, str], np.ndarray]  # By normaliser and selector; for 1, 2, … features
    normaliser: str
    selector: str
    model: LogisticFit


@dataclass(frozen=True)
class Selection:
    """A recipe's fitted models, with what the training report shows of their selection."""

    models: Mapping[str, LogisticFit]  # The recipe's own first, then those to compare it with
    frequency: Mapping[str, float] = field(default_factory=dict)  # Share of runs, highest first
    searches: Mapping[str, Search] = field(default_factory=dict)


def keep_all(samples: Samples, seed: int) -> Selection:
    """Fit one model of all the features, with no selection."""
    columns = np.arange(len(samples.names))
    return Selection({"Model": samples.fit(columns)})
