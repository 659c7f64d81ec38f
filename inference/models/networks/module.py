"""Runs a `Network` in torch, for training and for serving."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from inference.errors import Decline
from inference.models.networks import graph
from inference.models.networks.shapes import Shape, activation_shapes, padding, weight_shapes

CPU = torch.device("cpu")
GPU_FAILED = "the GPU failed, so the CPU takes over"

_Result = TypeVar("_Result")
_PLAIN: Mapping[str, Callable[..., Tensor]] = {
    "relu": torch.relu,
    "elu": functional.elu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "global_average": lambda x: x.flatten(2).mean(2),
    "global_max": lambda x: x.flatten(2).amax(2),
    "flatten": lambda x: x.movedim(1, -1).flatten(1),
    "concatenate": lambda *xs: torch.cat(xs, 1),
    "add": lambda *xs: reduce(torch.add, xs),
    "average": lambda *xs: reduce(torch.add, xs) / len(xs),
}


class NetworkModule(nn.Module):
    """A `Network` in torch. It takes the tensors that `batch` makes, and gives log-odds."""

    def __init__(self, network: graph.Network, weights: Mapping[str, np.ndarray] | None = None):
        super().__init__()
        self.network = network
        shapes = activation_shapes(network)
        taken = [shapes[layer.takes[0]] for layer in network.layers]
        pairs = list(zip(network.layers, taken, strict=True))
        self.layers = nn.ModuleList(_module(layer.does, shape) for layer, shape in pairs)
        self.pads = [_explicit_padding(layer.does, shape) for layer, shape in pairs]
        self.last_use = {
            s: place for place, layer in enumerate(network.layers) for s in layer.takes
        }
        if weights is not None:
            state = self.layers.state_dict()
            for name in weight_shapes(network):
                state[name].copy_(torch.from_numpy(weights[name]))

    def forward(self, *inputs: Tensor) -> Tensor:
        """Return each case's log-odds, freeing every value after its last use."""
        values = dict(enumerate(inputs))
        for place, (layer, module) in enumerate(zip(self.network.layers, self.layers, strict=True)):
            taken = [values[source] for source in layer.takes]
            values = {s: value for s, value in values.items() if self.last_use.get(s, -1) > place}
            if pads := self.pads[place]:
                taken = [functional.pad(taken[0], pads)]
            logits = values[len(inputs) + place] = module(*taken)
        positive = self.network.positive_index
        if logits.shape[1] == 1:
            return logits[:, 0] if positive else -logits[:, 0]
        others = [index for index in range(logits.shape[1]) if index != positive]
        return logits[:, positive] - logits[:, others].logsumexp(1)

    def weights(self) -> dict[str, np.ndarray]:
        """Return a copy of the tensors that a bundle stores."""
        state = self.layers.state_dict()
        return {name: state[name].cpu().numpy().copy() for name in weight_shapes(self.network)}

    def channels_last(self) -> NetworkModule:
        """Switch to the memory layout in which oneDNN and cuDNN convolve fastest."""
        flat = len(self.network.inputs[0].shape) == 2
        layout = torch.channels_last if flat else torch.channels_last_3d
        for parameter in self.parameters():
            if parameter.ndim == (4 if flat else 5):
                parameter.data = parameter.data.to(memory_format=layout)
        return self


def batch(
    network: graph.Network, cases: Sequence[Mapping[str, np.ndarray]], device: torch.device
) -> list[Tensor]:
    """Stack the cases into a tensor for each input. Raises `Decline` for a wrong shape."""
    stacks = (np.stack([_prepared(a, case[a.name]) for case in cases]) for a in network.inputs)
    return [torch.from_numpy(stack).unsqueeze(-1).movedim(-1, 1).to(device) for stack in stacks]


def device_named(name: str) -> torch.device:
    """Return the device of this name. "auto" is a GPU if torch finds one, and otherwise the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    return torch.device(name)


def with_cpu_fallback(work: Callable[[torch.device], _Result], device: torch.device) -> _Result:
    """Do `work` on `device`. If that is a GPU and it fails, log that and do it all on the CPU."""
    try:
        return work(device)
    except (RuntimeError, AssertionError) as error:  # A torch without CUDA raises the second.
        if device == CPU:
            raise
        # The service's own logger, since it hides the messages of all others.
        fields = {"device": str(device), "error": type(error).__name__}
        logging.getLogger("dicom_node").warning(GPU_FAILED, extra={"fields": fields})
    return work(CPU)


def _prepared(wanted: graph.Input, array: np.ndarray) -> np.ndarray:
    """Scale and orient one array as the network's input describes."""
    if array.shape != wanted.shape:
        raise Decline(
            f"The model takes {wanted.name} as {wanted.shape}, not as {array.shape}.",
            "model_input_shape",
        )
    flipped = np.flip(array.astype(np.float32) * np.float32(wanted.scale), wanted.flip)
    return np.ascontiguousarray(flipped.T if wanted.transposed else flipped)


class _Function(nn.Module):
    """A layer without weights that applies a function."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *taken: Tensor) -> Tensor:
        return self.function(*taken)


def _module(does: graph.Operation, shape: Shape) -> nn.Module:
    """Return the torch layer that does an operation on input of this shape."""
    channels, rank = shape[0], len(shape) - 1
    match does:
        case graph.Convolution():
            before = [pads[0] for pads in padding(does, shape)]
            return getattr(nn, f"Conv{rank}d")(
                channels, does.filters, does.kernel, does.stride, before, does.dilation,
                bias=does.bias,
            )  # fmt: skip
        case graph.Pooling():
            return _pooling(does, shape)
        case graph.BatchNorm():
            return getattr(nn, f"BatchNorm{rank or 1}d")(channels, does.epsilon)
        case graph.Dense():
            return nn.Linear(channels, does.units, does.bias)
        case graph.Dropout():
            return getattr(nn, f"Dropout{rank}d" if does.spatial and rank else "Dropout")(does.rate)
        case graph.LeakyRelu():
            return nn.LeakyReLU(does.slope)
    return _Function(_PLAIN[does.op])


def _explicit_padding(does: graph.Operation, shape: Shape) -> list[int]:
    """Return the extra padding that a convolution needs at the far ends, where torch's is equal."""
    if not isinstance(does, graph.Convolution):
        return []
    pads = [n for before, after in padding(does, shape)[::-1] for n in (0, after - before)]
    return pads if any(pads) else []


def _pooling(does: graph.Pooling, shape: Shape) -> nn.Module:
    """Return a pooling layer in which, as in Keras, padding has no part in a window's value."""
    pads = padding(does, shape)
    ends = [n for pair in pads[::-1] for n in pair]
    kind = getattr(nn, f"{'Max' if does.op == 'max_pool' else 'Avg'}Pool{len(pads)}d")
    pool = kind(does.kernel, does.stride)
    if not any(ends):
        return pool
    if does.op == "max_pool":
        return _Function(lambda x: pool(functional.pad(x, ends, value=-torch.inf)))
    inside = pool(functional.pad(torch.ones(1, 1, *shape[1:]), ends))
    return _Function(lambda x: pool(functional.pad(x, ends)) / inside.to(x.device))
