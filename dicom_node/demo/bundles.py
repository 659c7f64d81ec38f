"""Small DEMONSTRATION bundles, trained by the real recipes on the demo's phantoms."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import get_args

from inference.case import Case, Clinical
from inference.models.bundle import Bundle, save_bundle
from inference.pipeline import all_routes

PHANTOMS = {
    "lymphoma": "body",
    "amyloid": "brain",
    "mr": "mr",
    "spine-mr": "mr",
    "sinonasal-mr": "mr",
}
"""The module that makes synthetic patients, for each route that runs models."""

_RECIPES = ("pet", "spine-mr", "sinonasal-mr")
_UNFILTERED = {"wavelet": "none", "log_sigma_mm": ()}
_QUICK = {"radiomics": {"spine": _UNFILTERED, "sinonasal": _UNFILTERED}}


def phantom(route: str, seed: int, positive: bool = True) -> Case:
    return resolve_name(f"dicom_node.demo.{PHANTOMS[route]}:case")(route, seed, positive)


def complete_case(route: str, tracer: str | None) -> Case:
    """A synthetic patient of whom all is known, and who has every sequence."""
    from inference.radiomics.route import Sequences

    case = phantom(route, 0)
    volumes = dict(case.volumes)
    if all_routes()[route].modality == "MR":
        volumes = dict.fromkeys(get_args(get_args(Sequences)[0]), volumes["t1"]) | volumes
    clinical = Clinical(65, "F", 3, 1, ldh_raised=True, extranodal_sites=1, baseline_confirmed=True)
    pet = replace(case.pet, uptake_min=None) if tracer != case.tracer else case.pet
    return replace(case, volumes=volumes, tracer=tracer, clinical=clinical, pet=pet)


def train_demo_bundles(models_dir: Path) -> list[Bundle]:
    return [_train(name, models_dir) for name in _RECIPES]


def _train(name: str, models_dir: Path) -> Bundle:
    from inference.training.recipes import LEAST_PATIENTS, RECIPES, train_logistic
    from inference.training.samples import Samples

    route = all_routes()[RECIPES[name].route]
    settings = route.settings.model_validate(_QUICK.get(route.section, {}))
    labels = [1, 0] * LEAST_PATIENTS
    inputs = [
        route.extract(phantom(route.name, seed, bool(label)), settings)
        for seed, label in enumerate(labels)
    ]
    trained = train_logistic(
        name,
        Samples.of([one.features for one in inputs], labels),
        repeats=1,
        name=f"demo-{name}",
        source=f"{len(labels)} synthetic patients with a planted difference",
        synthetic=True,
        tracer=next(iter(route.tracers), None),
        preprocessing=settings.pinned(),
    )
    return save_bundle(trained.bundle, models_dir / trained.bundle.name)
