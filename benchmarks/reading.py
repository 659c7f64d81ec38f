"""Times reading a PET into SUV, beside SimpleITK's reader, which only rescales the values."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.uid import generate_uid

from benchmarks.harness import Row, side_by_side
from inference.imaging.reader import read_image


def rows(testdata: Path) -> Iterator[Row]:
    """Yield the timings for a real whole-body PET, and for one with 12 times the voxels."""
    folder = testdata / "body-pet-sarcoma" / "PT"
    yield _row("Files to SUV volume", folder)
    with TemporaryDirectory() as larger:
        _enlarge(folder, Path(larger))
        yield _row("Files to SUV volume, 12 times the voxels", Path(larger))


def _row(work: str, folder: Path) -> Row:
    """Time both readers on a folder. The peer gets the files in order, which we must find."""
    in_order = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))
    paths = {
        pydicom.dcmread(path, stop_before_pixels=True).SOPInstanceUID: path
        for path in folder.iterdir()
    }
    sitk.ProcessObject.SetGlobalWarningDisplay(False)  # It warns of the slices' uneven spacing.
    ours, peer = side_by_side(
        lambda: read_image(paths, lambda uid: paths[uid].read_bytes(), needs_suv=True),
        lambda: sitk.ReadImage(in_order, sitk.sitkFloat32),
    )
    return Row(work, ours, "SimpleITK", peer, target=2)


def _enlarge(source: Path, target: Path) -> None:
    """Copy a series so that each slice becomes three, with twice the rows and columns."""
    for path in source.iterdir():
        image = pydicom.dcmread(path)
        image.PixelData = np.kron(image.pixel_array, np.ones((2, 2), "<i2")).tobytes()
        image.Rows, image.Columns = 2 * image.Rows, 2 * image.Columns
        image.PixelSpacing = [spacing / 2 for spacing in image.PixelSpacing]
        image.NumberOfSlices *= 3
        x, y, z = image.ImagePositionPatient
        for third in range(3):
            image.ImagePositionPatient = [x, y, round(z + third * 3.27 / 3, 3)]
            image.SOPInstanceUID = generate_uid()
            image.save_as(target / f"{image.SOPInstanceUID}.dcm")
