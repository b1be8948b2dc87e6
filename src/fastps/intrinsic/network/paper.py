"""The scales at the sizes of the supplement's tables 1 and 2."""

import torch
from torch import Tensor, nn

from fastps.intrinsic.network.estimate import Estimate, Level, resize
from fastps.intrinsic.network.layers import Conv, Decoder, DilatedBlocks, Encoder, LightHead, output_layer
from fastps.ops.sh import sh_shade
from fastps.vectors import unit


class Coarse(nn.Module):
    """One encoder, whose bottleneck is split among reflectance, normals and light."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = Conv(3, 64, 5)
        self.encoder = Encoder([64, 128, 256, 512])
        self.decoders = nn.ModuleList(Decoder([64, 128, 256, 248]) for _ in range(2))
        self.heads = nn.ModuleList(
            nn.Sequential(Conv(64, 32), Conv(32, 3), nn.Conv2d(3, 3, 3, padding=1)) for _ in range(2)
        )
        self.light = LightHead(16)

    def forward(self, level: Level, photo: Level) -> tuple[Estimate, None]:
        *features, bottleneck = self.encoder(self.stem(level.image))
        *codes, light_code = bottleneck.split([248, 248, 16], 1)
        reflectance, normals = (
            head(decoder(code, features)).float()
            for code, decoder, head in zip(codes, self.decoders, self.heads, strict=True)
        )
        return _render(level, reflectance.sigmoid(), unit(normals), self.light(light_code), None), None


class Refiner(nn.Module):
    """Three separate networks predict residuals of reflectance, normals and local light."""

    def __init__(self) -> None:
        super().__init__()
        self.reflectance, self.normals, self.light = (
            _ResidualNet(6, 3),
            _ResidualNet(6, 3),
            _ResidualNet(12, 27),
        )

    def forward(self, level: Level, coarser: Estimate, context: None) -> tuple[Estimate, None]:
        maps = coarser.reflectance, coarser.normals, coarser.sh_shading
        reflectance, normals, shading = (resize(values, level.size) for values in maps)
        local_sh = self.light(level.image, normals, reflectance, shading)
        if coarser.local_sh is not None:
            local_sh = local_sh + resize(coarser.local_sh, level.size)
        reflectance = reflectance + self.reflectance(level.image, reflectance)
        normals = unit(normals + self.normals(level.image, normals))
        return _render(level, reflectance, normals, coarser.global_sh, local_sh), None


class _ResidualNet(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(Conv(inputs, 16, 5), Conv(16, 32, 1))
        self.blocks = DilatedBlocks(32, 64)
        self.pointwise = nn.Sequential(Conv(32, 32, 1), Conv(32, 32, 1))
        self.head = nn.Sequential(Conv(32, 3), output_layer(3, outputs, 3))

    def forward(self, *maps: Tensor) -> Tensor:
        x = self.stem(torch.cat(maps, 1))
        return self.head(self.blocks(x) + self.pointwise(x)).float()


def _render(
    level: Level, reflectance: Tensor, normals: Tensor, global_sh: Tensor, local_sh: Tensor | None
) -> Estimate:
    with torch.autocast(normals.device.type, enabled=False):
        sh_shading = sh_shade(normals, global_sh, local_sh)
    log_shading = (level.image.clamp(min=1e-4) / reflectance.clamp(min=1e-3)).log()
    return Estimate(reflectance, normals, global_sh, local_sh, sh_shading, log_shading)
