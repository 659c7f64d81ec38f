"""Amyloid load from PET alone: SUVR, Centiloids and status, and any installed model's answer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING

from inference.amyloid import report
from inference.amyloid.centiloid import Status
from inference.amyloid.checks import check_contrast
from inference.amyloid.measure import NormalisedScan, normalise
from inference.amyloid.reading import Reading, read_suvr
from inference.amyloid.route import SITE_FILES, AmyloidSettings
from inference.amyloid.site import site_method
from inference.brain.registration import LEVELS
from inference.brain.template import lattice
from inference.case import Case
from inference.errors import Decline, InputError
from inference.findings import Check, Findings, Prediction
from inference.pipeline import ModelInputs

if TYPE_CHECKING:
    from inference.models.bundle import Bundle


@dataclass(frozen=True)
class AmyloidAnalysis:
    scan: NormalisedScan
    reading: Reading

    def model_inputs(self, settings: AmyloidSettings) -> ModelInputs:
        features = {"suvr": self.reading.suvr, "centiloid": self.reading.centiloid}
        return ModelInputs(features, {"brain": self.scan.network_input(settings.smoothing_fwhm_mm)})


def run(case: Case, settings: AmyloidSettings, bundles: Sequence[Bundle]) -> Sequence[Findings]:
    analyse = cache(partial(_analyse, case))
    site = analyse(_unsmoothed(settings))
    predictions, checks = [], []
    for bundle in bundles:
        from inference.models.predict import predict

        try:
            pinned = _as_pinned(case, settings, bundle)
            prediction = predict(bundle, analyse(_unsmoothed(pinned)).model_inputs(pinned))
        except Decline as reason:
            checks.append(Check(f"Model {bundle.name}", False, str(reason)))
            continue
        predictions.append(prediction)
        if bundle.is_network:
            checks.append(_agreement(prediction, bundle, site.reading.status))
    return [report.findings(site.scan, site.reading, predictions, checks, bool(bundles))]


def extract(case: Case, settings: AmyloidSettings, bundle: Bundle | None = None) -> ModelInputs:
    pinned = _as_pinned(case, settings, bundle) if bundle else settings
    return _analyse(case, pinned).model_inputs(pinned)


def warm_up() -> None:
    for level in LEVELS:
        lattice(site_method(AmyloidSettings()).template, *level)


def _analyse(case: Case, settings: AmyloidSettings) -> AmyloidAnalysis:
    try:
        method = site_method(settings)
        scan = normalise(case, method)
        reading = read_suvr(scan.suvr, str(case.tracer), method, settings)
    except InputError as error:
        raise Decline(
            f"A file under [pipelines.amyloid] cannot be used. {error}", "site_file_unusable"
        ) from error
    if reading.status is not Status.NEGATIVE:
        confirmed = check_contrast(scan.image, method.regions, reading)
        scan = replace(scan, checks=(*scan.checks, confirmed))
    return AmyloidAnalysis(scan, reading)


def _unsmoothed(settings: AmyloidSettings) -> AmyloidSettings:
    """Bundles that differ only in smoothing share one registration."""
    return settings.model_copy(update={"smoothing_fwhm_mm": 0})


def _as_pinned(case: Case, settings: AmyloidSettings, bundle: Bundle) -> AmyloidSettings:
    """The settings that the bundle was trained with."""
    if bundle.tracer not in (None, case.tracer):
        raise Decline(
            f"The model {bundle.name} takes only {bundle.tracer}.", "model_takes_other_tracer"
        )
    ours, theirs = settings.pinned(), AmyloidSettings().pinned() | dict(bundle.preprocessing)
    changes = {"smoothing_fwhm_mm": theirs["smoothing_fwhm_mm"]}
    for name in SITE_FILES:
        if not theirs[name]:
            changes[name] = None
        elif theirs[name] != ours[name]:
            raise Decline(
                f"The model {bundle.name} was trained with another `{name}` than this site's. "
                "Set that file under [pipelines.amyloid], or train the model again.",
                "model_needs_other_site_file",
            )
    return settings.model_copy(update=changes)


def _agreement(prediction: Prediction, bundle: Bundle, status: Status) -> Check:
    says = Status.POSITIVE if prediction.value >= bundle.threshold else Status.NEGATIVE
    label = f"{bundle.name} against Centiloid"
    if status in (says, Status.INTERMEDIATE):
        return Check(label, True, f"the network says {says}, the Centiloid value {status}")
    detail = f"They disagree: the network says {says}, the Centiloid value {status}."
    return Check(label, False, f"{detail} Read the scan visually.")
