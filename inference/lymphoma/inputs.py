"""Builds the features and projections that the lymphoma models take."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

from pydantic import ValidationError

from inference.burden.analysis import BurdenAnalysis
from inference.case import Clinical
from inference.errors import Decline
from inference.lymphoma.indices import impi, ipi_range
from inference.lymphoma.mips import projections
from inference.lymphoma.route import Preprocessing
from inference.pipeline import ModelInputs

if TYPE_CHECKING:
    from inference.models.bundle import Bundle


def model_inputs(
    analysis: BurdenAnalysis, clinical: Clinical, bundle: Bundle | None
) -> ModelInputs:
    """Return all model inputs, or those that `bundle` needs, preprocessed as it prescribes."""
    preprocessing = _preprocessing_of(bundle) if bundle else Preprocessing.of(analysis.settings)
    burden = analysis.burden_at(preprocessing)
    arrays = {}
    if analysis.segmentation.anatomy and (bundle is None or bundle.is_network):
        arrays = projections(
            analysis.pet, analysis.segmentation.anatomy, burden.voxels, preprocessing
        )
    return ModelInputs(
        features=burden.features() | clinical_features(clinical, burden.tmtv_ml),
        arrays=arrays,
        mask=burden.voxels.mask(),
        mask_is_drawn=analysis.is_edited,
    )


def clinical_features(clinical: Clinical, tmtv_ml: float) -> dict[str, float]:
    """Return the known clinical variables, and the indices that follow from them, as features."""
    known = asdict(clinical)
    names = ("age_years", "stage", "performance_status", "ldh_raised", "extranodal_sites")
    features = {name: float(known[name]) for name in names if known[name] is not None}
    lowest, highest = ipi_range(clinical)
    if lowest == highest:
        features["ipi"] = float(lowest)
    if clinical.age_years is not None and clinical.stage is not None:
        features["impi"] = impi(tmtv_ml, clinical.age_years, clinical.stage)
    return features


def _preprocessing_of(bundle: Bundle) -> Preprocessing:
    """Return the preprocessing that a bundle prescribes. Raises `Decline` for a bad key."""
    try:
        return Preprocessing.model_validate(dict(bundle.preprocessing))
    except ValidationError as error:
        first = error.errors()[0]
        raise Decline(
            f"The model {bundle.name} has a preprocessing key that cannot be used "
            f"({first['loc'][0]}: {first['msg']}). Correct it, and add the model again.",
            "bad_preprocessing",
        ) from error
