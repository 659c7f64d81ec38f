"""Writes a report's pages as Secondary Capture images."""

from __future__ import annotations

import xxhash
from highdicom.sc import SCImage

from reporting.capture import captures
from reporting.dicom.envelope import Envelope
from reporting.strings import bounded
from reporting.values import DISCLAIMER, Result

_FIRST_ADDED_PAGE = 1001  # It sorts after every page that the report already has.


def secondary_captures(envelope: Envelope, fused_only: bool) -> list[Result]:
    """Return an image for each page or, with `fused_only`, for each that a late CT adds."""
    results = []
    pages = captures(envelope.findings, envelope.issue, fused_only)
    for number, page in enumerate(pages, _FIRST_ADDED_PAGE if fused_only else 1):
        # The UIDs' seed is older than a late CT, so the pixels must tell two CTs' pages apart.
        salt = xxhash.xxh3_128_hexdigest(page.pixels.data) if fused_only else ""
        image = SCImage(
            page.pixels,
            photometric_interpretation="RGB",
            bits_allocated=8,
            coordinate_system="PATIENT",
            patient_orientation=("L", "F"),
            **envelope.arguments("capture", number, salt),
        )
        # A page shows several views, and a viewer must not print one orientation over them.
        image["PatientOrientation"].clear()
        image.Laterality = ""
        del image.DateOfSecondaryCapture, image.TimeOfSecondaryCapture
        image["PixelData"].VR = "OB"
        image.ConversionType = "WSD"
        image.BurnedInAnnotation = "NO"  # This asks only about text that identifies the patient.
        image.LossyImageCompression = "00"
        image.DerivationDescription = DISCLAIMER
        image.ImageComments = bounded(page.title)
        results.append(envelope.seal("capture", image, page.png))
    return results
