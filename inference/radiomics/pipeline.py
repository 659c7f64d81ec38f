"""MRI radiomics: from sequences and contours to features and, with a bundle, a probability."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import ValidationError

from inference.case import Case, Contour
from inference.dicom.mr.names import sequence_label
from inference.errors import Decline
from inference.findings import Findings
from inference.imaging.volume import Grid, Volume
from inference.models.bundle import Bundle
from inference.models.predict import predict
from inference.models.record import explain
from inference.pipeline import ModelInputs, all_routes
from inference.radiomics.lesions import DrawnLesion, lesions_of
from inference.radiomics.measure import MeasuredLesion, Measurer
from inference.radiomics.report import BundleAnswer, findings_of
from inference.radiomics.route import ExtractionSettings, RadiomicsSettings, table_of
from inference.radiomics.wording import reasons_text


def run(case: Case, settings: RadiomicsSettings, bundles: Sequence[Bundle]) -> Sequence[Findings]:
    _require_sequences(case)
    models = [(bundle, _extraction(case, settings, bundle)) for bundle in bundles]
    # A name has one value in a report: the one that the first model saw.
    extraction = models[0][1] if models else _extraction(case, settings)
    names = {name for bundle, own in models if own == extraction for name in bundle.inputs}
    measurer = Measurer(case)

    def answers(lesion: DrawnLesion, reported: MeasuredLesion) -> Iterator[BundleAnswer]:
        for bundle, own in models:
            same = own == extraction
            measured = reported if same else measurer.measure(lesion, own, bundle.inputs)
            try:
                yield BundleAnswer(bundle, own, predict(bundle, _inputs(lesion, measured)))
            except Decline as decline:
                yield BundleAnswer(
                    bundle, own, reason=f"{decline} {reasons_text(measured.reasons)}".strip()
                )

    findings = []
    for lesion in lesions_of(case.contours):
        measured = measurer.measure(lesion, extraction, names, with_original=True)
        answered = list(answers(lesion, measured))
        findings.append(findings_of(case, lesion, extraction, measured, answered))
    return findings


def extract(case: Case, settings: RadiomicsSettings, bundle: Bundle | None = None) -> ModelInputs:
    """Of the largest lesion, since a cohort has one row and one outcome for each case."""
    _require_sequences(case)
    lesion = max(lesions_of(case.contours), key=lambda lesion: lesion.newest.volume_ml)
    extraction = _extraction(case, settings, bundle)
    measured = Measurer(case).measure(lesion, extraction, bundle.inputs if bundle else None)
    needed = case.volumes if bundle else all_routes()[case.route].sequences
    if measured.reasons and (not measured.features or measured.reasons.keys() & needed):
        raise Decline(reasons_text(measured.reasons))
    return _inputs(lesion, measured)


def warm_up() -> None:
    """Compiles the loops, or loads them from numba's cache."""
    grid = Grid.axial((6, 16, 16), (1, 1, 1))
    image = Volume(np.random.default_rng(0).random(grid.shape, np.float32), grid)
    contour = Contour("Lesion", image.with_array(image.array > 0.5), "t1")
    settings = RadiomicsSettings.model_validate({"mr": {"clahe": ["t1"]}})
    run(Case("mr", {"t1": image, "t2": image}, (contour,)), settings, ())


def _require_sequences(case: Case) -> None:
    if missing := [key for key in all_routes()[case.route].sequences if key not in case.volumes]:
        labels = ", ".join(map(sequence_label, missing))
        raise Decline(f"The route {case.route} also needs: {labels}. Send the missing series.")


def _extraction(
    case: Case, settings: RadiomicsSettings, bundle: Bundle | None = None
) -> ExtractionSettings:
    table = table_of(case.route)
    if bundle is None or not bundle.preprocessing:
        return getattr(settings, table)
    try:
        pinned = RadiomicsSettings.model_validate(bundle.preprocessing)
    except ValidationError as error:
        raise Decline(
            f"The model {bundle.name} pins settings that cannot be applied ({explain(error)}). "
            "Correct or remove the bundle."
        ) from error
    return getattr(pinned, table)


def _inputs(lesion: DrawnLesion, measured: MeasuredLesion) -> ModelInputs:
    return ModelInputs(measured.features, mask=lesion.newest.contour.mask, mask_is_drawn=True)
