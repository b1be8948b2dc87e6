"""Layers that the stereo networks share. Pixel states are (B, P, C); images are channels-last."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fastps.stereo import pooling
from fastps.stereo.networks.observations import Observations, unit
from fastps.stereo.pooling import reference


def quiet(layer: nn.Module) -> nn.Module:
    """Start a layer near zero, so that what it corrects is at first left alone."""
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.mul_(0.1)
    return layer


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(inplace=True), quiet(nn.Linear(hidden, outputs)))


def as_image(state: Tensor, like: Tensor) -> Tensor:
    """(B, P, C) -> (B, C, H, W), without a copy."""
    return state.unflatten(1, like.shape[-2:]).permute(0, 3, 1, 2)


def as_pixels(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).flatten(1, 2)


def double_size(image: Tensor) -> Tensor:
    # Autocast would run this in float32 on a GPU.
    with torch.autocast(image.device.type, enabled=False):
        return F.interpolate(image, scale_factor=2.0)


class DenseBlock(nn.Module):
    """Two 3x3 convolutions, each of which adds `growth` channels to all that came before."""

    def __init__(self, channels: int, growth: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Conv2d(channels + i * growth, growth, 3, padding=1) for i in range(2))

    def forward(self, image: Tensor) -> Tensor:
        for layer in self.layers:
            image = torch.cat([image, layer(image).relu_()], 1)
        return image


class ResidualPass(nn.Module):
    """Compare each observation with what the current normal predicts, and correct the normal."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, pooling.WIDTH)
        self.first = nn.Linear(pooling.FEATURES, pooling.WIDTH, bias=False)
        self.second = nn.Linear(pooling.WIDTH, pooling.WIDTH)
        self.update = mlp(width + 2 * pooling.WIDTH, hidden, width)
        self.correction = quiet(nn.Linear(width, 3))

    def forward(
        self, seen: Observations, lights: Tensor, normals: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        pooled = pooling.pool_observations(*self._arguments(seen, lights, normals, state))
        return self.advance(pooled, normals, state)

    def encode(self, seen: Observations, lights: Tensor, normals: Tensor, state: Tensor) -> Tensor:
        """The (B, K, P, pooling.WIDTH) codes that `forward` pools without storing them."""
        return reference.encode(*self._arguments(seen, lights, normals, state))

    def advance(self, pooled: Tensor, normals: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        state = self.update(torch.cat([state, pooled], 2)).add_(state)
        outward, sideways, up = self.correction(state).mT.float().contiguous().unbind(1)
        cos, sin = reference.azimuth(normals.detach())
        step = torch.stack([outward * cos - sideways * sin, outward * sin + sideways * cos, up], 1)
        return unit(normals.add(step, alpha=0.2)), state

    def _arguments(
        self, seen: Observations, lights: Tensor, normals: Tensor, state: Tensor
    ) -> tuple[Tensor, ...]:
        layers = self.first.weight, self.second.weight, self.second.bias
        return seen.grey, seen.tint, lights, normals.detach(), self.query(state), *layers
