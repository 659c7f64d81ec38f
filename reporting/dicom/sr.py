"""Writes findings as a Measurement Report (PS3.16 TID 1500) in a Comprehensive SR."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import isfinite

import numpy as np
from pydicom.uid import ComprehensiveSRStorage

from inference.findings import Conclusion, Findings, Lesion, Measurement, Prediction, Unit
from inference.imaging.source import SourceFrame
from reporting.dicom import codes, content
from reporting.dicom.content import Link, concept, container, numeric, text
from reporting.dicom.encoding import code, item, set_sequence
from reporting.dicom.envelope import Envelope
from reporting.dicom.references import SourceSeries, study_item
from reporting.strings import bounded, check_text
from reporting.values import DEMONSTRATION, DISCLAIMER, PRODUCT, Result

_CONSTANTS = {
    "CompletionFlag": "COMPLETE",
    "VerificationFlag": "UNVERIFIED",
    "PreliminaryFlag": "PRELIMINARY",
    "ValueType": "CONTAINER",
    "ContinuityOfContent": "SEPARATE",
    "PerformedProcedureCodeSequence": None,
    "ReferencedPerformedProcedureStepSequence": None,
}


def structured_report(envelope: Envelope, series: SourceSeries | None, modality: str) -> Result:
    """Return the SR of some findings, whose points lie on `series` if there is one."""
    sr = envelope.start("sr", ComprehensiveSRStorage, _CONSTANTS)
    set_sequence(sr, "CodingSchemeIdentificationSequence", _private_schemes(envelope.findings))
    if series:
        evidence = study_item(series.study_uid, series.instances)
        set_sequence(sr, "CurrentRequestedProcedureEvidenceSequence", [evidence])
    if earlier := [r for r in envelope.issue.supersedes if r.sop_class_uid == sr.SOPClassUID]:
        predecessors = study_item(envelope.identity.StudyInstanceUID, earlier)
        set_sequence(sr, "PredecessorDocumentsSequence", [predecessors])
    set_sequence(sr, "ConceptNameCodeSequence", [code(codes.REPORT)])
    set_sequence(sr, "ContentTemplateSequence", [content.template("1500")])
    set_sequence(sr, "ContentSequence", _report(envelope, series, modality))
    return envelope.seal("sr", sr)


def _private_schemes(findings: Findings) -> Iterator[bytes]:
    """Yield a declaration of each private coding scheme in use: those that start with 99."""
    numbers = [*findings.measurements, *(m for each in findings.lesions for m in each.measurements)]
    used = {each.code for each in findings.conclusions}
    used |= {concept for each in numbers for concept in (each.code, each.derivation)}
    others = {each.scheme for each in used if each and each.scheme.startswith("99")}
    yield item(
        CodingSchemeDesignator=codes.PRIVATE_SCHEME,
        CodingSchemeName=f"Names in the findings of {PRODUCT}",
        CodingSchemeResponsibleOrganization=PRODUCT,
    )
    for scheme in sorted(others - {codes.PRIVATE_SCHEME}):
        yield item(CodingSchemeDesignator=scheme)


def _report(envelope: Envelope, series: SourceSeries | None, modality: str) -> Iterator[bytes]:
    """Yield the top level of the content tree."""
    procedure = codes.PROCEDURES.get(modality, codes.IMAGING_PROCEDURE)
    yield concept(codes.LANGUAGE, codes.ENGLISH, Link.MODIFIER)
    yield concept(codes.OBSERVER_TYPE, codes.DEVICE, Link.CONTEXT)
    yield content.uid(codes.DEVICE_UID, envelope.issue.device_uid)
    yield text(codes.DEVICE_MANUFACTURER, PRODUCT, Link.CONTEXT)
    yield text(codes.DEVICE_MODEL, PRODUCT, Link.CONTEXT)
    yield concept(codes.PROCEDURE_REPORTED, procedure, Link.MODIFIER)
    if series:
        yield _image_library(envelope.findings, series)
    algorithm = (  # TID 4019
        text(codes.ALGORITHM_NAME, PRODUCT, Link.MODIFIER),
        text(codes.ALGORITHM_VERSION, envelope.version, Link.MODIFIER),
        text(codes.ALGORITHM_MANUFACTURER, PRODUCT, Link.MODIFIER),
    )
    yield container(codes.IMAGING_MEASUREMENTS, [*algorithm, *_groups(envelope, series)])
    yield container(codes.EVALUATIONS, list(_evaluations(envelope)))


def _image_library(findings: Findings, series: SourceSeries) -> bytes:
    """Return the list of the images that have a point, on which viewers open the report."""
    located = filter(None, (_locate(lesion, series) for lesion in findings.lesions))
    frames = dict.fromkeys(frame for frame, _, _ in located)
    images = [content.image(frame) for frame in frames or [series.frames[len(series.frames) // 2]]]
    return container(codes.IMAGE_LIBRARY, [container(codes.IMAGE_LIBRARY_GROUP, images)])


def _groups(envelope: Envelope, series: SourceSeries | None) -> Iterator[bytes]:
    """Yield the measurement groups: the whole scan's, then each model's, then each lesion's."""
    findings = envelope.findings

    def group(name: str, key: object, template_id: str, children: Sequence[bytes]) -> bytes:
        tracking = (
            text(codes.TRACKING_IDENTIFIER, name.strip() or findings.route, Link.CONTEXT),
            content.uid(codes.TRACKING_UID, envelope.issue.uid("tracking", key)),
        )
        return container(codes.MEASUREMENT_GROUP, [*tracking, *children], template_id)

    numbers = [_measurement(each) for each in findings.measurements]
    yield group(findings.subject or findings.title, "whole", "1501", numbers)
    for place, prediction in enumerate(findings.predictions):
        yield group(prediction.model, ("model", place), "1501", list(_prediction(prediction)))
    for place, lesion in enumerate(findings.lesions):
        where = series and _locate(lesion, series)
        children = [
            concept(codes.FINDING, codes.LESION),
            content.point(*where) if where else b"",
            *map(_measurement, lesion.measurements),
        ]
        yield group(lesion.name, ("lesion", place), "1410" if where else "1501", children)


def _locate(lesion: Lesion, series: SourceSeries) -> tuple[SourceFrame, float, float] | None:
    """Return the frame, row and column of a lesion's point, or None if no image shows it."""
    index = series.grid.to_index(lesion.point_lps)
    if not np.all((index >= -0.5) & (index < np.array(series.grid.shape) - 0.5)):
        return None
    return series.frames[round(float(index[0]))], float(index[1]), float(index[2])


def _measurement(measurement: Measurement) -> bytes:
    """Return a number (TID 300), with its label and name if its code alone does not tell it."""
    name = measurement.code or codes.private(measurement.name, measurement.label)
    children = []
    if measurement.derivation:
        children.append(concept(codes.DERIVATION, measurement.derivation, Link.MODIFIER))
    if measurement.label != bounded(name.meaning):
        children.append(text(codes.EQUIVALENT_MEANING, measurement.label, Link.MODIFIER))
    if measurement.code:
        children.append(text(codes.TRACKING_IDENTIFIER, measurement.name, Link.CONTEXT))
    return numeric(name, measurement.value, measurement.unit, children)


def _prediction(prediction: Prediction) -> Iterator[bytes]:
    """Yield a model's answer, its inputs' contributions, and its name and caveats."""
    outcome = [text(codes.OUTCOME, prediction.outcome, Link.MODIFIER)]
    if prediction.calibrated:
        yield numeric(codes.PROBABILITY, 100 * prediction.value, Unit.PERCENT, outcome)
    else:
        yield numeric(codes.SCORE, prediction.value, Unit.NONE, outcome)
    for feature, value in prediction.contributions.items():
        if isfinite(value):
            name = [text(codes.TRACKING_IDENTIFIER, feature, Link.CONTEXT)]
            yield numeric(codes.CONTRIBUTION, value, Unit.NONE, name)
    yield text(codes.GROUP, prediction.group)
    yield text(codes.MODEL, prediction.model)
    yield text(codes.MODEL_VERSION, prediction.version)
    yield text(codes.ASSUMPTION, prediction.assumption)
    if prediction.evidence:
        yield text(codes.EVIDENCE, prediction.evidence)
    if prediction.demonstration:
        yield text(codes.NOTICE, DEMONSTRATION)
    for warning in prediction.warnings:
        yield text(codes.MODEL_WARNING, warning)


def _evaluations(envelope: Envelope) -> Iterator[bytes]:
    """Yield all that the report says in words: notices, conclusions, checks and method."""
    findings = envelope.findings
    if findings.demonstration:
        yield text(codes.NOTICE, DEMONSTRATION)
    yield text(codes.NOTICE, DISCLAIMER)
    yield text(codes.REVISION, envelope.issue.edition)
    yield from map(_conclusion, findings.conclusions)
    for check in sorted(findings.checks, key=lambda each: bool(each.passed)):
        yield text(codes.PASSED_CHECK if check.passed else codes.FAILED_CHECK, check_text(check))
    for line in findings.provenance:
        yield text(codes.METHOD, line)


def _conclusion(conclusion: Conclusion) -> bytes:
    """Return a conclusion as its code, with its words too where they say more."""
    name = codes.private(conclusion.name, conclusion.label)
    if not conclusion.code:
        return text(name, conclusion.text)
    says_more = conclusion.text.casefold() != conclusion.code.meaning.casefold()
    return concept(name, conclusion.code) + (text(name, conclusion.text) if says_more else b"")
