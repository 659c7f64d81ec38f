"""Makes all the DICOM objects of one report."""

from __future__ import annotations

from dataclasses import replace

from pydicom import Dataset, config

from inference.findings import Check, Findings
from inference.imaging.source import Source
from reporting.dicom.envelope import Envelope
from reporting.dicom.identity import patient_and_study
from reporting.dicom.references import SourceSeries, UnusableSource
from reporting.dicom.sc import secondary_captures
from reporting.dicom.seg import segmentation
from reporting.dicom.segments import place_segments
from reporting.dicom.sr import structured_report
from reporting.summary import reportable
from reporting.values import Issue, Result


def build(
    findings: Findings, identity: Dataset, source: Source | None, issue: Issue, fused_only: bool
) -> list[Result]:
    """Return the objects that `reporting.build` describes."""
    # pydicom's warnings quote the faulty values, which may name the patient and must not be logged.
    with config.disable_value_validation():
        envelope = Envelope(reportable(findings), issue, patient_and_study(identity))
        if fused_only or findings.declined:
            return secondary_captures(envelope, fused_only)
        series = seg = None
        try:
            series = SourceSeries.of(source) if source else None
            if series and (segments := place_segments(envelope.findings.segments, series.grid)):
                seg = segmentation(envelope, series, segments)
        except Exception as error:  # Whatever the source's tags hold, the numbers are still sent.
            envelope = _with_overlay_failure(envelope, error)
        report = structured_report(envelope, series, str(identity.get("Modality")))
        return [*secondary_captures(envelope, fused_only), report, *filter(None, [seg])]


def _with_overlay_failure(envelope: Envelope, error: Exception) -> Envelope:
    """Add a failed check that says why there is no SEG.

    Of a library's error only the type is given, since its message may quote the patient.
    """
    cause = str(error) if isinstance(error, UnusableSource) else type(error).__name__
    check = Check("Overlay", False, f"no SEG could be made ({cause}); the numbers are unaffected")
    findings = replace(envelope.findings, checks=(*envelope.findings.checks, check))
    return replace(envelope, findings=findings)
