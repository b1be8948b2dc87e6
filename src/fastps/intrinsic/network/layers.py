"""The layers of the supplement's figures 8 and 9, at any width."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Conv(nn.Module):
    """Convolution, batch normalisation, an optional skip connection, and ReLU."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int = 3,
        *,
        stride: int = 1,
        dilation: int = 1,
        relu: bool = True,
    ) -> None:
        super().__init__()
        padding = (dilation * (size - 1) + 1 - stride) // 2
        self.conv = nn.Conv2d(inputs, outputs, size, stride, padding, dilation, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.relu = relu

    def forward(self, x: Tensor, skip: Tensor | None = None) -> Tensor:
        x = self.norm(self.conv(x))
        if skip is not None:
            x += skip
        return x.relu_() if self.relu else x


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, dilation: int = 1) -> None:
        super().__init__()
        self.first = Conv(inputs, outputs, dilation=dilation)
        self.second = Conv(outputs, outputs, dilation=dilation)
        self.shortcut = nn.Identity() if inputs == outputs else Conv(inputs, outputs, 1, relu=False)
        nn.init.constant_(self.second.norm.weight, 0.3)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x), self.shortcut(x))


def output_layer(inputs: int, outputs: int, size: int) -> nn.Conv2d:
    """A bare convolution that starts near zero, so that a new scale starts from the coarser result."""
    layer = nn.Conv2d(inputs, outputs, size, padding=size // 2)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.mul_(0.05)
    return layer


def enlarge(features: Tensor, size: Sequence[int]) -> Tensor:
    """Bilinear upsampling in the features' own type, which autocast would widen."""
    with torch.autocast(features.device.type, enabled=False):
        return F.interpolate(features, tuple(size), mode="bilinear")


def _plus(rectified: Tensor, skip: Tensor) -> Tensor:
    """In place, unless the rectifier's gradient needs its result."""
    return rectified + skip if rectified.requires_grad else rectified.add_(skip)


class Encoder(nn.Module):
    """The hourglass's way down. Returns the features at each resolution, finest first."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Residual(*pair) for pair in pairwise(widths))

    def forward(self, x: Tensor) -> list[Tensor]:
        features = [x]
        for block in self.blocks:
            features.append(F.max_pool2d(block(features[-1]), 2, ceil_mode=True))
        return features


class Decoder(nn.Module):
    """The way up, adding the encoder's features through residual blocks. `widths` are finest first."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Residual(*pair) for pair in pairwise(widths[::-1]))
        self.skips = nn.ModuleList(Residual(width, width) for width in widths[-2::-1])

    def forward(self, x: Tensor, features: Sequence[Tensor]) -> Tensor:
        for block, skip, finer in zip(self.blocks, self.skips, features[::-1], strict=True):
            x = enlarge(block(x), finer.shape[2:]).add_(skip(finer))
        return x


class LightHead(nn.Module):
    """The global light, starting from an even one that gives a shading of one."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList([Conv(inputs, 64), Conv(64, 128)])
        self.output = output_layer(128, 27, 1)
        with torch.no_grad():
            self.output.get_parameter("bias")[::9] = 2 / torch.pi**0.5

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = F.max_pool2d(layer(x), 2, ceil_mode=True)
        return self.output(x.mean((2, 3), keepdim=True)).flatten(1).float()


class DilatedBlocks(nn.Module):
    """The five residual blocks of the finer scales."""

    def __init__(self, width: int, middle: int) -> None:
        super().__init__()
        sizes = [
            (width, width, 1),
            (width, width, 2),
            (width, middle, 4),
            (middle, width, 1),
            (width, width, 1),
        ]
        self.d1, self.d2, self.d3, self.d4, self.d5 = (Residual(*size) for size in sizes)

    def forward(self, x: Tensor) -> Tensor:
        first = self.d1(x)
        second = self.d2(first)
        return _plus(self.d5(_plus(self.d4(self.d3(second)), second)), first)
