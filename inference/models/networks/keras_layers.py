"""Keras' layers and weights in our terms. What has no exact equal is refused by name."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np

from inference.models.networks.graph import (
    BatchNorm,
    Convolution,
    Dense,
    Dropout,
    LeakyRelu,
    Operation,
    Plain,
    Pooling,
)
from inference.models.networks.shapes import Shape

Config = Mapping[str, Any]

_PLAIN = {
    "GlobalAveragePooling": Plain(op="global_average"),
    "GlobalMaxPooling": Plain(op="global_max"),
    "Flatten": Plain(op="flatten"),
    "Concatenate": Plain(op="concatenate"),
    "Add": Plain(op="add"),
    "Average": Plain(op="average"),
}
_ACTIVATIONS: Mapping[str, list[Operation | None]] = {
    "linear": [],
    "softmax": [None],
    "relu": [Plain(op="relu")],
    "elu": [Plain(op="elu")],
    "sigmoid": [Plain(op="sigmoid")],
    "tanh": [Plain(op="tanh")],
    "leaky_relu": [LeakyRelu(slope=0.2)],
}
_IDLE_IN_SERVING = ("InputLayer", "GaussianNoise", "GaussianDropout", "AlphaDropout", "Identity")
_ONLY_VALUE = {
    "data_format": "channels_last",
    "groups": 1,
    "keepdims": False,
    "max_value": None,
    "threshold": 0,
    "lora_rank": None,
    "quantization_config": None,
}
_WORDS = {
    "weight": ("kernel", "gamma"),
    "bias": ("bias", "beta"),
    "running_mean": ("moving_mean",),
    "running_var": ("moving_variance",),
}


def operations(layer: Config, rank: int) -> list[Operation | None]:
    """Translate one Keras layer into our operations, with None for a softmax.

    `rank` counts the spatial axes of what the layer takes. Raises `ValueError`.
    """
    kind, config = layer["class_name"], layer["config"]
    named = f'its layer "{config["name"]}" ({kind})'
    for key, only in _ONLY_VALUE.items():
        if config.get(key, only) != only:
            raise ValueError(f"{named} has {key} = {config[key]}, which is not supported")
    if np.ravel(config.get("axis", -1)).tolist() not in ([-1], [rank + 1]):
        raise ValueError(f"{named} works along another axis than the channels")
    own = _own_operations(re.sub("[23]D$", "", kind), config)
    if own is None:
        raise ValueError(f"{named} is of a kind that is not supported")
    activation = str(config.get("activation", "linear"))
    if activation not in _ACTIVATIONS:
        raise ValueError(f"{named} has the activation {activation}, which is not supported")
    return [*own, *_ACTIVATIONS[activation]]


def tensors(
    config: Config, shapes: Mapping[str, Shape], stored: Mapping[str, h5py.Dataset]
) -> dict[str, np.ndarray]:
    """Read one layer's weights under torch's names and in torch's order of axes."""
    absent = {"weight": not config.get("scale", True), "bias": not config.get("center", True)}
    read = {}
    for name, shape in shapes.items():
        if absent.get(name):
            read[name] = np.full(shape, name == "weight", np.float32)
            continue
        found = [stored[word] for word in _WORDS[name] if word in stored]
        if not found or found[0].shape != (*shape[2:], *shape[1::-1]):
            raise ValueError(f'the weights of its layer "{config["name"]}" do not fit that layer')
        array = found[0][()].astype(np.float32)
        last = array.ndim - 1
        read[name] = array.transpose(last, last - 1, *range(last - 1)).copy() if last else array
    return read


def _own_operations(kind: str, config: Config) -> list[Operation | None] | None:
    """Return a layer's operations apart from its activation, or None for an unknown kind."""
    match kind:
        case "Conv":
            convolution = Convolution(
                filters=config["filters"],
                kernel=config["kernel_size"],
                stride=config["strides"],
                dilation=config["dilation_rate"],
                padding=config["padding"],
                bias=config["use_bias"],
            )
            return [convolution]
        case "MaxPooling" | "AveragePooling":
            pooling = Pooling(
                op="max_pool" if kind == "MaxPooling" else "average_pool",
                kernel=config["pool_size"],
                stride=config["strides"],
                padding=config["padding"],
            )
            return [pooling]
        case "Dense":
            return [Dense(units=config["units"], bias=config["use_bias"])]
        case "BatchNormalization":
            return [BatchNorm(epsilon=config["epsilon"])]
        case "Dropout" | "SpatialDropout":
            return [Dropout(rate=config["rate"], spatial=kind == "SpatialDropout")]
        case "ReLU" | "LeakyReLU":
            slope = config.get("negative_slope", config.get("alpha"))
            return [LeakyRelu(slope=slope) if slope else Plain(op="relu")]
        case "Softmax":
            return [None]
        case _ if kind in _PLAIN:
            return [_PLAIN[kind]]
    return [] if kind == "Activation" or kind in _IDLE_IN_SERVING else None
