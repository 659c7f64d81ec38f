"""Each network's answer for one case, beside the same layers in plain eager torch."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.harness import Row, side_by_side
from inference.models.networks.architectures import inception3d, mip_cnn, resnet3d, vgg3d
from inference.models.networks.module import NetworkModule
from inference.models.networks.serving import ServedNetwork


def rows(testdata: Path) -> Iterator[Row]:
    """Yield each network's time for one case. The weights are random, which changes no time."""
    for build in (mip_cnn, inception3d, resnet3d, vgg3d):
        network = build()
        random = np.random.default_rng(0)
        arrays = {one.name: random.random(one.shape, np.float32) for one in network.inputs}
        plain = NetworkModule(network).eval()
        served = ServedNetwork(network, plain.weights(), torch.device("cpu"))
        ours, peer = side_by_side(
            partial(served.log_odds, arrays), partial(_eager, plain, arrays), repeats=15
        )
        yield Row(f"{network.architecture}, one case on the CPU", ours, "eager torch", peer, 1.0)


def _eager(module: NetworkModule, arrays: dict[str, np.ndarray]) -> float:
    with torch.no_grad():
        return float(module(*(torch.from_numpy(array)[None, None] for array in arrays.values())))
