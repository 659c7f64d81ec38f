"""Puts a `Network` together, a layer at a time."""

from __future__ import annotations

from collections.abc import Sequence

from inference.models.networks.graph import Input, Layer, Network, Operation
from inference.models.networks.shapes import output_shape


class Builder:
    """Collects layers. A value is known by its place: first the inputs, then each layer."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        self.inputs = tuple(inputs)
        self.layers: list[Layer] = []
        self.shapes = [(1, *array.fed_shape) for array in inputs]

    def add(self, does: Operation, *takes: int) -> int:
        """Append a layer that takes the given values, and return the place of its output."""
        self.shapes.append(output_shape(does, [self.shapes[place] for place in takes]))
        self.layers.append(Layer(does=does, takes=takes))
        return len(self.shapes) - 1

    def chain(self, value: int, *operations: Operation) -> int:
        """Apply the operations to `value` one after another, and return the last one's place."""
        for does in operations:
            value = self.add(does, value)
        return value

    def network(self, architecture: str, positive_index: int = 1) -> Network:
        """Return the finished network."""
        return Network(
            architecture=architecture,
            inputs=self.inputs,
            layers=tuple(self.layers),
            positive_index=positive_index,
        )
