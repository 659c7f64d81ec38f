"""Writes a report's pages and its slice stack as Secondary Capture images."""

from __future__ import annotations

from typing import Any

import numpy as np
import xxhash
from highdicom.sc import SCImage
from pydicom import Dataset
from pydicom.tag import Tag
from pydicom.uid import MultiFrameTrueColorSecondaryCaptureImageStorage

from inference.figures import SliceStack
from reporting.capture import captures, png_file
from reporting.capture.stack import PIXEL_MM, stack_frames
from reporting.dicom.envelope import Envelope
from reporting.strings import bounded
from reporting.values import Result


def secondary_captures(envelope: Envelope, fused_only: bool) -> list[Result]:
    """Return an image for each page or, with `fused_only`, for each that a late CT adds."""
    results = []
    for page in captures(envelope.findings, envelope.issue, envelope.study_date, fused_only):
        # The UIDs' seed is older than a late CT, so the pixels must tell two CTs' pages apart.
        salt = xxhash.xxh3_128_hexdigest(page.pixels.data) if fused_only else ""
        image = _image(page.pixels, page.title, envelope.arguments("capture", page.number, salt))
        results.append(envelope.seal("capture", image, page.png))
    return results


def stack_capture(envelope: Envelope, stack: SliceStack) -> Result:
    """Return a slice stack as one multi-frame image (PS3.3 A.8.5). Its PNG is the middle slice."""
    frames = stack_frames(stack)
    image = _image(frames[0], stack.title, envelope.arguments("stack"))
    image.SOPClassUID = MultiFrameTrueColorSecondaryCaptureImageStorage
    image.file_meta.MediaStorageSOPClassUID = image.SOPClassUID
    image.PixelData = frames.tobytes()
    image.NumberOfFrames = len(frames)
    if len(frames) > 1:
        image.FrameIncrementPointer = Tag("PageNumberVector")
        image.PageNumberVector = list(range(1, len(frames) + 1))
    image.PixelSpacing = [PIXEL_MM, PIXEL_MM]
    return envelope.seal("capture", image, png_file(frames[len(frames) // 2]))


def _image(pixels: np.ndarray, title: str, arguments: dict[str, Any]) -> Dataset:
    """Return RGB pixels as a Secondary Capture image that is not yet sealed."""
    image = SCImage(
        pixels,
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),
        **arguments,
    )
    # Each picture has its own letters, and a viewer must not print one orientation over them.
    image["PatientOrientation"].clear()
    image.Laterality = ""
    del image.DateOfSecondaryCapture, image.TimeOfSecondaryCapture
    image["PixelData"].VR = "OB"
    image.ConversionType = "WSD"
    image.BurnedInAnnotation = "NO"  # This asks only about text that identifies the patient.
    image.LossyImageCompression = "00"
    image.ImageComments = bounded(title)
    return image
