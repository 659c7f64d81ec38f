"""Reads a whole-model HDF5 file of Keras 2 or 3 as data. Nothing in it is ever run."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from inference.errors import InputError
from inference.models.networks.builder import Builder
from inference.models.networks.graph import Input, Network, Plain
from inference.models.networks.keras_layers import Config, operations, tensors
from inference.models.networks.shapes import Shape, weight_shapes

MAX_PARAMETERS = 250_000_000
_MODELS = ("Sequential", "Functional", "Model")

Reference = tuple[str, int]
"""A layer's name, and which of its calls."""


def keras_inputs(path: Path) -> list[tuple[str, Shape]]:
    """Return the name and the sizes (channels last) of each input of a Keras file."""
    with _opened(path) as (_, model):
        return _inputs(model)


def read_keras(
    path: Path, inputs: Sequence[Input], positive_index: int, architecture: str
) -> tuple[Network, dict[str, np.ndarray]]:
    """Return a Keras file's network and weights. Raises `InputError`.

    `inputs` fill the channels of the file's inputs, in order.
    """
    with _opened(path) as (file, model):
        translation = _Translation(Builder(inputs))
        translation.model(model, translation.joined_inputs(_inputs(model)), ())
        network = translation.logits(architecture, positive_index)
        shapes = weight_shapes(network)
        if sum(np.prod(shape, dtype=float) for shape in shapes.values()) > MAX_PARAMETERS:
            raise ValueError(f"it has over {MAX_PARAMETERS:,} parameters")
        weights: dict[str, np.ndarray] = {}
        for place, (names, config) in translation.origins.items():
            own = {k.split(".")[1]: s for k, s in shapes.items() if k.startswith(f"{place}.")}
            read = tensors(config, own, _datasets(file["model_weights"], names))
            weights |= {f"{place}.{name}": tensor for name, tensor in read.items()}
        return network, weights


@contextmanager
def _opened(path: Path) -> Iterator[tuple[h5py.File, Config]]:
    """Yield the open file and its architecture, and turn any fault into an `InputError`."""
    try:
        with h5py.File(path, "r") as file:
            if "model_config" not in file.attrs:
                raise ValueError("it has no architecture. Save it with save(), not save_weights()")
            yield file, json.loads(file.attrs["model_config"])
    except (OSError, ValueError) as error:
        raise InputError(f"{path.name} cannot be imported: {error}.") from error
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path.name} is not laid out as Keras saves a model.") from error


class _Translation:
    """Rebuilds a Keras model as a `Network`, noting where each layer's weights are stored."""

    def __init__(self, net: Builder) -> None:
        self.net = net
        self.origins: dict[int, tuple[tuple[str, ...], Config]] = {}  # Of the layers with weights
        self.softmaxes: list[int] = []

    def joined_inputs(self, declared: Sequence[tuple[str, Shape]]) -> list[int]:
        """Return a value for each Keras input, made of as many of our inputs as it has channels."""
        wanted = [shape[:-1] for _, shape in declared for _ in range(shape[-1])]
        given = [array.fed_shape for array in self.net.inputs]
        if wanted != given:
            raise ValueError(f"it takes images of {wanted}, and the route gives {given}")
        places = iter(range(len(given)))
        channels = [[next(places) for _ in range(shape[-1])] for _, shape in declared]
        return [self.net.add(Plain(op="concatenate"), *c) if c[1:] else c[0] for c in channels]

    def model(self, model: Config, taken: Sequence[int], within: tuple[str, ...]) -> int:
        """Add all layers of a model, and return its output. `within` names the models around it."""
        if model["class_name"] == "Sequential":
            value = taken[0]
            for layer in _layers(model):
                value = self.layer(layer, [value], within)
            return value
        config = model["config"]
        layers = {layer["config"]["name"]: layer for layer in _layers(model)}
        values = dict(zip(_references(config["input_layers"]), taken, strict=True))
        outputs = list(_references(config["output_layers"]))
        if len(outputs) > 1:
            raise ValueError("it has more than one output")
        calls = {name: layer["inbound_nodes"] for name, layer in layers.items()}
        used = [*_references(calls), *outputs]

        def value_of(reference: Reference) -> int:
            if reference not in values:
                name, call = reference
                # Some versions of Keras count the calls of a nested model from 1.
                first = min(number for other, number in used if other == name)
                sources = [*map(value_of, _references(calls[name][call - first]))]
                values[reference] = self.layer(layers[name], sources, within)
            return values[reference]

        for reference in used:  # In the file's order, which keeps the recursion shallow
            value_of(reference)
        return value_of(outputs[0])

    def layer(self, layer: Config, taken: Sequence[int], within: tuple[str, ...]) -> int:
        """Add one Keras layer or nested model, and return its output."""
        names = (*within, layer["config"]["name"])
        if layer["class_name"] in _MODELS:
            return self.model(layer, taken, names)
        for does in operations(layer, len(self.net.shapes[taken[0]]) - 1):
            if does is None:
                self.softmaxes.append(taken[0])
                continue
            if does.op in ("convolution", "dense", "batch_norm"):
                self.origins[len(self.net.layers)] = names, layer["config"]
            taken = [self.net.add(does, *taken)]
        return taken[0]

    def logits(self, architecture: str, positive_index: int) -> Network:
        """Return the network without its last softmax or sigmoid, so that it gives logits."""
        layers = self.net.layers
        softmax = self.softmaxes == [len(self.net.inputs) + len(layers) - 1]
        if not softmax and (self.softmaxes or layers.pop().does != Plain(op="sigmoid")):
            raise ValueError("it must end in its only softmax, or in a sigmoid")
        network = self.net.network(architecture, positive_index)
        if softmax == (self.net.shapes[-1] == (1,)):
            raise ValueError("a softmax must have several outputs, and a sigmoid one")
        return network


def _layers(model: Config) -> list[Config]:
    """Return the descriptions of a Keras model's layers."""
    if model["class_name"] not in _MODELS:
        raise ValueError(f"{model['class_name']} is a class of its author's, whose code it lacks")
    config = model["config"]
    return config if isinstance(config, list) else config["layers"]  # A list until Keras 2.2


def _inputs(model: Config) -> list[tuple[str, Shape]]:
    """Return the name and sizes of each input that a Keras model declares."""
    configs = [layer["config"] for layer in _layers(model)]
    if model["class_name"] == "Sequential":
        configs = configs[:1]
    else:
        by_name = {config["name"]: config for config in configs}
        configs = [by_name[name] for name, _ in _references(model["config"]["input_layers"])]
    return [
        (config["name"], tuple((config.get("batch_shape") or config["batch_input_shape"])[1:]))
        for config in configs
    ]


def _references(node: Any) -> Iterator[Reference]:
    """Yield the layer calls in `node`. Both versions write [layer, call, output], at any depth."""
    match node:
        case [str(name), int(call), int(), *_]:
            yield name, call
        case list() | dict():
            for part in node.values() if isinstance(node, dict) else node:
                yield from _references(part)


def _datasets(root: h5py.Group, names: Sequence[str]) -> Mapping[str, h5py.Dataset]:
    """Return one layer's tensors by Keras' names. A nested model keeps its layers' in one group."""
    group = root[names[0]]
    found = {}
    for name in np.asarray(group.attrs["weight_names"]).astype(str):
        *scopes, word = name.partition(":")[0].split("/")
        if len(names) == 1 or scopes[-1] == names[-1]:
            dataset = group[name]
            if dataset.file != root.file or dataset.external or dataset.is_virtual:
                raise ValueError("it keeps weights in other files")
            if word in found:
                raise ValueError(f"two of its layers are named {names[-1]}")
            found[word] = dataset
    return found
