"""The refining network: residual passes over each pixel's observations, between looks at its neighbours."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fastps.stereo.networks.base import StereoNet
from fastps.stereo.networks.context import CODE, Context, ContextNet
from fastps.stereo.networks.layers import ResidualPass, as_image, as_pixels, double_size, mlp, quiet
from fastps.stereo.networks.observations import TRAITS, first_normals, observe, unit

WIDTH = 96


@dataclass(frozen=True)
class Refinement:
    stages: list[Tensor]  # (B, 3, H, W) normals after each stage; the last is the answer
    expected_error: Tensor  # (B, H, W), radians


class RefineNet(StereoNet):
    tile, overlap = 224, 16

    def __init__(self) -> None:
        super().__init__()
        self.context_net = ContextNet()
        self.start = nn.Linear(TRAITS, WIDTH)
        self.capture = nn.Linear(CODE, WIDTH)
        self.passes = nn.ModuleList(ResidualPass(WIDTH, 128) for _ in range(4))
        self.looks = nn.ModuleList(_Neighbourhood() for _ in range(2))
        self.doubt = mlp(WIDTH, 16, 1)

    def forward(self, images: Tensor, mask: Tensor, lights: Tensor, context: Context) -> Refinement:
        seen = observe(images.flatten(3), context.brightness)
        normals = first_normals(seen.grey, lights)
        state = self.start(seen.traits(normals).mT).add_(self.capture(context.code))
        stages = []
        for residual_pass, look in zip(self.passes, [None, *self.looks, None], strict=True):
            normals, state = residual_pass(seen, lights, normals, state)
            if look:
                normals, state = look(seen.traits(normals.detach()), normals, state, mask)
            stages.append(normals.unflatten(2, mask.shape[1:]))
        expected_error = (self.doubt(state.detach()).float() - 2).clamp(max=0.5).exp()
        return Refinement(stages, expected_error.view(mask.shape))

    def predict(self, images: Tensor, mask: Tensor, rig: Tensor, context: Context) -> Tensor:
        result = self(images, mask, rig, context)
        return torch.cat([result.stages[-1], result.expected_error[:, None]], 1)


def _convolutions(*layers: tuple[int, int, int]) -> nn.Sequential:
    """Rectified convolutions, given as (inputs, outputs, kernel). A kernel of 2 halves the resolution."""
    modules = []
    for inputs, outputs, kernel in layers:
        convolution = nn.Conv2d(inputs, outputs, kernel, stride=2 if kernel == 2 else 1, padding=kernel // 3)
        nn.init.kaiming_uniform_(convolution.weight, nonlinearity="relu")
        modules += [convolution, nn.ReLU(inplace=True)]
    return nn.Sequential(*modules).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


class _Neighbourhood(nn.Module):
    """A three-level U-Net over the pixel states."""

    def __init__(self) -> None:
        super().__init__()
        self.read_state = nn.Linear(WIDTH, 32)
        self.read_traits = nn.Linear(TRAITS, 32, bias=False)
        self.down = nn.ModuleList(
            [
                _convolutions((32, 32, 3)),
                _convolutions((32, 64, 2), (64, 64, 3)),
                _convolutions((64, 80, 2), (80, 80, 3), (80, 80, 3)),
            ]
        )
        self.narrow = nn.ModuleList([nn.Conv2d(80, 64, 1), nn.Conv2d(64, 32, 1)])
        self.up = nn.ModuleList([_convolutions((64, 64, 3)), _convolutions((32, 32, 3))])
        self.write = quiet(nn.Linear(32, WIDTH))
        self.correction = quiet(nn.Linear(32, 3))

    def forward(self, traits: Tensor, normals: Tensor, state: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        read = self.read_state(state).add_(self.read_traits(2 * traits.mT))
        image = as_image(read * mask.flatten(1)[..., None].to(read.dtype), mask)
        levels = []
        for down in self.down:
            levels.append(image := down(image))
        for narrow, up, skip in zip(self.narrow, self.up, levels[-2::-1], strict=True):
            image = up(double_size(narrow(image)).add_(skip))
        found = as_pixels(image)
        step = self.correction(found).mT.float().contiguous()
        return unit(normals.add(step, alpha=0.2)), self.write(found).add_(state)
