"""A site's own segmenter, run as a program."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from inference.burden.settings import INPUT_FIELD, OUTPUT_FIELD
from inference.errors import InputError, ToolFailure
from inference.imaging.nifti import read_nifti, write_nifti
from inference.imaging.volume import Volume
from inference.imaging.voxels import Voxels

CURE = "Correct the setting `segmenter`, or remove it, and retry the study."
# Its input closes however this process ends, even when it is killed and can tidy nothing itself.
GUARD = """
import os, shutil, signal, sys
sys.stdin.read()
shutil.rmtree(sys.argv[1], ignore_errors=True)
os.killpg(0, signal.SIGKILL)
"""


def segment_outside(pet: Volume, command: Sequence[str], limit_s: float) -> Voxels:
    """Voxels of 0.5 or more in the program's output are lesions, on whatever grid it wrote."""
    with TemporaryDirectory(prefix="dicom-node-") as folder:
        source, target = Path(folder, "suv.nii"), Path(folder, "lesions.nii.gz")
        write_nifti(pet, source)
        arguments = [
            word.replace(INPUT_FIELD, str(source)).replace(OUTPUT_FIELD, str(target))
            for word in command
        ]
        _run(arguments, limit_s, Path(folder))
        try:
            output = read_nifti(target)
        except InputError as error:
            raise ToolFailure(f"The segmenter wrote no readable NIfTI mask. {CURE}") from error
    mask = output.with_array(output.array >= 0.5)
    lesions = Voxels.of_mask(mask, pet.grid)
    if lesions.volume_ml < 0.5 * mask.array.sum() * mask.grid.voxel_ml:
        raise ToolFailure(
            f"The segmenter's mask lies outside the PET: it lost the geometry. {CURE}"
        )
    return lesions


def _run(arguments: Sequence[str], limit_s: float, folder: Path) -> None:
    log = folder / "log"
    with _process_group(folder) as group, log.open("wb") as sink:
        try:
            status = subprocess.call(
                arguments,
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
                process_group=group,
                timeout=limit_s,
            )
        except OSError as error:
            raise ToolFailure(
                f"The segmenter could not be started: {error.strerror}. {CURE}"
            ) from error
        except subprocess.TimeoutExpired:
            raise ToolFailure(
                f"The segmenter was stopped after {limit_s:g} s. Raise `segmenter_limit_s`, "
                "and retry the study."
            ) from None
    if status:
        said = log.read_text(errors="replace").strip().rpartition("\n")[2][-200:]
        raise ToolFailure(
            f"The segmenter failed with status {status} ({said or 'no message'}). {CURE}"
        )


@contextmanager
def _process_group(folder: Path) -> Iterator[int]:
    """A group that ends whole, a wrapper script's children too, with the block or this process."""
    command = (sys.executable, "-I", "-S", "-c", GUARD, str(folder))
    with subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0) as guard:
        try:
            yield guard.pid
        finally:
            os.killpg(guard.pid, signal.SIGKILL)
