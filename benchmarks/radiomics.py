"""Feature extraction beside PyRadiomics 3.0.1, on images in memory and on one thread.

Shape is left out, since PyRadiomics' search of all vertex pairs would flatter us on large lesions.
"""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import Row, side_by_side
from inference.imaging.volume import Volume
from inference.loading.files import case_from_files
from inference.radiomics.route import ExtractionSettings
from inference.routing.settings import RoutingSettings
from tests.support.radiomics_peer import PYTHON_VARIABLE, ours, read_case, started

PEER = "PyRadiomics 3.0.1"
TARGET = 5
DEFAULTS = ExtractionSettings.model_validate({})


def rows(testdata: Path) -> Iterator[Row]:
    """Yield the times of both extractions for each lesion, without and with filters."""
    settings = {"binCount": DEFAULTS.bin_count, "sigma": DEFAULTS.log_sigma_mm}
    with started(os.environ[PYTHON_VARIABLE]) as peer, threadpool_limits(1):
        for image, mask in lesions(testdata):
            for label, filters in (("original image", ()), ("12 bands", ("Wavelet", "LoG"))):
                theirs = peer.prepare(image, mask, filters, shape=False, **settings)
                classes = {name.rpartition("_")[0] for name in theirs()}
                ours_s, peer_s = side_by_side(
                    partial(ours, image, mask, classes), theirs, repeats=3
                )
                work = f"Radiomics, {label}, lesion of {mask.sum():,} voxels"
                yield Row(work, ours_s, PEER, peer_s, TARGET)


def lesions(testdata: Path) -> Iterator[tuple[Volume, np.ndarray]]:
    """Yield real images and lesions, each some ten times the size of the one before."""
    for name in ("brain2", "brain1"):
        yield read_case(testdata / "radiomics-reference", name)
    for folder in ("mr-contours/STS_003", "mr-sarcoma/MR_T2"):
        case = case_from_files([testdata / folder], "mr", None, RoutingSettings())
        contour = case.contours[0]
        yield case.volumes[contour.drawn_on], contour.mask.array
