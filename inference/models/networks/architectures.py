"""The networks that the recipes train."""

from __future__ import annotations

from inference.models.networks.builder import Builder
from inference.models.networks.graph import (
    BatchNorm,
    Convolution,
    Dense,
    Dropout,
    Input,
    Network,
    Operation,
    Plain,
    Pooling,
)

MIP_SHAPE = (275, 200)
BRAIN_SHAPE = (95, 79, 68)
MIP_SCALE = 1 / 40  # The route caps the projections at this SUV.
MIPS = tuple(Input(name=view, shape=MIP_SHAPE, scale=MIP_SCALE) for view in ("coronal", "sagittal"))
BRAIN = (Input(name="brain", shape=BRAIN_SHAPE),)

_RELU = Plain(op="relu")
_AVERAGE = Plain(op="global_average")
_CONCATENATE = Plain(op="concatenate")
_CLASSES = Dense(units=2)
_HALVE = Pooling(op="max_pool", kernel=(2, 2, 2), stride=(2, 2, 2), padding="same")


def mip_cnn(inputs: tuple[Input, ...] = MIPS) -> Network:
    """Build the network of Ferrández et al. (Sci Rep 2023;13:13111), with a branch per view."""
    net = Builder(inputs)
    branches = []
    for value in range(len(inputs)):
        for filters, size, pool in ((16, 12, 3), (32, 9, 3), (64, 6, 2), (128, 3, None)):
            convolution = Convolution(
                filters=filters,
                kernel=(size, size),
                stride=(1, 1),
                dilation=(1, 1),
                padding="valid",
            )
            value = net.add(convolution, value)
            # The maximum commutes with ReLU and with dropping whole channels: pool first, and
            # they have a ninth of the work.
            if pool:
                window = (pool, pool)
                pooling = Pooling(op="max_pool", kernel=window, stride=window, padding="valid")
                value = net.add(pooling, value)
            value = net.chain(value, _RELU, Dropout(rate=0.3, spatial=True))
        branches.append(net.add(_AVERAGE, value))
    net.chain(net.add(_CONCATENATE, *branches), _CLASSES)
    return net.network("MIP-CNN")


def inception3d(inputs: tuple[Input, ...] = BRAIN) -> Network:
    """Build a 3D network of five inception modules, with about 6 million parameters."""
    net = Builder(inputs)
    value = net.chain(0, *_stem(), *_conv_block(32))
    for width, modules in ((16, 1), (64, 2), (169, 2)):
        value = net.add(_HALVE, value)
        for _ in range(modules):
            value = _inception_module(net, value, width)
    net.chain(value, _AVERAGE, Dropout(rate=0.3), _CLASSES)
    return net.network("Inception3D")


def resnet3d(inputs: tuple[Input, ...] = BRAIN) -> Network:
    """Build a 3D network of six residual blocks, with about 17.5 million parameters."""
    net = Builder(inputs)
    value = net.chain(0, *_stem())
    for filters, stride in ((16, 1), (64, 2), (128, 2), (256, 2), (256, 1), (504, 2)):
        shortcut = value if stride == 1 else net.chain(value, *_conv_norm(filters, 1, stride))
        residual = net.chain(value, *_conv_block(filters, stride=stride), *_conv_norm(filters))
        value = net.add(_RELU, net.add(Plain(op="add"), residual, shortcut))
    net.chain(value, _AVERAGE, Dropout(rate=0.3), _CLASSES)
    return net.network("ResNet3D")


def vgg3d(inputs: tuple[Input, ...] = BRAIN) -> Network:
    """Build a 3D network of eight convolutions and three dense layers."""
    net = Builder(inputs)
    value = net.chain(0, *_stem(), *_conv_block(32))
    for filters in (64, 128, 256):
        value = net.chain(value, _HALVE, *_conv_block(filters), *_conv_block(filters))
    value = net.add(Plain(op="flatten"), value)
    for units in (1920, 256):
        value = net.chain(value, Dense(units=units), _RELU, Dropout(rate=0.3))
    net.add(_CLASSES, value)
    return net.network("VGG3D")


def _stem() -> list[Operation]:
    """Return the first layers, which coarsen the 2 mm grid: PET resolves only about 5 mm."""
    return [*_conv_block(16, stride=2), _HALVE]


def _inception_module(net: Builder, value: int, width: int) -> int:
    """Add four parallel branches of different reach, and return their concatenation."""
    pooling = Pooling(op="max_pool", kernel=(3, 3, 3), stride=(1, 1, 1), padding="same")
    return net.add(
        _CONCATENATE,
        net.chain(value, *_conv_block(width, 1)),
        net.chain(value, *_conv_block(width, 1), *_conv_block(width)),
        net.chain(value, *_conv_block(width, 1), *_conv_block(width), *_conv_block(width)),
        net.chain(value, pooling, *_conv_block(width, 1)),
    )


def _conv_block(filters: int, size: int = 3, stride: int = 1) -> list[Operation]:
    """Return a convolution followed by batch normalisation and ReLU."""
    return [*_conv_norm(filters, size, stride), _RELU]


def _conv_norm(filters: int, size: int = 3, stride: int = 1) -> list[Operation]:
    """Return a convolution followed by batch normalisation."""
    convolution = Convolution(
        filters=filters,
        kernel=(size,) * 3,
        stride=(stride,) * 3,
        dilation=(1, 1, 1),
        padding="same",
        bias=False,
    )
    return [convolution, BatchNorm()]
