"""PyRadiomics 3.0.1, which `.ci/pyradiomics` builds, beside our own extraction."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk

from inference.imaging.volume import Grid, Volume
from inference.radiomics.features.extract import features_of
from inference.radiomics.features.preprocess import harmonised, region_of
from inference.radiomics.route import ExtractionSettings

PYTHON_VARIABLE = "DICOM_NODE_PYRADIOMICS"


def ours(image, mask, only=None, **settings):
    extraction = ExtractionSettings(**settings)
    region = region_of(harmonised(image, "t1", extraction), mask, extraction)
    return features_of(region, extraction, only)


def from_itk(image):
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing())[:, ::-1]
    affine[:3, 3] = image.GetOrigin()
    array = sitk.GetArrayFromImage(image).astype(np.float32)
    return Volume(array, Grid(array.shape, affine))


def read_case(folder, name):
    """One of PyRadiomics' test cases."""
    image, label = (
        from_itk(sitk.ReadImage(folder / "pyradiomics" / f"{name}_{part}.nrrd"))
        for part in ("image", "label")
    )
    return image, label.array == 1


class Peer:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def prepare(self, image, mask, filters=(), shape=True, **settings):
        """A function that extracts this lesion's features. Only its first call reads files."""
        request = {"filters": filters, "shape": shape, "settings": settings}
        for key, array in (("image", image.array.astype(float)), ("mask", mask.astype(np.uint8))):
            itk = sitk.GetImageFromArray(array)
            itk.SetSpacing(image.grid.spacing_mm[::-1].tolist())
            request[key] = str(self.folder / f"{len(list(self.folder.iterdir()))}.nrrd")
            sitk.WriteImage(itk, request[key])

        def extract():
            print(json.dumps(request), file=self.process.stdin, flush=True)
            return json.loads(self.process.stdout.readline())

        return extract


@contextmanager
def started(python):
    command = [python, "-W", "ignore", Path(__file__).with_name("radiomics_peer_process.py")]
    with (
        TemporaryDirectory() as folder,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as child,
    ):
        yield Peer(child, Path(folder))
