"""The organ network on torch's tensors, for fitting it and for checking its numpy layers."""

import torch
from torch.nn import functional

from inference.physiology import network


class TorchNetwork(network.OrganNetwork):
    """The same layers on tensors, so that they have gradients."""

    def array(self, values):
        return torch.from_numpy(values)

    def convolve(self, name, values, size=network.KERNEL, stride=1):
        matrix = self.weights[name]
        kernel = matrix.view(len(matrix), size, size, size, -1).permute(0, 4, 1, 2, 3)
        image = values[None].permute(0, 4, 1, 2, 3)
        result = functional.conv3d(image, kernel, self.weights[f"{name}.bias"], stride, padding=1)
        return result.relu_().permute(0, 2, 3, 4, 1).squeeze(0)

    def linear(self, name, values):
        return functional.linear(values, self.weights[name], self.weights[f"{name}.bias"])

    def enlarge(self, values, shape):
        doubled = functional.interpolate(values[None].permute(0, 4, 1, 2, 3), scale_factor=2)
        doubled = doubled.permute(0, 2, 3, 4, 1).squeeze(0)
        return doubled[: shape[0], : shape[1], : shape[2]]
