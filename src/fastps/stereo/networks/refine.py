"""The refining network: residual passes over each pixel's observations, between looks at its neighbours."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fastps.stereo.networks.base import StereoNet
from fastps.stereo.networks.context import CODE, Context, ContextNet
from fastps.stereo.networks.layer import Layer, Mlp
from fastps.stereo.networks.observations import TRAITS, as_vectors, observe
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
        seen = observe(images.flatten(3), context.brightness, lights)
        normals = seen.normals
        state = self.start(seen.traits(normals), add=self.capture(context.code))
        stages = []
        for residual_pass, look in zip(self.passes, [None, *self.looks, None], strict=True):
            normals, state = residual_pass(seen, lights, normals, state)
            if look:
                normals, state = look(seen.traits(normals), normals, state, mask)
            stages.append(normals.unflatten(2, mask.shape[1:]))
        expected_error = (self.doubt(state.detach()).float() - 2).clamp(max=0.5).exp()
        return Refinement(stages, expected_error.view(mask.shape))

    def predict(self, images: Tensor, mask: Tensor, rig: Tensor, context: Context) -> Tensor:
        result = self(images, mask, rig.expand(len(images), *rig.shape[1:]), context)
        # Single pixels' estimates are speckled, and their 3 x 3 mean ranks the errors better.
        total, count = F.avg_pool2d(
            torch.stack([result.expected_error * mask, mask.float()], 1), 3, 1, 1
        ).split(1, 1)
        return torch.cat([result.stages[-1], total / count.clamp(min=0.1)], 1)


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

    def forward(self, traits: Tensor, normals: Tensor, state: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        read = self.read_state(state, add=self.read_traits(traits))
        image = read.unflatten(1, mask.shape[1:]) * mask[..., None].to(read.dtype)
        levels = []
        for down in self.down:
            levels.append(image := down(image))
        for narrow, join, up, skip in zip(self.narrow, self.join, self.up, levels[-2::-1], strict=True):
            image = up(join(skip, add=narrow(image)))
        normals = unit(normals.add(as_vectors(self.correction(image)), alpha=0.2))
        return normals, self.write(image.flatten(1, 2), add=state)
