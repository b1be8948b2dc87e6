"""The refining network: residual passes over each pixel's observations, between looks at its neighbours."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fastps.stereo.networks.base import StereoNet
from fastps.stereo.networks.context import CODE, Context, ContextNet
from fastps.stereo.networks.layer import Layer, Mlp
from fastps.stereo.networks.observations import TRAITS, as_vectors, observe
from fastps.stereo.networks.pixels import Pixels
from fastps.stereo.networks.residual_pass import ResidualPass
from fastps.vectors import unit

WIDTH = 96


@dataclass(frozen=True)
class Refinement:
    stages: list[Tensor]  # (B, 3, H, W) normals after each stage; the last is the answer
    expected_error: Tensor  # (B, H, W), radians


class RefineNet(StereoNet):
    tile, overlap = 1040, 16
    takes_near_lights = estimates_error = True

    def __init__(self) -> None:
        super().__init__()
        self.context_net = ContextNet()
        self.start = Layer(TRAITS, WIDTH, gain=0.5)
        self.capture = Layer(CODE, WIDTH)
        self.passes = nn.ModuleList(ResidualPass(WIDTH, 128) for _ in range(4))
        self.looks = nn.ModuleList(_Neighbourhood() for _ in range(2))
        self.doubt = Mlp(WIDTH, 16, 1)

    def forward(self, images: Tensor, mask: Tensor, lights: Tensor, context: Context) -> Refinement:
        pixels = Pixels(mask, whole=torch.is_grad_enabled())
        lights = lights if lights.ndim == 3 else pixels.of_planes(lights)
        seen = observe(pixels.of_planes(images.flatten(3)), context.brightness, lights)
        normals = seen.normals
        state = self.start(seen.traits(normals), add=self.capture(context.code))
        stages = []
        for residual_pass, look in zip(self.passes, [None, *self.looks, None], strict=True):
            normals, state = residual_pass(seen, lights, normals, state)
            if look:
                normals, state = look(seen.traits(normals), normals, state, pixels)
            stages.append(pixels.to_planes(normals))
        doubt = pixels.to_planes(self.doubt(state.detach()).float().mT)[:, 0]
        return Refinement(stages, (doubt - 2).clamp(max=0.5).exp())

    def predict(self, images: Tensor, mask: Tensor, rig: Tensor, context: Context) -> Tensor:
        result = self(images, mask, rig.expand(len(images), *rig.shape[1:]), context)
        return torch.cat([result.stages[-1], _uncertainty(result, mask[:, None].float())], 1)


def _uncertainty(result: Refinement, inside: Tensor) -> Tensor:
    """The network's own estimate, raised where its last pass still moved the normal and where that is rough.

    The weights suit generated scenes. Single pixels are speckled, and their 3 x 3 mean ranks errors better.
    """
    *_, before, normals = result.stages

    def apart(others: Tensor) -> Tensor:
        return (normals - others).square_().sum(1, keepdim=True).sqrt_()

    doubt = 0.68 * result.expected_error[:, None] + 0.36 * apart(before)
    doubt += 0.22 * apart(unit(_box_sum(normals * inside)))
    return _box_sum(doubt * inside) / _box_sum(inside).clamp_(min=1)


def _box_sum(image: Tensor) -> Tensor:
    """Over 3 x 3 pixels. On a CPU this is several times as fast as pooling."""
    padded = F.pad(image, (1, 1, 1, 1))
    rows = (padded[..., :-2, :] + padded[..., 1:-1, :]).add_(padded[..., 2:, :])
    return (rows[..., :-2] + rows[..., 1:-1]).add_(rows[..., 2:])


def _rectified(*layers: tuple[int, int, int]) -> nn.Sequential:
    return nn.Sequential(*(Layer(*layer, relu=True) for layer in layers))


class _Neighbourhood(nn.Module):
    """A three-level U-Net over the pixel states."""

    def __init__(self) -> None:
        super().__init__()
        self.read_state = Layer(WIDTH, 32, gain=0.5)
        self.read_traits = Layer(TRAITS, 32)
        self.down = nn.ModuleList(
            [
                _rectified((32, 32, 3)),
                _rectified((32, 64, 2), (64, 64, 3)),
                _rectified((64, 96, 2), (96, 96, 3), (96, 96, 3)),
            ]
        )
        self.narrow = nn.ModuleList([Layer(96, 64, gain=0.7), Layer(64, 32, gain=0.7)])
        self.join = nn.ModuleList(Layer(width, width, relu=True, gain=0.7) for width in (64, 32))
        self.up = nn.ModuleList(Layer(width, width, 3, relu=True) for width in (64, 32))
        self.write = Layer(32, WIDTH, gain=0.1)
        self.correction = Layer(32, 3, gain=0.05)

    def forward(
        self, traits: Tensor, normals: Tensor, state: Tensor, pixels: Pixels
    ) -> tuple[Tensor, Tensor]:
        image = pixels.to_image(self.read_state(state, add=self.read_traits(traits)))
        levels = []
        for down in self.down:
            levels.append(image := down(image))
        for narrow, join, up, skip in zip(self.narrow, self.join, self.up, levels[-2::-1], strict=True):
            image = up(join(skip, add=narrow(image)))
        found = pixels.of_image(image)
        normals = unit(normals.add(as_vectors(self.correction(found)), alpha=0.2))
        return normals, self.write(found, add=state)
