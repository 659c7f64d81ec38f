"""What a route declares for training: its recipes, and what validation compares models with."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from inference.case import Clinical
from inference.errors import InputError
from inference.models.bundle import Bundle
from inference.models.networks.graph import Input
from inference.pipeline import ModelInputs, Route, Settings, all_routes
from inference.training.recipes.logistic import LogisticRecipe
from inference.training.recipes.networks_options import NetworkRecipe

Recipe = LogisticRecipe | NetworkRecipe


@dataclass(frozen=True)
class ClinicalIndex:
    """An established score of whole points, which a route's models are compared with."""

    name: str
    headings: tuple[str, ...]  # Of a cohort's column that gives the points
    groups: tuple[int, ...]  # The risk group for 0, 1, 2, … points. The last group is high risk.
    # Works out the points from a case's variables and features, or gives None.
    points: Callable[[Clinical, Mapping[str, float]], float | None]


@dataclass(frozen=True)
class RecipeBook:
    """The object that `Route.recipes` points to."""

    recipes: tuple[Recipe, ...] = ()
    index: ClinicalIndex | None = None
    network_inputs: tuple[Input, ...] = ()  # The images that an imported network is given
    # Measures a made-up case that lacks nothing, to show which inputs the route can give.
    example_inputs: Callable[[Route, Settings, Bundle | None], ModelInputs] | None = None


NO_RECIPES = RecipeBook()


def find_recipe(name: str) -> tuple[Route, Recipe]:
    """Return the recipe of this name with the route that declares it. Raises `InputError`."""
    known = [(route, one) for route in all_routes().values() for one in route.recipe_book().recipes]
    found = [(route, recipe) for route, recipe in known if recipe.name == name]
    if not found:
        names = ", ".join(recipe.name for _, recipe in known)
        raise InputError(f"There is no recipe {name}. There is: {names}.")
    if len(found) > 1:
        routes = " and ".join(route.name for route, _ in found)
        raise InputError(f"The routes {routes} each have a recipe {name}. Rename one of them.")
    return found[0]
