"""From the working size back to the photo's own, with the photo's edges.

Around each small pixel, shading and normals are fitted as linear functions of the photo's log brightness,
as in a guided filter. The fits are interpolated, and evaluated on the full photo. So a shadow's edge
sharpens the shading, and a painted edge leaves it smooth.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from fastps.intrinsic.network import Level

_STRIP_PIXELS = 1 << 20  # smaller strips make threads meet so often that a busy machine stalls them
_STRIP_ROWS = 512  # bounds the matrix
_FLAT = 0.004  # variance of log brightness below which detail counts as reflectance


def upsampled_strips(
    small: Level, log_shading: Tensor, normals: Tensor, image: Tensor
) -> Iterator[tuple[slice, Tensor]]:
    """Rows of the (3, H, W) `image`, and their (6, rows, W) log shading and unnormalised normals."""
    floor = 0.01 * small.image.mean().item() + 1e-30
    fits = _local_fits(_guide(small.image[0], floor)[None], torch.cat([log_shading, normals], 1), small.mask)[
        0
    ]
    for rows, near, weights in strips_of(fits, *image.shape[1:]):
        wide = F.interpolate(near, image.shape[2], mode="linear")
        offsets, grey_slope, normal_slopes = (weights @ wide).split([6, 1, 3])
        guide = _guide(image[:, rows], floor)
        offsets[:3].addcmul_(grey_slope, guide)
        offsets[3:].addcmul_(normal_slopes, guide)
        yield rows, offsets


def strips_of(maps: Tensor, height: int, width: int) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """For each strip of a large image: its rows, the rows of (C, h, w) `maps` near them, and the matrix
    that interpolates those linearly."""
    source = (torch.arange(height, dtype=torch.float64) + 0.5) * (maps.shape[1] / height) - 0.5
    source = source.clamp(0, maps.shape[1] - 1)
    step = min(max(_STRIP_PIXELS // width, 1), _STRIP_ROWS)
    for top in range(0, height, step):
        rows = slice(top, min(top + step, height))
        first, last = int(source[top]), int(source[rows.stop - 1].ceil())
        weights = (1 - (source[rows, None] - torch.arange(first, last + 1)).abs()).clamp(min=0)
        yield rows, maps[:, first : last + 1], weights.to(maps)


def _guide(image: Tensor, floor: float) -> Tensor:
    return (image[0] + image[1]).add_(image[2]).add_(floor).log_().sub_(torch.tensor(floor).log())[None]


def _local_fits(guide: Tensor, maps: Tensor, mask: Tensor) -> Tensor:
    """(1, 10, h, w): offsets of the six maps, one slope for the shading and three for the normals."""
    cover = _box(mask).clamp(min=1e-6)

    def mean(values: Tensor) -> Tensor:
        return _box(values * mask) / cover

    # One slope for all colours of the shading, because separate ones would fringe its edges.
    targets = torch.cat([maps[:, :3].mean(1, keepdim=True), maps[:, 3:]], 1)
    mean_guide = mean(guide)
    variance = mean(mean(guide * guide) - mean_guide.square()).clamp(min=0)
    slopes = (mean(mean(guide * targets) - mean_guide * mean(targets)) / (variance + _FLAT)).clamp(-1, 1.2)
    offsets = maps - slopes[:, [0, 0, 0, 1, 2, 3]] * guide
    return torch.cat([offsets.where(mask > 0, mean(offsets)), slopes], 1)


def _box(maps: Tensor) -> Tensor:
    """Sums over 3x3 pixels, several times as fast on the CPU as pooling."""
    maps = F.pad(maps, (1, 1, 1, 1))
    maps = (maps[..., :-2] + maps[..., 1:-1]).add_(maps[..., 2:])
    return (maps[..., :-2, :] + maps[..., 1:-1, :]).add_(maps[..., 2:, :])
