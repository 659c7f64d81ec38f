"""The sizes of a network's activations and weights, worked out without torch."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from inference.models.networks.graph import (
    BatchNorm,
    Convolution,
    Dense,
    Network,
    Operation,
    Plain,
    Pooling,
)

Shape = tuple[int, ...]
"""Channels, then any spatial axes."""


def activation_shapes(network: Network) -> list[Shape]:
    """Return the shape of each input and layer. Raises `ValueError` if layers do not fit."""
    shapes = [(1, *array.fed_shape) for array in network.inputs]
    for layer in network.layers:
        shapes.append(output_shape(layer.does, [shapes[place] for place in layer.takes]))
    if len(shapes[-1]) != 1 or network.positive_index >= max(shapes[-1][0], 2):
        raise ValueError("the last layer must give a value for each class, the outcome among them")
    return shapes


def output_shape(does: Operation, taken: Sequence[Shape]) -> Shape:
    """Return the shape that an operation gives. Raises `ValueError` if it cannot take these."""
    channels, *sizes = first = taken[0]
    match does:
        case Plain(op="concatenate") if all(shape[1:] == first[1:] for shape in taken):
            return (sum(shape[0] for shape in taken), *sizes)
        case Plain(op="add" | "average") if len(set(taken)) == 1:
            return first
        case _ if len(taken) > 1:
            raise ValueError(f"{does.op} cannot join the shapes {list(taken)}")
        case Convolution():
            return (does.filters, *_sizes_after_window(does, first))
        case Pooling():
            return (channels, *_sizes_after_window(does, first))
        case Dense() if sizes:
            raise ValueError("a dense layer must follow flattening or global pooling")
        case Dense():
            return (does.units,)
        case Plain(op="flatten"):
            return (prod(first),)
        case Plain(op="global_average" | "global_max"):
            return (channels,)
    return first


def padding(does: Convolution | Pooling, shape: Shape) -> list[tuple[int, int]]:
    """Return the padding before and after each spatial axis."""
    surplus = [
        max(-(-size // stride) * stride - stride + span - size, 0) if does.padding == "same" else 0
        for size, span, stride in zip(shape[1:], _spans(does), does.stride, strict=True)
    ]
    return [(total // 2, total - total // 2) for total in surplus]


def weight_shapes(network: Network) -> dict[str, Shape]:
    """Return the name and shape of each tensor that a bundle of this network holds."""
    shapes = activation_shapes(network)
    weights: dict[str, Shape] = {}
    for place, layer in enumerate(network.layers):
        does, channels = layer.does, shapes[layer.takes[0]][0]
        if isinstance(does, BatchNorm):
            names = ("weight", "bias", "running_mean", "running_var")
            weights |= {f"{place}.{name}": (channels,) for name in names}
        elif isinstance(does, Convolution | Dense):
            units, *kernel = (
                (does.units,) if isinstance(does, Dense) else (does.filters, *does.kernel)
            )
            weights[f"{place}.weight"] = (units, channels, *kernel)
            weights |= {f"{place}.bias": (units,)} if does.bias else {}
    return weights


def parameter_count(network: Network) -> int:
    """Count the parameters as Keras does, with batch normalisation's running statistics."""
    return sum(prod(shape) for shape in weight_shapes(network).values())


def _spans(does: Convolution | Pooling) -> list[int]:
    """Return the width that a window covers on each axis, dilation included."""
    if isinstance(does, Pooling):
        return list(does.kernel)
    return [(size - 1) * step + 1 for size, step in zip(does.kernel, does.dilation, strict=True)]


def _sizes_after_window(does: Convolution | Pooling, shape: Shape) -> list[int]:
    """Return the spatial sizes that result from sliding a window over `shape`."""
    if not len(does.kernel) == len(does.stride) == len(shape) - 1 > 1:
        raise ValueError(f"a {len(does.kernel)}D {does.op} cannot take the shape {shape}")
    axes = zip(shape[1:], padding(does, shape), _spans(does), does.stride, strict=True)
    sizes = [(size + sum(pads) - span) // stride + 1 for size, pads, span, stride in axes]
    if min(sizes) < 1:
        raise ValueError(f"a {does.op} of {does.kernel} is larger than its input {shape[1:]}")
    return sizes
