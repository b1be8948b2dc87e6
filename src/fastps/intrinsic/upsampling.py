"""From the working size back to the photo's own, with the photo's edges.

Around each small pixel, shading and normals are fitted as linear functions of the photo's log brightness,
as in a guided filter. The fits are interpolated, and evaluated on the full photo. So a shadow's edge
sharpens the shading, and a painted edge leaves it smooth.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from fastps.intrinsic.network import Level
from fastps.ops.native import kernels

_STRIP_PIXELS = 1 << 20  # smaller strips make threads meet so often that a busy machine stalls them
_STRIP_ROWS = 512  # bounds the matrix
_FLAT = 0.004  # variance of log brightness below which detail counts as reflectance


class Upsampler:
    """The fits of a `small` photo's (1, 3, h, w) maps, for a photo that is `height` pixels high."""

    def __init__(self, small: Level, log_shading: Tensor, normals: Tensor, height: int) -> None:
        self._height = height
        self._floor = 0.01 * small.image.mean().item() + 1e-30
        guide = _guide(small.image[0], self._floor)[None]
        self._fits = _local_fits(guide, torch.cat([log_shading, normals], 1), small.mask)[0]

    def __call__(self, rows: slice, strip: Tensor) -> Tensor:
        """(6, r, W) log shading and unnormalised normals for the photo's (3, r, W) `strip` at `rows`."""
        wide, weights = self._widened(rows, strip.shape[2])
        offsets, grey_slope, normal_slopes = (weights @ wide).split([6, 1, 3])
        guide = _guide(strip, self._floor)
        offsets[:3].addcmul_(grey_slope, guide)
        offsets[3:].addcmul_(normal_slopes, guide)
        return offsets

    def draw(self, rows: slice, strip: Tensor, inside: Tensor | None, maps: list[Tensor]) -> None:
        """All that `Analysis.draw` makes of a (1, C, r, W) strip, in one pass on a CPU."""
        kernels.draw_parts(*maps, strip, inside, *self._widened(rows, strip.shape[3]), self._floor)

    def _widened(self, rows: slice, width: int) -> tuple[Tensor, Tensor]:
        near, weights = rows_near(self._fits, self._height, rows)
        return F.interpolate(near, width, mode="linear").contiguous(), weights


def strips(height: int, width: int) -> list[slice]:
    """The rows of each strip of an image."""
    step = min(max(_STRIP_PIXELS // width, 1), _STRIP_ROWS)
    return [slice(top, min(top + step, height)) for top in range(0, height, step)]


def rows_near(maps: Tensor, height: int, rows: slice) -> tuple[Tensor, Tensor]:
    """The rows of (C, h, w) `maps` near `rows` of a larger image, and the matrix that interpolates them."""
    source = (torch.arange(rows.start, rows.stop, dtype=torch.float64) + 0.5) * (maps.shape[1] / height) - 0.5
    source = source.clamp(0, maps.shape[1] - 1)
    first, last = int(source[0]), int(source[-1].ceil())
    weights = (1 - (source[:, None] - torch.arange(first, last + 1)).abs()).clamp(min=0)
    return maps[:, first : last + 1], weights.to(maps)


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
