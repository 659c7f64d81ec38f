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
from inference.radiomics.measure import LesionMeasurer, MeasuredLesion
from inference.radiomics.report import BundleAnswer, findings_of
from inference.radiomics.route import ExtractionSettings, RadiomicsSettings, table_of
from inference.radiomics.wording import reasons_text


def run(case: Case, settings: RadiomicsSettings, bundles: Sequence[Bundle]) -> Sequence[Findings]:
    """Return findings for each drawn lesion: its size, its features and each model's answer."""
    _require_sequences(case)
    models = [(bundle, _extraction_settings(case, settings, bundle)) for bundle in bundles]
    # A report has one value for each feature, so it follows the first model's settings.
    extraction = models[0][1] if models else _extraction_settings(case, settings)
    names = {name for bundle, own in models if own == extraction for name in bundle.inputs}
    measurer = LesionMeasurer(case)

    def answers(lesion: DrawnLesion, reported: MeasuredLesion) -> Iterator[BundleAnswer]:
        """Apply each model. One with settings of its own has the lesion measured again."""
        for bundle, own in models:
            same = own == extraction
            measured = reported if same else measurer.measure(lesion, own, bundle.inputs)
            try:
                yield BundleAnswer(bundle, own, predict(bundle, _model_inputs(lesion, measured)))
            except Decline as decline:
                yield BundleAnswer(
                    bundle, own, reason=f"{decline} {reasons_text(measured.declines)}".strip()
                )

    findings = []
    for lesion in lesions_of(case.contours):
        measured = measurer.measure(lesion, extraction, names, with_original=True)
        answered = list(answers(lesion, measured))
        findings.append(findings_of(case, lesion, extraction, measured, answered))
    return findings


def extract(case: Case, settings: RadiomicsSettings, bundle: Bundle | None = None) -> ModelInputs:
    """Return the model inputs of the largest lesion, since a cohort has one row for each case."""
    _require_sequences(case)
    lesion = max(lesions_of(case.contours), key=lambda lesion: lesion.newest.volume_ml)
    extraction = _extraction_settings(case, settings, bundle)
    measured = LesionMeasurer(case).measure(lesion, extraction, bundle.inputs if bundle else None)
    needed = case.volumes if bundle else all_routes()[case.route].sequences
    if measured.declines and (not measured.features or measured.declines.keys() & needed):
        raise Decline(reasons_text(measured.declines), measured.reason_code)
    return _model_inputs(lesion, measured)


def warm_up() -> None:
    """Measure a tiny case, which compiles the loops or loads them from numba's cache."""
    grid = Grid.axial((6, 16, 16), (1, 1, 1))
    image = Volume(np.random.default_rng(0).random(grid.shape, np.float32), grid)
    contour = Contour("Lesion", image.with_array(image.array > 0.5), "t1")
    settings = RadiomicsSettings.model_validate({"mr": {"clahe": ["t1"]}})
    run(Case("mr", {"t1": image, "t2": image}, (contour,)), settings, ())


def _require_sequences(case: Case) -> None:
    """Raise `Decline` if the case lacks a sequence that its route needs."""
    if missing := [key for key in all_routes()[case.route].sequences if key not in case.volumes]:
        labels = ", ".join(map(sequence_label, missing))
        raise Decline(
            f"The route {case.route} also needs: {labels}. Send the missing series.",
            "missing_sequence",
        )


def _extraction_settings(
    case: Case, settings: RadiomicsSettings, bundle: Bundle | None = None
) -> ExtractionSettings:
    """Return the settings that a bundle pins for the case's route, or else the site's."""
    table = table_of(case.route)
    if bundle is None or not bundle.preprocessing:
        return getattr(settings, table)
    try:
        pinned = RadiomicsSettings.model_validate(bundle.preprocessing)
    except ValidationError as error:
        raise Decline(
            f"The model {bundle.name} pins settings that cannot be applied ({explain(error)}). "
            "Correct or remove the bundle.",
            "bundle_settings_invalid",
        ) from error
    return getattr(pinned, table)


def _model_inputs(lesion: DrawnLesion, measured: MeasuredLesion) -> ModelInputs:
    return ModelInputs(measured.features, mask=lesion.newest.contour.mask, mask_is_drawn=True)
