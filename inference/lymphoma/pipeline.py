"""Tumour burden on FDG PET, and prognosis in DLBCL (Ferrández, J Nucl Med 2024;65:1802)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from inference.burden import pipeline as burden_pipeline
from inference.burden.analysis import analyse
from inference.burden.quality import assess
from inference.burden.report import findings
from inference.case import PET, Case
from inference.errors import Decline
from inference.findings import Findings
from inference.lymphoma.eligibility import reasons_to_withhold
from inference.lymphoma.inputs import model_inputs
from inference.lymphoma.prognosis import prognosis, withheld
from inference.lymphoma.route import FDG, LYMPHOMA, LymphomaSettings
from inference.pipeline import ModelInputs

if TYPE_CHECKING:
    from inference.models.bundle import Bundle


def run(case: Case, settings: LymphomaSettings, bundles: Sequence[Bundle]) -> Sequence[Findings]:
    """Measure the tumour burden, and on the route `lymphoma` add a prognosis where one applies."""
    analysis = analyse(case, settings)
    quality = assess(case, analysis, settings)
    if case.route != LYMPHOMA.name:
        return [findings(case, FDG.title, analysis, quality.checks)]
    reasons = reasons_to_withhold(case, analysis, quality, settings)
    outlook = withheld(reasons) if reasons else prognosis(analysis, case.clinical, bundles)
    return [outlook.added_to(findings(case, LYMPHOMA.title, analysis, quality.checks))]


def extract(case: Case, settings: LymphomaSettings, bundle: Bundle | None = None) -> ModelInputs:
    """Return a case's model inputs. A scan that would get no prognosis is declined."""
    analysis = analyse(case, settings)
    if case.route == LYMPHOMA.name and (
        reasons := reasons_to_withhold(case, analysis, assess(case, analysis, settings), settings)
    ):
        raise Decline(f"The scan gets no prognosis: {'; '.join(reasons)}.", "no_prognosis")
    return model_inputs(analysis, case.clinical, bundle)


def warm_up() -> None:
    """Run a tiny scan, so that the first job does not wait for imports."""
    burden_pipeline.warm_up()
    run(Case(FDG.name, {PET: burden_pipeline.tiny_scan()}), LymphomaSettings(), ())
