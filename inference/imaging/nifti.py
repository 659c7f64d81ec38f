"""Reads and writes NIfTI and NRRD files, for cohorts and for checking with other tools."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

from inference.errors import InputError
from inference.imaging.reader import MOST_VOXELS
from inference.imaging.volume import Grid, Volume

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # It is its own inverse.
_REVERSED_AXES = [2, 1, 0, 3]
_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}


def read_nifti(path: Path) -> Volume:
    """Return the one volume of a NIfTI or NRRD file, as float32. Raises `InputError`."""
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    is_nrrd = path.suffix.lower() in (".nrrd", ".nhdr")
    try:
        array, affine = _read_nrrd(path) if is_nrrd else _read_nifti(path)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # nibabel, gzip and ITK each have exceptions of their own.
        raise InputError(f"{path} is damaged, or is neither NIfTI nor NRRD.") from error
    if not np.isfinite(affine).all() or abs(np.linalg.det(affine)) < 1e-9:
        raise InputError(f"{path} has no valid voxel size and orientation.")
    # SPM and others write NaN outside the field of view.
    np.nan_to_num(array, copy=False, nan=0, posinf=0, neginf=0)
    return Volume(array, Grid(array.shape, affine[:, _REVERSED_AXES]))


def write_nifti(volume: Volume, path: Path) -> None:
    """Write an image or a mask as a NIfTI file, in the scanner's coordinates."""
    import nibabel

    array = volume.array.view(np.uint8) if volume.array.dtype == bool else volume.array
    affine = _LPS_TO_RAS @ volume.grid.affine[:, _REVERSED_AXES]
    image = nibabel.Nifti1Image(array.T, affine)
    image.set_qform(affine, "scanner")
    image.set_sform(affine, "scanner")
    image.header.set_xyzt_units("mm")
    nibabel.save(image, path)


def _read_nifti(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return a NIfTI file's voxels, and its affine from (column, row, slice) to LPS."""
    import nibabel

    image = nibabel.load(path, mmap=False)
    if not isinstance(image, nibabel.Nifti1Pair):
        raise InputError(f"{path} is neither NIfTI nor NRRD, so left and right are unknown.")
    _check_shape(path, image.shape)
    header = image.header
    if not (header["sform_code"] or header["qform_code"]):
        raise InputError(
            f"{path} has neither an sform nor a qform, so left and right are unknown. Convert it "
            "from DICOM again."
        )
    affine = _LPS_TO_RAS @ image.affine
    affine[:3] *= _MM_PER_UNIT.get(header.get_xyzt_units()[0], 1.0)
    array = image.get_fdata(dtype=np.float32).reshape(image.shape[:3])
    return np.ascontiguousarray(array.T), affine


def _read_nrrd(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return an NRRD file's voxels, and its affine from (column, row, slice) to LPS."""
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    _check_shape(path, (*reader.GetSize(), reader.GetNumberOfComponents()))
    image = reader.Execute()
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    affine[:3, 3] = image.GetOrigin()
    return sitk.GetArrayViewFromImage(image).astype(np.float32), affine


def _check_shape(path: Path, shape: tuple[int, ...]) -> None:
    """Raise `InputError` unless the shape is that of one 3D volume within the size limit."""
    if len(shape) < 3 or math.prod(shape[3:]) != 1:
        raise InputError(f"{path} has the shape {shape}. Give a file with one 3D volume.")
    if math.prod(shape) > MOST_VOXELS:
        raise InputError(f"{path} has over {MOST_VOXELS // 10**6} million voxels. Crop it.")
