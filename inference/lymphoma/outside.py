"""A site's own segmenter, run as a program."""

from __future__ import annotations

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from inference.errors import Decline, InputError
from inference.imaging.nifti import read_nifti, write_nifti
from inference.imaging.volume import Volume
from inference.lymphoma.route import INPUT_FIELD, OUTPUT_FIELD
from inference.lymphoma.voxels import Voxels

CURE = "Correct `segmenter` under [pipelines.lymphoma], or remove it, and retry the study."


def segment_outside(pet: Volume, command: Sequence[str], limit_s: float) -> Voxels:
    """Voxels of 0.5 or more in the program's output are lesions, on whatever grid it wrote."""
    with TemporaryDirectory(prefix="dicom-node-") as folder:
        source, target = Path(folder, "suv.nii"), Path(folder, "lesions.nii.gz")
        write_nifti(pet, source)
        arguments = [
            word.replace(INPUT_FIELD, str(source)).replace(OUTPUT_FIELD, str(target))
            for word in command
        ]
        _run(arguments, limit_s, Path(folder, "log"))
        try:
            output = read_nifti(target)
        except InputError as error:
            raise Decline(f"The segmenter wrote no readable NIfTI mask. {CURE}") from error
    mask = output.with_array(output.array >= 0.5)
    lesions = Voxels.of_mask(mask, pet.grid)
    if lesions.volume_ml < 0.5 * mask.array.sum() * mask.grid.voxel_ml:
        raise Decline(f"The segmenter's mask lies outside the PET: it lost the geometry. {CURE}")
    return lesions


def _run(arguments: Sequence[str], limit_s: float, log: Path) -> None:
    try:
        with log.open("wb") as sink:
            process = subprocess.Popen(
                arguments, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink, process_group=0
            )
    except OSError as error:
        raise Decline(f"The segmenter could not be started: {error.strerror}. {CURE}") from error
    try:
        status = process.wait(limit_s)
    except subprocess.TimeoutExpired:
        raise Decline(
            f"The segmenter was stopped after {limit_s:g} s. Raise `segmenter_limit_s` under "
            "[pipelines.lymphoma], and retry the study."
        ) from None
    finally:
        with suppress(ProcessLookupError):  # A wrapper script leaves its children otherwise.
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    if status:
        said = log.read_text(errors="replace").strip().rpartition("\n")[2][-200:]
        raise Decline(f"The segmenter failed with status {status} ({said or 'no message'}). {CURE}")
