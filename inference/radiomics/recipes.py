"""The recipes of the spine paper (doi 10.1007/s00330-021-08150-y) and the sinonasal paper."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from inference.case import Case, Contour
from inference.dicom.mr.names import SEQUENCE_NAMES
from inference.imaging.volume import Grid, Volume
from inference.models.bundle import Bundle
from inference.pipeline import ModelInputs, Route, Settings
from inference.training.recipes.book import RecipeBook
from inference.training.recipes.frequency import METHOD, select_most_frequent
from inference.training.recipes.logistic import LogisticRecipe
from inference.training.recipes.samples import Samples
from inference.training.recipes.search import search_selectors
from inference.training.recipes.selection import Selection

COMBINED = "Combined"
_BY_SEQUENCE = (
    "For each sequence, and then among the features that the sequences kept, three normalisers, "
    "RFE or Relief, and 1 to 20 features were tried, and the highest AUC over 5 inner folds won."
)


def select_by_sequence(samples: Samples, seed: int) -> Selection:
    """Fit a model for each sequence, then one of the features that those kept.

    This is the method of Li et al. (doi 10.58530/2023/1328).
    """
    searches = {
        sequence: search_selectors(samples, columns, seed)
        for sequence, columns in _columns_by_sequence(samples.names).items()
    }
    if len(searches) > 1:
        retained = np.concatenate([search.model.columns for search in searches.values()])
        searches = {COMBINED: search_selectors(samples, retained, seed)} | searches
    return Selection({name: search.model for name, search in searches.items()}, searches=searches)


def _columns_by_sequence(names: Sequence[str]) -> dict[str, np.ndarray]:
    """Group features by the sequence that starts their name. The rest form one more group."""
    prefixes = [name.partition("_")[0].lower() for name in names]
    sequences = np.array(
        [prefix if prefix in SEQUENCE_NAMES else "All features" for prefix in prefixes]
    )
    return {str(name): np.flatnonzero(sequences == name) for name in dict.fromkeys(sequences)}


def _example_inputs(route: Route, settings: Settings, bundle: Bundle | None) -> ModelInputs:
    """Measure a block of noise that stands for every sequence."""
    grid = Grid.axial((20, 28, 28), (2, 2, 2))
    image = Volume(1000 * np.random.default_rng(0).random(grid.shape, np.float32), grid)
    mask = np.zeros(grid.shape, bool)
    mask[5:15, 7:21, 7:21] = True
    lesion = Contour("Lesion", image.with_array(mask), "t1")
    case = Case(route.name, dict.fromkeys(SEQUENCE_NAMES, image), (lesion,))
    return route.extract(case, settings, bundle)


MR = RecipeBook(example_inputs=_example_inputs)
SPINE = RecipeBook(
    (LogisticRecipe("spine-mr", select_most_frequent, 5, method=METHOD),),
    example_inputs=_example_inputs,
)
SINONASAL = RecipeBook(
    (LogisticRecipe("sinonasal-mr", select_by_sequence, 5, method=_BY_SEQUENCE),),
    example_inputs=_example_inputs,
)
