"""The mosaic network at its published size: 11 M parameters, on blocks of 16 x 16 pixels."""

import torch
from torch import Tensor, nn

from fastps.ops import observation_maps
from fastps.stereo.networks.context import Context
from fastps.stereo.networks.mosaic import MosaicNet, MosaicOutput, by_pixel
from fastps.vectors import unit

MAP_SIZE = 32


def _normed(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    return nn.Sequential(layer, nn.InstanceNorm2d(layer.out_channels, affine=True), nn.ReLU(inplace=True))


class _ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        first, second = (_normed(nn.Conv2d(channels, channels, 3, padding=1, bias=False)) for _ in range(2))
        self.body = nn.Sequential(first, second[:-1])

    def forward(self, image: Tensor) -> Tensor:
        return image + self.body(image)


class _DenseBlock(nn.Module):
    def __init__(self, channels: int, growth: int = 16) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Conv2d(channels + i * growth, growth, 3, padding=1) for i in range(2))

    def forward(self, image: Tensor) -> Tensor:
        for layer in self.layers:
            image = torch.cat([image, layer(image).relu_()], 1)
        return image


def normal_estimator(channels: int) -> nn.Sequential:
    """NE-Net, from a mosaic of maps to one vector a map."""
    return nn.Sequential(
        nn.Conv2d(channels, 16, 3, padding=1),
        nn.ReLU(inplace=True),
        _DenseBlock(16),
        nn.Conv2d(48, 48, 1),
        nn.AvgPool2d(2),
        nn.ReLU(inplace=True),
        _DenseBlock(48),
        nn.Conv2d(80, 80, 1),
        nn.ReLU(inplace=True),
        nn.Conv2d(80, 128, MAP_SIZE // 2, MAP_SIZE // 2),
        nn.ReLU(inplace=True),
        nn.Conv2d(128, 3, 1),
    )


class PaperMosaicNet(MosaicNet):
    tile, overlap = 16, 8
    map_weight = 1.0
    disc: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.context_net = None
        self.li_net = nn.Sequential(
            _normed(nn.Conv2d(1, 64, 7, padding=3, bias=False)),
            *(_normed(nn.Conv2d(width, 2 * width, 4, 2, 1, bias=False)) for width in (64, 128)),
            *(_ResidualBlock(256) for _ in range(6)),
            *(_normed(nn.ConvTranspose2d(2 * width, width, 4, 2, 1, bias=False)) for width in (128, 64)),
            nn.Conv2d(64, 1, 7, padding=3),
            nn.Sigmoid(),
        )
        self.ne_net = normal_estimator(2)
        # A cell belongs to the disc if a unit vector can fall in it.
        low = torch.linspace(-1, 1, MAP_SIZE)
        nearest = torch.zeros(MAP_SIZE).clamp(low, low + 2 / (MAP_SIZE - 1))
        self.register_buffer("disc", nearest**2 + nearest[:, None] ** 2 <= 1, persistent=False)

    def forward(self, images: Tensor, mask: Tensor, lights: Tensor, context: Context) -> MosaicOutput:
        height, width = mask.shape[1:]
        grey = (images.clamp(min=0).mean(2) * mask[:, None])[:, :, None]
        sparse, coverage = observation_maps(grey, lights, MAP_SIZE, return_coverage=True)
        dense = self.li_net(sparse) * self.disc.repeat(height, width)
        normals = unit(self.ne_net(torch.cat([sparse, dense], 1)).float())
        maps = dense.view(-1, height, MAP_SIZE, width, MAP_SIZE).transpose(2, 3).flatten(3).flatten(1, 2)
        return MosaicOutput(normals, maps, coverage.flatten(2), grey.amax(1).flatten(2))

    def true_maps(self, values: Tensor, lights: Tensor) -> tuple[Tensor, Tensor]:
        values = values[:, :, None].clamp(max=1)
        return by_pixel(
            *observation_maps(
                values, lights, MAP_SIZE, layout="pixels", normalize=False, return_coverage=True
            )
        )

    def predict(self, images: Tensor, mask: Tensor, rig: Tensor, context: Context) -> Tensor:
        return self(images, mask, rig.expand(len(images), -1, -1), context).normals
