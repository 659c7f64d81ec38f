"""From a measured cohort to a bundle, by any recipe."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import isfinite
from typing import Any

import numpy as np

from inference.errors import InputError
from inference.models.bundle import Bundle
from inference.models.logistic import FeatureTransform
from inference.models.predict import predict
from inference.pipeline import Route, all_routes
from inference.training.cohorts.cohort import Member
from inference.training.cohorts.splits import hold_out, labels_of, linked
from inference.training.extraction.measured import MeasuredCohort
from inference.training.recipes.logistic import (
    LogisticRecipe,
    Progress,
    Trained,
    new_bundle,
    train_logistic,
)
from inference.training.recipes.networks_options import NetworkOptions, NetworkRecipe
from inference.training.recipes.samples import Samples
from inference.training.stats.roc import auc, has_both_classes
from inference.training.validation.prognosis import index_groups, matched_cutoff

MOST_MISSING = 0.1
"""A case that lacks more of the features is left out. Otherwise it is the features that go."""


@dataclass(frozen=True)
class Training:
    """A trained bundle, with the cohort and the predictions that its report shows."""

    bundle: Bundle  # Not yet saved
    measured: MeasuredCohort
    out_of_fold: Mapping[str, float]  # Probabilities by case ID; of repeats, the mean
    held_out: Mapping[str, float]
    weights: Mapping[str, np.ndarray] | None = None  # A network's
    logistic: Trained | None = None


def fit_logistic_recipe(
    route: Route,
    recipe: LogisticRecipe,
    measured: MeasuredCohort,
    seed: int,
    repeats: int | None,
    progress: Progress,
    **about: Any,
) -> Training:
    """Train a logistic recipe on a cohort. `about` sets fields of the bundle."""
    offered = {name for member in measured.members for name in measured.features[member.id]}
    measured, names = _complete_cases(recipe, measured)
    # A row that was pasted twice would be on both sides of a fold.
    members = linked(measured.members, lambda member: [measured.values_digest(member, names)])
    measured = replace(measured, members=tuple(members))
    developed, tested = hold_out(measured.members, by_default=False, seed=seed)
    values = np.array([[measured.features[m.id][name] for name in names] for m in developed])
    samples = Samples(names, values, labels_of(developed), np.array([m.patient for m in developed]))
    trained = train_logistic(route, recipe, samples, seed, repeats, progress)
    means = trained.probabilities.mean(axis=0).tolist()
    training = Training(
        trained.bundle,
        measured,
        out_of_fold={member.id: mean for member, mean in zip(developed, means, strict=True)},
        held_out={m.id: predict(trained.bundle, measured.inputs(m, False)).value for m in tested},
        logistic=trained,
    )
    unused = [] if recipe.forms else sorted(offered - set(names))
    notes = [f"Features left out, as some cases lack them: {_some(unused)}."] if unused else []
    return _finished(training, developed, about, notes)


def fit_network_recipe(
    route: Route,
    recipe: NetworkRecipe,
    measured: MeasuredCohort,
    options: NetworkOptions,
    base: Bundle | None,
    progress: Progress,
    **about: Any,
) -> Training:
    """Train a network on a cohort's images. `about` sets fields of the bundle."""
    if measured.extraction is None:
        raise InputError(
            f"The recipe {recipe.name} needs images: give a cohort file that names them, or a "
            "table that `features` wrote, with its .cases folder."
        )
    from inference.training.recipes.networks import train_network  # torch takes seconds to import.

    measured = measured.without(lambda m: None if measured.extracted(m) else "it has no images")
    measured.require_cases()
    assert measured.extraction
    trained = train_network(
        route, recipe, measured.members, measured.extraction, options, base, progress
    )
    validated = [member for member in measured.members if member.id in trained.out_of_fold]
    bundle = new_bundle(
        route,
        trained.card,
        labels_of(validated),
        np.array([trained.out_of_fold[member.id] for member in validated]),
        network=trained.network,
        calibration=trained.calibration,
        synthetic=bool(base and base.synthetic),
        trained_on=base.trained_on if base else (),
    )
    training = Training(bundle, measured, trained.out_of_fold, trained.held_out, trained.weights)
    developed = [member for member in measured.members if member.id not in trained.held_out]
    return _finished(training, developed, about)


def _complete_cases(
    recipe: LogisticRecipe, measured: MeasuredCohort
) -> tuple[MeasuredCohort, tuple[str, ...]]:
    """Return the cases and features that leave no gap. Nothing is imputed, as in serving."""
    measured.require_cases()
    counts = Counter(name for member in measured.members for name in _known(measured, member))
    usual = [name for name, count in counts.items() if 2 * count >= len(measured.members)]
    wanted = list(recipe.forms) or usual
    if not wanted:
        raise InputError("The table has neither images nor columns of features.")
    if absent := [name for name in wanted if name not in counts]:
        raise InputError(f"The recipe {recipe.name} needs the column {' and '.join(absent)}.")
    positive = [name for name, (form, _) in recipe.forms.items() if form is FeatureTransform.LOG]

    def reason(member: Member) -> str | None:
        known = _known(measured, member)
        lacking = [name for name in wanted if name not in known]
        if len(lacking) > (0 if recipe.forms else MOST_MISSING * len(wanted)):
            return f"it lacks {_some(lacking)}"
        return recipe.meaning_of_zero if any(known[name] <= 0 for name in positive) else None

    measured = measured.without(reason)
    measured.require_cases()
    common = set(wanted).intersection(*(_known(measured, member) for member in measured.members))
    if not common:
        raise InputError("Every feature is missing for some case. Fill the gaps, or drop rows.")
    return measured, tuple(name for name in wanted if name in common)


def _some(names: Sequence[str]) -> str:
    """List the first three names, and count the rest."""
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _known(measured: MeasuredCohort, member: Member) -> dict[str, float]:
    """Return those of a member's features that are finite numbers."""
    return {name: value for name, value in measured.features[member.id].items() if isfinite(value)}


def _finished(
    training: Training,
    developed: Sequence[Member],
    about: Mapping[str, Any],
    notes: Sequence[str] = (),
) -> Training:
    """Complete the bundle with what it records of its cohort."""
    bundle, measured = training.bundle, training.measured
    tested = [member for member in measured.members if member.id in training.held_out]
    labels, scores = labels_of(tested), np.array([training.held_out[m.id] for m in tested])
    card: dict[str, Any] = {
        "notes": (*bundle.card.notes, *notes),
        "held_out_cases": len(tested) or None,
        "held_out_auc": auc(labels, scores) if has_both_classes(labels) else None,
    }
    fields = dict(about) | {
        "trained_on": (*bundle.trained_on, measured.hashes(developed, bundle)),
        "high_risk_cutoff": _high_risk_cutoff(training),
    }
    if extraction := measured.extraction:
        card["masks"] = extraction.masks
        fields |= {
            "tracer": extraction.tracer,
            "synthetic": bundle.synthetic or extraction.synthetic,
            "preprocessing": extraction.preprocessing,
        }
    else:
        card["notes"] += (
            "Its features were measured elsewhere. Validate it on images before you serve it: "
            "the node's settings may give other values.",
        )
        fields["tracer"] = next(iter(all_routes()[bundle.route].tracers), None)
    fields["card"] = bundle.card.model_copy(update=card)
    return replace(training, bundle=Bundle.model_validate(dict(bundle) | fields))


def _high_risk_cutoff(training: Training) -> float | None:
    """Return the cut-off at which as many cases are high risk as by the route's index."""
    index = all_routes()[training.bundle.route].recipe_book().index
    if index is None:
        return None
    groups = index_groups(index, training.measured)
    pairs = [(value, groups[id]) for id, value in training.out_of_fold.items() if id in groups]
    if 2 * len(pairs) < len(training.out_of_fold):
        return None
    probabilities, ranks = np.array(pairs).T
    return matched_cutoff(probabilities, ranks >= index.groups[-1])
