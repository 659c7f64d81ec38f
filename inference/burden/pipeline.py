"""Tumour burden on a PET of any tracer, with no rules on where that tracer normally goes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from inference.burden.analysis import analyse
from inference.burden.report import findings
from inference.burden.route import ANY_PET
from inference.burden.settings import BurdenSettings
from inference.case import LESION_LABEL, PET, Case, Contour
from inference.findings import Findings
from inference.imaging.volume import Grid, Volume
from inference.pipeline import ModelInputs

if TYPE_CHECKING:
    from inference.models.bundle import Bundle


def run(case: Case, settings: BurdenSettings, bundles: Sequence[Bundle]) -> Sequence[Findings]:
    """Measure the regions of the reader, or of the outside segmenter."""
    return [findings(case, ANY_PET.title, analyse(case, settings))]


def extract(case: Case, settings: BurdenSettings, bundle: Bundle | None = None) -> ModelInputs:
    """Return the totals of a case as a model's features."""
    analysis = analyse(case, settings)
    burden = analysis.burden
    return ModelInputs(burden.features(), {}, burden.voxels.mask(), analysis.is_edited)


def tiny_scan() -> Volume:
    """Return a cube with one avid spot, which is quick to analyse."""
    suv = np.ones((16, 16, 16), np.float32)
    suv[6:10, 6:10, 6:10] = 9
    return Volume(suv, Grid.axial(suv.shape, (5, 5, 5)))


def warm_up() -> None:
    """Run a tiny scan, so that the first job does not wait for imports."""
    pet = tiny_scan()
    pet.on(Grid.axial(pet.grid.shape, (4, 4, 4)))  # Imports SimpleITK.
    contour = Contour(LESION_LABEL, pet.with_array(pet.array > 4), PET)
    run(Case(ANY_PET.name, {PET: pet}, (contour,)), BurdenSettings(), ())
