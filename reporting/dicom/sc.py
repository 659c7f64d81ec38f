"""Pages as Secondary Capture images."""

from __future__ import annotations

import xxhash
from highdicom.sc import SCImage

from reporting.capture import captures
from reporting.dicom.envelope import Envelope
from reporting.strings import bounded
from reporting.values import DISCLAIMER, Result

_FIRST_ADDED_PAGE = 1001  # After any page of the report itself


def secondary_captures(envelope: Envelope, fused_only: bool) -> list[Result]:
    results = []
    pages = captures(envelope.findings, envelope.issue, fused_only)
    for number, page in enumerate(pages, _FIRST_ADDED_PAGE if fused_only else 1):
        # The seed does not cover a CT that came later, and another CT must not reuse a UID.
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
        image.BurnedInAnnotation = "NO"  # Which asks only about text that identifies the patient
        image.LossyImageCompression = "00"
        image.DerivationDescription = DISCLAIMER
        image.ImageComments = bounded(page.title)
        results.append(envelope.seal("capture", image, page.png))
    return results
