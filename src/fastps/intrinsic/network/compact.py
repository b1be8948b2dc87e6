"""The scales of the shipped network, which differ from the paper's in three ways.

One trunk per scale serves all outputs, runs at half the scale's resolution, and hands its features on.
It predicts the logarithm of the shading, and the reflectance is what remains of the photo. The local
light may scale the coarser light as well as add to it, as a shadow does.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fastps.intrinsic.network.estimate import Estimate, Level, resize
from fastps.intrinsic.network.layers import (
    Conv,
    Decoder,
    DilatedBlocks,
    Encoder,
    LightHead,
    enlarge,
    output_layer,
)
from fastps.ops.sh import sh_shade
from fastps.vectors import unit

_DARKEST = 1e-3  # added before the logarithm; the photo's mean is 0.25
_LOG_RANGE = 9.0


@dataclass(frozen=True)
class Context:
    """What a scale hands to the next beside its estimate."""

    features: Tensor
    log_image: Tensor


class Coarse(nn.Module):
    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.stem = Conv(8, widths[0], 4, stride=2)
        self.encoder = Encoder(widths)
        self.overview = nn.Conv2d(widths[-1], widths[-1], 1)
        self.decoder = Decoder(widths)
        self.light = LightHead(widths[-1])
        self.head = output_layer(widths[0], 6, 3)
        with torch.no_grad():
            self.head.get_parameter("bias")[5] = 1  # normals start out facing the camera

    def forward(self, level: Level, photo: Level) -> tuple[Estimate, Context]:
        log_image = _logarithm(level)
        sharper = photo.resized((2 * level.size[0], 2 * level.size[1]))
        *features, bottleneck = self.encoder(self.stem(_describe(sharper, log_image)[0]))
        x = self.decoder(bottleneck + self.overview(bottleneck.mean((2, 3), keepdim=True)), features)
        log_shading, normals = _planar(self.head(x)).split(3, 1)
        return _render(level, log_shading, normals, self.light(bottleneck), None), Context(x, log_image)


class Refiner(nn.Module):
    def __init__(self, coarser_width: int, width: int) -> None:
        super().__init__()
        self.from_features = nn.Conv2d(coarser_width, width, 1)
        self.from_estimate = nn.Conv2d(8, width, 1)
        self.stem = Conv(8, width, 4, stride=2)
        self.blocks = DilatedBlocks(width, width)
        self.head = output_layer(width, 8 * 4, 3)
        self.light = output_layer(width, 27 + 3, 1)

    def forward(self, level: Level, coarser: Estimate, context: Context) -> tuple[Estimate, Context]:
        half = level.size[0] // 2, level.size[1] // 2
        description, log_image, detail = _describe(level, context.log_image)
        with torch.no_grad():
            unexplained = coarser.log_shading - coarser.sh_shading.clamp(min=0.02).log()
            so_far = torch.cat([coarser.log_shading, coarser.normals[:, :2], unexplained], 1)
        hint = enlarge(self.from_features(context.features), half)
        hint += self.from_estimate(_packed(resize(so_far, half)))
        x = self.blocks(self.stem(description, hint))

        # Two gates say how much of the photo's new detail, in brightness and in colour, is shading.
        residual, turn, grey_gate, colour_gate = F.pixel_shuffle(_planar(self.head(x)), 2).split(
            [3, 3, 1, 1], 1
        )
        log_shading = (resize(coarser.log_shading, level.size) + residual).addcmul_(colour_gate, detail)
        log_shading.addcmul_(grey_gate, detail.mean(1, keepdim=True))
        normals = resize(coarser.normals, level.size) + turn

        added, gain = _planar(self.light(x)).split([27, 3], 1)
        # Held fixed here, the global light stays the best single light for the whole photo.
        global_sh = coarser.global_sh.detach()
        light = global_sh[..., None, None]
        if coarser.local_sh is not None:
            light = light + resize(coarser.local_sh.detach(), half)
        light = (light.unflatten(1, (3, 9)) * gain.clamp(max=4).exp()[:, :, None]).flatten(1, 2)
        local_sh = light.add(added).sub_(global_sh[..., None, None])
        return _render(level, log_shading, normals, global_sh, local_sh), Context(x, log_image)


def _logarithm(level: Level) -> Tensor:
    return (level.image + _DARKEST).mul_(4).log_().mul_(level.mask > 0)


def _describe(level: Level, coarser_log_image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A trunk's eight input channels, the log image, and what that adds to the coarser one."""
    log_image = _logarithm(level)
    detail = (log_image - resize(coarser_log_image, level.size)).mul_(level.mask)
    brightness = level.image.mean(1, keepdim=True).sqrt() * 2
    return (
        _packed(torch.cat([0.6 * log_image, (3 * detail).tanh_(), brightness, level.mask], 1)),
        log_image,
        detail,
    )


def _packed(maps: Tensor) -> Tensor:
    return maps.contiguous(memory_format=torch.channels_last)


def _planar(features: Tensor) -> Tensor:
    return features.to(torch.float32, memory_format=torch.contiguous_format).contiguous()


def _render(
    level: Level, log_shading: Tensor, normals: Tensor, global_sh: Tensor, local_sh: Tensor | None
) -> Estimate:
    log_shading, normals = log_shading.clamp(-_LOG_RANGE, _LOG_RANGE), unit(normals)
    with torch.autocast(normals.device.type, enabled=False):
        # The light has to fit the normals; bending them to fit a shadow would make them worse.
        sh_shading = sh_shade(normals.detach(), global_sh, local_sh)
    return Estimate(level.image * (-log_shading).exp(), normals, global_sh, local_sh, sh_shading, log_shading)
