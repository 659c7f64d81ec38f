"""Mosaics with the real Siemens headers that nibabel ships, and with pixels of our own."""

import gzip
import subprocess
from io import BytesIO
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest

from inference.dicom.series import SeriesKind
from inference.imaging.nifti import read_nifti
from tests.imaging.phantom import encode, image_of, series_of

FOLDER = Path(nibabel.__file__).parent / "nicom" / "tests" / "data"
CSA_HEADER = 0x00291010


def mosaic(b_value):
    """48 oblique slices, in 7 × 7 tiles of 128 × 128 pixels."""
    with gzip.open(FOLDER / f"siemens_dwi_{b_value}.dcm.gz") as file:
        image = pydicom.dcmread(BytesIO(file.read()))
    random = np.random.default_rng(b_value)
    image.PixelData = random.integers(1, 4000, (896, 896), "<u2").tobytes()
    return image


def reverse_slices(image):
    """Negates SliceNormalVector, whose first part is zero. Each text keeps its length."""
    csa = bytearray(image[CSA_HEADER].value)
    at = csa.index(b"SliceNormalVector")
    for part in (b"0.00523632", b"0.99998629"):
        start = csa.index(part, at)
        csa[start : start + len(part)] = b"-" + part[:-1]
    image[CSA_HEADER].value = bytes(csa)


@pytest.mark.parametrize("is_reversed", [False, True])
def test_a_mosaic_is_the_volume_that_dcm2niix_makes(program, tmp_path, is_reversed):
    images = [mosaic(0), mosaic(1000)]
    for number, image in enumerate(images):
        if is_reversed:
            reverse_slices(image)
        (tmp_path / f"{number}.dcm").write_bytes(encode(image))
    command = [program("dcm2niix"), "-p", "n", "-f", "peer", "-o", tmp_path, tmp_path]
    subprocess.run(command, check=True, capture_output=True)
    nibabel.save(nibabel.load(tmp_path / "peer.nii").slicer[..., 1], tmp_path / "b1000.nii")
    expected = read_nifti(tmp_path / "b1000.nii").reoriented()
    image = image_of(images)
    found = image.volume.reoriented()
    assert found.grid.shape == (48, 128, 128) and "b = 1000" in image.notes[0]
    np.testing.assert_allclose(found.grid.corners_lps, expected.grid.corners_lps, atol=0.01)
    assert np.array_equal(found.array, expected.array)


@pytest.mark.parametrize("length", [0, 2000])
def test_a_mosaic_whose_private_header_is_lost_is_not_guessed(length):
    image = mosaic(1000)
    image[CSA_HEADER].value = image[CSA_HEADER].value[:length]
    series = series_of([image])
    assert series.kind is SeriesKind.OTHER and "private header" in series.reason
