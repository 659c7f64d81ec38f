"""A network's architecture as data.

Each bundle carries its own, so that it does not depend on what a later release calls "ResNet3D",
and so that imported and trained networks run through the same code.
"""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from inference.models.record import BundleTable

Sizes = tuple[PositiveInt, ...]
Padding = Literal["valid", "same"]  # As in Keras: an odd surplus goes to the far end.


class Input(BundleTable):
    """One of the route's arrays, which is scaled, flipped and fed as a single channel."""

    name: str
    shape: Sizes = Field(min_length=2, max_length=3)  # As the route gives it
    scale: float = 1.0
    flip: tuple[Annotated[int, Field(ge=0, le=2)], ...] = ()  # Axes of the route's array
    transposed: bool = False  # The axes are then reversed.

    @property
    def fed_shape(self) -> tuple[int, ...]:
        """Return the shape in which the first layer receives the array."""
        return self.shape[::-1] if self.transposed else self.shape

    @model_validator(mode="after")
    def _flips_its_own_axes(self) -> Self:
        if len(set(self.flip)) < len(self.flip) or any(a >= len(self.shape) for a in self.flip):
            raise ValueError(f"flip names each axis at most once, from 0 to {len(self.shape) - 1}")
        return self


class Convolution(BundleTable):
    """A 2D or 3D convolution."""

    op: Literal["convolution"] = "convolution"
    filters: PositiveInt
    kernel: Sizes
    stride: Sizes
    dilation: Sizes
    padding: Padding
    bias: bool = True


class Pooling(BundleTable):
    """The maximum or mean over a sliding window."""

    op: Literal["max_pool", "average_pool"]
    kernel: Sizes
    stride: Sizes
    padding: Padding


class BatchNorm(BundleTable):
    """Batch normalisation of each channel."""

    op: Literal["batch_norm"] = "batch_norm"
    epsilon: float = Field(default=1e-5, gt=0)


class Dense(BundleTable):
    """A fully connected layer."""

    op: Literal["dense"] = "dense"
    units: PositiveInt
    bias: bool = True


class Dropout(BundleTable):
    """Random zeroing of values in training. It does nothing in serving."""

    op: Literal["dropout"] = "dropout"
    rate: float = Field(ge=0, le=1)
    spatial: bool = False  # Drops whole channels.


class LeakyRelu(BundleTable):
    """A rectifier that multiplies negative values by `slope`."""

    op: Literal["leaky_relu"] = "leaky_relu"
    slope: float


class Plain(BundleTable):
    """An operation with no settings. `flatten` counts the channels fastest, as Keras does."""

    op: Literal[
        "relu", "elu", "sigmoid", "tanh",
        "global_average", "global_max", "flatten", "concatenate", "add", "average",
    ]  # fmt: skip


Operation = Convolution | Pooling | BatchNorm | Dense | Dropout | LeakyRelu | Plain


class Layer(BundleTable):
    """An operation with its sources. Its tensors are stored as `<its place>.<torch's name>`."""

    does: Operation = Field(discriminator="op")
    takes: tuple[int, ...] = Field(min_length=1)  # Places among the inputs, followed by the layers


class Network(BundleTable):
    """Layers in order. The last gives logits: one for a sigmoid, or one for each class."""

    architecture: str  # For people to read
    inputs: tuple[Input, ...] = Field(min_length=1)
    layers: tuple[Layer, ...] = Field(min_length=1, max_length=2000)
    # The place of the outcome among a softmax's classes. For a sigmoid, 0 negates the logit.
    positive_index: int = Field(default=1, ge=0)

    @model_validator(mode="after")
    def _runs_forwards(self) -> Self:
        for place, layer in enumerate(self.layers, len(self.inputs)):
            if not all(0 <= source < place for source in layer.takes):
                raise ValueError("a layer takes only inputs and earlier layers")
        return self
