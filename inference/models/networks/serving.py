"""A stored network, made ready to answer quickly."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from inference.models.bundle import Bundle, load_weights
from inference.models.networks.graph import BatchNorm, Convolution, Network
from inference.models.networks.module import NetworkModule, batch, device_named, with_cpu_fallback


class ServedNetwork:
    """A network whose weights are fixed and whose layers are fused for speed."""

    def __init__(
        self, network: Network, weights: Mapping[str, np.ndarray], device: torch.device
    ) -> None:
        module = NetworkModule(network, weights).eval()
        _fold_batch_norms(module)
        self.module = module.requires_grad_(False).channels_last().to(device)
        self.device = device
        if device.type == "cpu" and torch.backends.mkldnn.is_available():
            for place, layer in enumerate(module.layers):
                if isinstance(layer, nn.Conv2d | nn.Conv3d):
                    module.layers[place] = _OneDnnConvolution(layer)

    def log_odds(self, arrays: Mapping[str, np.ndarray]) -> float:
        """Return one case's uncalibrated log-odds. Cases go singly: batching changes the sums."""
        # TF32 would make a GPU's answer differ from the CPU's in the third decimal.
        exact = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
        with torch.inference_mode(), exact:
            return float(self.module(*batch(self.module.network, [arrays], self.device)))


class _OneDnnConvolution(nn.Module):
    """A convolution by oneDNN. For one case, torch would pick a kernel several times slower."""

    def __init__(self, plain: nn.Conv2d | nn.Conv3d) -> None:
        super().__init__()
        steps = (plain.padding, plain.stride, plain.dilation)
        self.arguments: tuple[Any, ...] = (plain.weight, plain.bias, *steps, 1)

    def forward(self, taken: torch.Tensor) -> torch.Tensor:
        return torch.mkldnn_convolution(taken, *self.arguments)


class ServedBundle:
    """A bundle's network on the site's device. Once a GPU has failed, it stays on the CPU."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.network = with_cpu_fallback(self._load, device_named(bundle.device))

    def log_odds(self, arrays: Mapping[str, np.ndarray]) -> float:
        """Return one case's uncalibrated log-odds."""

        def answer(device: torch.device) -> float:
            if device != self.network.device:
                self.network = self._load(device)
            return self.network.log_odds(arrays)

        return with_cpu_fallback(answer, self.network.device)

    def _load(self, device: torch.device) -> ServedNetwork:
        assert self.bundle.network
        return ServedNetwork(self.bundle.network, load_weights(self.bundle), device)


@lru_cache(maxsize=8)
def served(bundle: Bundle) -> ServedBundle:
    """Return a bundle's network ready to answer, loading it once in each process."""
    return ServedBundle(bundle)


def _fold_batch_norms(module: NetworkModule) -> None:
    """Merge each batch normalisation into the convolution whose only reader it is."""
    layers = module.network.layers
    uses = Counter(source for layer in layers for source in layer.takes)
    for place, layer in enumerate(layers):
        before = layer.takes[0] - len(module.network.inputs)
        follows_convolution = before >= 0 and isinstance(layers[before].does, Convolution)
        if isinstance(layer.does, BatchNorm) and follows_convolution and uses[layer.takes[0]] == 1:
            pair: tuple[Any, Any] = (module.layers[before], module.layers[place])
            module.layers[before] = fuse_conv_bn_eval(*pair)
            module.layers[place] = nn.Identity()
