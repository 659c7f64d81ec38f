"""The book of a route that measures outlines on a PET: no recipes, but an example of its inputs."""

from __future__ import annotations

import numpy as np

from inference.case import LESION_LABEL, PET, Case, Contour
from inference.imaging.volume import Grid, Volume
from inference.models.bundle import Bundle
from inference.pipeline import ModelInputs, Route, Settings
from inference.training.recipes.book import RecipeBook


def avid_cube() -> Volume:
    """Return a PET of a cube with one avid spot."""
    suv = np.ones((24, 24, 24), np.float32)
    suv[8:14, 8:14, 8:14] = 12
    return Volume(suv, Grid.axial(suv.shape, (5, 5, 5)))


def _example_inputs(route: Route, settings: Settings, bundle: Bundle | None) -> ModelInputs:
    """Measure a cube with one avid spot, which a reader has outlined."""
    pet = avid_cube()
    contour = Contour(LESION_LABEL, pet.with_array(pet.array > 1), PET)
    return route.extract(Case(route.name, {PET: pet}, (contour,)), settings, bundle)


BOOK = RecipeBook(example_inputs=_example_inputs)
