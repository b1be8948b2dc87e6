"""The mosaic network that ships.

LI-Net interpolates each map by Gaussian-process regression, which is exact for any rig, and then corrects it
with a residual MLP. NE-Net's dense blocks work on one feature vector a map, so they see neighbouring pixels.
From the scatter to either network's first layer all is linear, so `predict` folds it into one matrix a rig.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fastps.ops.observations import observation_maps
from fastps.stereo.networks.context import CODE, Context, ContextNet
from fastps.stereo.networks.layers import DenseBlock, as_image, as_pixels, double_size, mlp, quiet
from fastps.stereo.networks.mosaic import MosaicNet, MosaicOutput, by_pixel
from fastps.stereo.networks.observations import TRAITS, Observations, first_normals, observe, unit

MAP_SIZE = 16
CELLS = MAP_SIZE**2
CHANNELS = 3
LI_WIDTH, NE_WIDTH = 160, 96
_NOISE = 0.02  # variance of an observation about the smooth map


@dataclass(frozen=True)
class FoldedRig:
    lights: Tensor  # (B, K, 3)
    to_code: Tensor  # (B, CHANNELS * K + TRAITS, LI_WIDTH)
    to_stem: Tensor  # (B, K, NE_WIDTH)
    variance: Tensor  # (B, 1, CELLS)


def _maps(values: Tensor, lights: Tensor) -> tuple[Tensor, Tensor]:
    options = {"mode": "bilinear", "layout": "pixels", "normalize": False, "return_coverage": True}
    return by_pixel(*observation_maps(values, lights, MAP_SIZE, **options))


def _compress(grey: Tensor) -> Tensor:
    return 2 * grey.log1p() - 1.4


def _channels(seen: Observations) -> list[Tensor]:
    return [_compress(seen.grey), 0.6 * (seen.grey + 0.03).log(), seen.tint]


def _interpolation(lights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each light's own map, the matrix from sparse to dense maps, and the variance that it leaves."""
    batch, count, _ = lights.shape
    identity = torch.eye(count, device=lights.device)
    with torch.autocast(lights.device.type, enabled=False):
        own_maps, coverage = _maps(identity.expand(batch, -1, -1)[:, :, None, None], lights)
        ticks = torch.linspace(-1, 1, MAP_SIZE, device=lights.device)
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
    tile, overlap = 224, 8
    map_weight = 0.1

    def __init__(self) -> None:
        super().__init__()
        self.context_net = ContextNet()
        self.embed = nn.Linear(CHANNELS * CELLS, LI_WIDTH, bias=False)
        self.embed_traits = nn.Linear(TRAITS, LI_WIDTH, bias=False)
        self.embed_capture = mlp(CELLS + CODE, LI_WIDTH, LI_WIDTH)
        self.li_blocks = nn.ModuleList(mlp(LI_WIDTH, LI_WIDTH, LI_WIDTH) for _ in range(2))
        self.decode = nn.Linear(LI_WIDTH, CELLS, bias=False)

        self.stem_sparse = nn.Linear(CELLS, NE_WIDTH, bias=False)
        self.stem_dense = nn.Linear(CELLS, NE_WIDTH, bias=False)
        self.stem_code = nn.Linear(LI_WIDTH, NE_WIDTH)
        self.near = DenseBlock(NE_WIDTH, 16)
        self.transition = nn.Conv2d(NE_WIDTH + 32, 64, 2, 2)
        self.far = DenseBlock(64, 32)
        self.merge_near = nn.Conv2d(NE_WIDTH + 32, NE_WIDTH, 1)
        self.merge_far = nn.Conv2d(128, NE_WIDTH, 1, bias=False)
        self.correction = quiet(nn.Linear(NE_WIDTH, 3))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor, mask: Tensor, lights: Tensor, context: Context) -> MosaicOutput:
        seen = observe(images.flatten(3), context.brightness)
        normals = first_normals(seen.grey, lights)
        _, interpolate, variance = _interpolation(lights)
        sparse, coverage = _maps(torch.stack(_channels(seen), 2).unflatten(3, mask.shape[1:]), lights)
        smooth = (sparse.view(len(sparse), -1, CELLS) @ interpolate).view(sparse.shape)

        code = self._li_net(
            self.embed(smooth) + self.embed_traits(seen.traits(normals).mT), variance, context
        )
        dense = smooth[..., :CELLS] + self.decode(code)
        stem = self.stem_sparse(sparse[..., :CELLS]) + self.stem_dense(dense) + self.stem_code(code)
        return MosaicOutput(
            self._ne_net(stem, normals, mask), dense, coverage, seen.scale * context.level[..., None]
        )

    def true_maps(self, values: Tensor, lights: Tensor) -> tuple[Tensor, Tensor]:
        return _maps(_compress(values.clamp(max=100))[:, :, None], lights)

    def prepare_rig(self, lights: Tensor) -> FoldedRig:
        own_maps, interpolate, variance = _interpolation(lights)
        smooth = own_maps @ interpolate
        to_code = [smooth @ weight.T for weight in self.embed.weight.split(CELLS, 1)]
        to_code.append(self.embed_traits.weight.T.expand(len(lights), -1, -1))
        to_stem = self.stem_sparse(own_maps) + self.stem_dense(smooth)
        return FoldedRig(lights, torch.cat(to_code, 1), to_stem, variance)

    def predict(self, images: Tensor, mask: Tensor, rig: FoldedRig, context: Context) -> Tensor:
        seen = observe(images.flatten(3), context.brightness)
        normals = first_normals(seen.grey, rig.lights)
        values = torch.cat([*_channels(seen), seen.traits(normals)], 1).mT
        code = self._li_net(values @ rig.to_code, rig.variance, context)
        through_dense = self.stem_dense.weight @ self.decode.weight
        stem = F.linear(code, self.stem_code.weight + through_dense, self.stem_code.bias)
        stem += values[..., : rig.lights.shape[1]] @ rig.to_stem
        return self._ne_net(stem, normals, mask)

    def _li_net(self, embedded: Tensor, variance: Tensor, context: Context) -> Tensor:
        code = embedded.add_(
            self.embed_capture(torch.cat([variance.clamp(min=0).sqrt() - 0.5, context.code], 2))
        )
        for block in self.li_blocks:
            code = block(code).add_(code)
        return code

    def _ne_net(self, stem: Tensor, normals: Tensor, mask: Tensor) -> Tensor:
        near = self.near(as_image(stem.mul_(mask.flatten(1)[..., None].to(stem.dtype)).relu_(), mask))
        far = self.far(self.transition(near).relu_())
        merged = self.merge_near(near).add_(double_size(self.merge_far(far))).relu_()
        step = self.correction(as_pixels(merged)).mT.float().contiguous()
        return unit(normals.add(step, alpha=0.3)).unflatten(2, mask.shape[1:])
