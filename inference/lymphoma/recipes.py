"""The models of Ferrández et al. (doi 10.2967/jnumed.124.268191), and IPI to compare them with."""

from __future__ import annotations

from collections.abc import Mapping

from inference.case import PET, Case, Clinical
from inference.lymphoma.indices import ipi_range
from inference.models.bundle import Bundle
from inference.models.logistic import FeatureTransform
from inference.models.networks.architectures import MIPS, mip_cnn
from inference.pipeline import ModelInputs, Route, Settings
from inference.training.recipes.book import ClinicalIndex, RecipeBook
from inference.training.recipes.logistic import Forms, LogisticRecipe
from inference.training.recipes.networks_options import NetworkRecipe
from inference.training.recipes.outlined_pet import avid_cube
from inference.training.recipes.selection import keep_all

# The paper names these features, but not the forms in which they enter.
_PET: Forms = {
    "tmtv_ml": (FeatureTransform.LOG, None),
    "suv_peak": (FeatureTransform.LOG, None),
    "dmax_bulk_mm": (FeatureTransform.NONE, None),
}
_CLINICAL: Forms = {
    "age_years": (FeatureTransform.ABOVE, 60),
    "performance_status": (FeatureTransform.AT_LEAST, 1),
}
# Ferrández et al., Sci Rep 2023;13:13111. The batch size is our choice.
_MIP_CNN = NetworkRecipe(
    "mip-cnn", mip_cnn, epochs=300, lesion_epochs=200, folds=5, subsets=5, batch_size=8,
    learning_rate=5e-5, holds_out=False,
)  # fmt: skip


def _logistic(name: str, forms: Forms) -> LogisticRecipe:
    """Return the recipe of a model whose few features are fixed, and so need no recalibration."""
    return LogisticRecipe(
        name,
        keep_all,
        100,
        forms,
        meaning_of_zero="it has no avid lesion",
        recalibrates=False,
        method="The features were those of Ferrández et al. (J Nucl Med 2024;65:1802).",
    )


def _ipi_points(clinical: Clinical, features: Mapping[str, float]) -> float | None:
    """Return a case's IPI, or None if an unknown variable could change it."""
    lowest, highest = ipi_range(clinical)
    # The images' headers may give the age that the cohort file lacks.
    return lowest if lowest == highest else features.get("ipi")


def _example_inputs(route: Route, settings: Settings, bundle: Bundle | None) -> ModelInputs:
    """Measure a cube with one avid spot, with all the variables that the route can know."""
    clinical = Clinical(65, "F")  # As the images' headers give them
    if route.takes_clinical:
        clinical = Clinical(65, "F", 3, 1, ldh_raised=True, extranodal_sites=1)
    # The family's automatic route measures alike, without the checks that a cube would fail.
    case = Case(route.family, {PET: avid_cube()}, tracer=route.tracers[0], clinical=clinical)
    return route.extract(case, settings, bundle)


FDG = RecipeBook(example_inputs=_example_inputs)
BOOK = RecipeBook(
    recipes=(_logistic("pet", _PET), _logistic("clinical-pet", {**_PET, **_CLINICAL}), _MIP_CNN),
    # The paper ranks four groups: 0 or 1 points, 2, 3, and 4 or 5.
    index=ClinicalIndex("IPI", ("ipi", "ipi score"), (1, 1, 2, 3, 4, 4), _ipi_points),
    network_inputs=MIPS,
    example_inputs=_example_inputs,
)
