"""What the models see of a case."""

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
    """All of them, or those that `bundle` needs, as it pins them."""
    how = _pinned(bundle) if bundle else Preprocessing(**analysis.settings.pinned())
    burden = analysis.burden_at(how)
    arrays = {}
    if bundle is None or bundle.is_network:
        arrays = projections(analysis.pet, analysis.segmentation, burden.voxels, how)
    return ModelInputs(
        features=burden.features() | clinical_features(clinical, burden.tmtv_ml),
        arrays=arrays,
        mask=burden.voxels.mask(),
        mask_is_drawn=analysis.review.replacement is not None,
    )


def clinical_features(clinical: Clinical, tmtv_ml: float) -> dict[str, float]:
    known = asdict(clinical)
    names = ("age_years", "stage", "performance_status", "ldh_raised", "extranodal_sites")
    features = {name: float(known[name]) for name in names if known[name] is not None}
    lowest, highest = ipi_range(clinical)
    if lowest == highest:
        features["ipi"] = float(lowest)
    if clinical.age_years is not None and clinical.stage is not None:
        features["impi"] = impi(tmtv_ml, clinical.age_years, clinical.stage)
    return features


def _pinned(bundle: Bundle) -> Preprocessing:
    try:
        return Preprocessing.model_validate(dict(bundle.preprocessing))
    except ValidationError as error:
        first = error.errors()[0]
        raise Decline(
            f"The model {bundle.name} has a preprocessing key that cannot be used "
            f"({first['loc'][0]}: {first['msg']}). Correct it, and add the model again."
        ) from error
