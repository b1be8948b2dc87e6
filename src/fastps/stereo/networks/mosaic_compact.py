"""The mosaic network that ships.

LI-Net interpolates each map by Gaussian-process regression, which is exact for any rig, and then corrects it
with a residual MLP. NE-Net's dense blocks work on one feature vector a map, so they see neighbouring pixels.
From the scatter to either network's first layer all is linear, so `predict` folds it into one matrix a rig.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fastps.ops import observation_maps
from fastps.stereo.networks.context import CODE, Context, ContextNet
from fastps.stereo.networks.layer import Layer, Mlp
from fastps.stereo.networks.mosaic import MosaicNet, MosaicOutput, by_pixel
from fastps.stereo.networks.observations import TRAITS, as_vectors, observe
from fastps.stereo.networks.pixels import Pixels
from fastps.stereo.networks.rows import Logarithm, as_rows
from fastps.vectors import unit

MAP_SIZE = 16
CELLS = MAP_SIZE**2
CHANNELS = 3
LI_WIDTH, NE_WIDTH = 160, 96
_NOISE = 0.02  # variance of an observation about the smooth map
_COMPRESSED, _STRETCHED = Logarithm(2, 1, -1.4), Logarithm(0.6, 0.03)  # the grey values' two channels


@dataclass(frozen=True)
class FoldedRig:
    lights: Tensor  # (1, K, 3)
    embed: Layer  # from each channel's K values, and the traits, to LI-Net's code
    stem: Layer  # from that code and the first channel's values to NE-Net's input
    variance: Tensor  # (1, 1, CELLS)


def _maps(values: Tensor, lights: Tensor) -> tuple[Tensor, Tensor]:
    return by_pixel(
        *observation_maps(
            values, lights, MAP_SIZE, mode="bilinear", layout="pixels", normalize=False, return_coverage=True
        )
    )


def _interpolation(lights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each light's own map, the matrix from sparse to dense maps, and the variance that it leaves."""
    batch, count, _ = lights.shape
    identity = torch.eye(count, dtype=lights.dtype, device=lights.device)
    with torch.autocast(lights.device.type, enabled=False):
        own_maps, coverage = _maps(identity.expand(batch, -1, -1)[:, :, None, None], lights)
        ticks = torch.linspace(-1, 1, MAP_SIZE, dtype=lights.dtype, device=lights.device)
        cells = torch.cartesian_prod(ticks, ticks)
        squared = (cells[:, None] - cells).square().sum(2)
        prior = (-squared).exp() + 0.3 * (-squared / 0.06).exp()  # broad shading, and highlights
        weights = own_maps * coverage
        seen = weights @ prior
        factor = torch.linalg.cholesky_ex(seen @ weights.mT + _NOISE * identity).L
        explained = torch.linalg.solve_triangular(factor, seen, upper=False)
        posterior = prior - explained.mT @ explained
    return own_maps, coverage.mT * posterior / _NOISE, posterior.diagonal(dim1=1, dim2=2)[:, None]


class CompactMosaicNet(MosaicNet):
    tile, overlap = 1032, 8
    map_weight = 0.1

    def __init__(self) -> None:
        super().__init__()
        self.context_net = ContextNet()
        self.embed = nn.Linear(CHANNELS * CELLS, LI_WIDTH, bias=False)
        self.embed_traits = nn.Linear(TRAITS, LI_WIDTH, bias=False)
        self.embed_capture = Mlp(CELLS + CODE, LI_WIDTH, LI_WIDTH)
        self.li_blocks = nn.ModuleList(Mlp(LI_WIDTH, LI_WIDTH, LI_WIDTH) for _ in range(3))
        self.decode = nn.Linear(LI_WIDTH, CELLS, bias=False)

        self.stem_sparse = nn.Linear(CELLS, NE_WIDTH, bias=False)
        self.stem_dense = nn.Linear(CELLS, NE_WIDTH, bias=False)
        self.stem_code = nn.Linear(LI_WIDTH, NE_WIDTH)
        self.ne_net = _NormalEstimator()

    def forward(self, images: Tensor, mask: Tensor, lights: Tensor, context: Context) -> MosaicOutput:
        pixels = Pixels(mask, whole=True)
        seen = observe(images.flatten(3), context.brightness, lights)
        _, interpolate, variance = _interpolation(lights)
        channels = torch.stack([_COMPRESSED(seen.grey), _STRETCHED(seen.grey), seen.tint], 2)
        sparse, coverage = _maps(channels.unflatten(3, mask.shape[1:]), lights)
        smooth = (sparse.view(len(sparse), -1, CELLS) @ interpolate).view(sparse.shape)

        embedded = self.embed(smooth) + self.embed_traits(seen.traits(seen.normals))
        code = self._correct(embedded + self._capture_code(variance, context))
        dense = smooth[..., :CELLS] + self.decode(code)
        stem = self.stem_sparse(sparse[..., :CELLS]) + self.stem_dense(dense) + self.stem_code(code)
        normals = self.ne_net(stem.relu(), seen.normals, pixels)
        return MosaicOutput(normals, dense, coverage, seen.scale * context.level[..., None])

    def true_maps(self, values: Tensor, lights: Tensor) -> tuple[Tensor, Tensor]:
        return _maps(_COMPRESSED(values.clamp(max=100))[:, :, None], lights)

    def prepare_rig(self, lights: Tensor) -> FoldedRig:
        """For one rig: `lights` is (1, K, 3)."""
        own_maps, interpolate, variance = _interpolation(lights)
        own_maps, smooth = own_maps[0], (own_maps @ interpolate)[0]
        to_code = [weight @ smooth.T for weight in self.embed.weight.split(CELLS, 1)]
        from_code = self.stem_code.weight + self.stem_dense.weight @ self.decode.weight
        from_values = (self.stem_sparse(own_maps) + self.stem_dense(smooth)).T
        padding = (0, lights.shape[1] % 2)
        embed = Layer.of(
            torch.cat([*(F.pad(part, padding) for part in to_code), self.embed_traits.weight], 1)
        )
        stem = Layer.of(
            torch.cat([from_code, F.pad(from_values, padding)], 1), self.stem_code.bias, relu=True
        )
        return FoldedRig(lights, embed, stem, variance)

    def predict(self, images: Tensor, mask: Tensor, rig: FoldedRig, context: Context) -> Tensor:
        pixels, lights = Pixels(mask), rig.lights.expand(len(images), -1, -1)
        seen = observe(pixels.of_planes(images.flatten(3)), context.brightness, lights)
        capture = self._capture_code(rig.variance.expand(len(images), -1, -1), context)
        channels = (seen.grey, _COMPRESSED), (seen.grey, _STRETCHED), (seen.tint, None)
        rows = [as_rows(planes, capture.dtype, curve) for planes, curve in channels]
        code = self._correct(rig.embed(*rows, seen.traits(seen.normals), add=capture))
        return self.ne_net(rig.stem(code, rows[0]), seen.normals, pixels)

    def _capture_code(self, variance: Tensor, context: Context) -> Tensor:
        return self.embed_capture(variance.clamp(min=0).sqrt() - 0.5, context.code)

    def _correct(self, code: Tensor) -> Tensor:
        for block in self.li_blocks:
            code = block(code, add=code)
        return code


class _DenseBlock(nn.Module):
    """Two 3x3 layers that each see all that came before. Whatever reads their outputs joins them."""

    def __init__(self, channels: int, growth: int) -> None:
        super().__init__()
        self.first = Layer(channels, growth, 3, relu=True)
        self.second = Layer(channels + growth, growth, 3, relu=True)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        grown = self.first(image)
        return image, grown, self.second(image, grown)


class _NormalEstimator(nn.Module):
    """A dense block at full resolution and one at half, which together correct the first normals."""

    def __init__(self) -> None:
        super().__init__()
        self.near = _DenseBlock(NE_WIDTH, 16)
        self.transition = Layer(NE_WIDTH + 32, 64, 2, relu=True)
        self.far = _DenseBlock(64, 32)
        self.narrow = Layer(128, NE_WIDTH, gain=0.5)
        self.merge = Layer(NE_WIDTH + 32, NE_WIDTH, relu=True)
        self.correction = Layer(NE_WIDTH, 3, gain=0.05)

    def forward(self, stem: Tensor, normals: Tensor, pixels: Pixels) -> Tensor:
        near = self.near(pixels.to_image(stem))
        merged = self.merge(*near, add=self.narrow(*self.far(self.transition(*near))))
        correction = as_vectors(pixels.of_image(self.correction(merged)))
        return pixels.to_planes(unit(normals.add(correction, alpha=0.3)))
