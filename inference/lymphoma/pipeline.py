"""Tumour burden on FDG PET, and prognosis in DLBCL (Ferrández, J Nucl Med 2024;65:1802)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from inference.burden.analysis import analyse
from inference.burden.quality import assess, reasons_to_withhold
from inference.burden.report import findings
from inference.case import PET, Case
from inference.errors import Decline
from inference.findings import Findings
from inference.imaging.volume import Grid, Volume
from inference.lymphoma.inputs import model_inputs
from inference.lymphoma.prognosis import Prognosis, prognosis, withheld
from inference.lymphoma.route import FDG, LYMPHOMA, LymphomaSettings
from inference.pipeline import ModelInputs

if TYPE_CHECKING:
    from inference.models.bundle import Bundle


def run(case: Case, settings: LymphomaSettings, bundles: Sequence[Bundle]) -> Sequence[Findings]:
    analysis = analyse(case, settings)
    quality = assess(case, analysis)
    if case.route != LYMPHOMA.name:
        outlook = Prognosis()
    elif reasons := reasons_to_withhold(case, analysis, quality):
        outlook = withheld(reasons)
    else:
        outlook = prognosis(analysis, case.clinical, bundles)
    return [findings(case, analysis, quality, outlook)]


def extract(case: Case, settings: LymphomaSettings, bundle: Bundle | None = None) -> ModelInputs:
    """A scan that would get no prognosis enters no training or validation either."""
    analysis = analyse(case, settings)
    is_prognostic = case.route == LYMPHOMA.name
    if is_prognostic and (reasons := reasons_to_withhold(case, analysis, assess(case, analysis))):
        raise Decline(f"The scan gets no prognosis: {'; '.join(reasons)}.")
    return model_inputs(analysis, case.clinical, bundle)


def warm_up() -> None:
    suv = np.ones((16, 16, 16), np.float32)
    suv[6:10, 6:10, 6:10] = 9
    pet = Volume(suv, Grid.axial(suv.shape, (5, 5, 5)))
    pet.on(Grid.axial(suv.shape, (4, 4, 4)))  # Imports SimpleITK.
    run(Case(FDG.name, {PET: pet}), LymphomaSettings(), ())
