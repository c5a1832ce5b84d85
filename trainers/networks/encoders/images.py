"""Encoders of images and grids."""

import math

import torch
from torch import Tensor, nn

from ...contract import Sensor
from ...settings import NetworkSettings
from ..custom import CustomModule
from ..mlp import HIDDEN_GAIN, initialize, linear
from ..precision import MixedPrecision

Shape = tuple[int, int, int]  # channels, height and width
# The filters, kernel and stride of each layer. `simple` is from Mnih et al. 2013, `nature_cnn`
# from Mnih et al. 2015, and `match3` from Gudmundsson et al. 2018.
CONVOLUTIONS = {
    "simple": ((16, 8, 4), (32, 4, 2)),
    "nature_cnn": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
    "match3": ((35, 3, 1), (144, 3, 1)),
    "fully_connected": (),
}


class Convolutions(MixedPrecision):
    """The user's encoder, the `visual_encoder`, or else the convolutions of Mnih et al. 2015.

    A built-in one leaves out any layer that the image is too small for.
    """

    def __init__(
        self, sensor: Sensor, settings: NetworkSettings, generator: torch.Generator
    ) -> None:
        super().__init__()
        height, width, channels = sensor.image_shape
        shape, kind = (channels, height, width), settings.visual_encoder
        self._full_scale = sensor.full_scale
        if settings.encoder:
            custom = CustomModule(settings.encoder, shape, generator)
            self.layers, self.width = nn.Sequential(custom), custom.width
            return
        if kind == "resnet":
            self.layers, self.width = _resnet(shape, generator)
        else:
            self.layers, self.width = _stack(shape, settings, generator)
        if kind:
            size = settings.visual_features
            dense = linear(self.width, size, HIDDEN_GAIN, generator, settings.orthogonal)
            activation = nn.ReLU() if kind == "resnet" else nn.LeakyReLU()
            self.layers.extend([nn.Flatten(), dense, activation])
            self.width = size

    def forward(self, images: Tensor, vector: Tensor) -> Tensor:
        features = self.in_precision(self.layers, images.permute(0, 3, 1, 2) / self._full_scale)
        return features.reshape(-1, self.width)


class _Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return torch.add(input, super().forward(input))  # type: ignore[no-untyped-call]


def _stack(
    shape: Shape, settings: NetworkSettings, generator: torch.Generator
) -> tuple[nn.Sequential, int]:
    """Plain convolutions, and the number of their outputs."""
    (channels, height, width), kind, layers = shape, settings.visual_encoder, nn.Sequential()
    for filters, kernel, stride in CONVOLUTIONS[kind or "nature_cnn"]:
        if min(height, width) >= (kernel if kind else 2 * kernel):
            layer = nn.Conv2d(channels, filters, kernel, stride, device="meta")
            initialize(layer, HIDDEN_GAIN, generator, settings.orthogonal)
            layers.extend([layer, nn.LeakyReLU() if kind else nn.ReLU()])
            height, width = ((side - kernel) // stride + 1 for side in (height, width))
            channels = filters
    return layers, math.prod((channels, height, width))


def _resnet(shape: Shape, generator: torch.Generator) -> tuple[nn.Sequential, int]:
    """IMPALA's (Espeholt et al. 2018, figure 3) with Swish, and the number of its outputs."""

    def convolution(inputs: int, outputs: int) -> nn.Conv2d:
        layer = nn.Conv2d(inputs, outputs, 3, padding=1, device="meta")
        initialize(layer, 1.0, generator, orthogonal=False)  # small, since the blocks add up
        return layer

    (channels, height, width), layers = shape, nn.Sequential()
    for filters in (16, 32, 32):
        layers.append(convolution(channels, filters))
        if min(height, width) >= 3:
            layers.append(nn.MaxPool2d(3, 2))
            height, width = ((side - 3) // 2 + 1 for side in (height, width))
        for _ in range(2):
            first, second = (convolution(filters, filters) for _ in range(2))
            layers.append(_Residual(nn.SiLU(), first, nn.SiLU(), second))
        channels = filters
    return layers.append(nn.SiLU()), math.prod((channels, height, width))
