"""Small operations on batches of (B, C, H, W) maps, shared by the stages of the renderer."""

import torch
from torch import Tensor
from torch.nn import functional as F


def dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(1, keepdim=True)


def apply_matrix(matrices: Tensor, vectors: Tensor) -> Tensor:
    """(B, M, 3) or per-pixel (B, M, 3, H, W) matrices times (B, 3, H, W) vectors."""
    if matrices.ndim == 3:
        matrices = matrices[..., None, None]
    product = matrices[:, :, 0] * vectors[:, :1]
    return product.addcmul_(matrices[:, :, 1], vectors[:, 1:2]).addcmul_(matrices[:, :, 2], vectors[:, 2:])


def look_up(table: Tensor, index: Tensor) -> Tensor:
    """Rows of a (N, C) table at (B, H, W) indices, as (B, C, H, W)."""
    return table.T.contiguous().index_select(1, index.flatten()).unflatten(1, index.shape).transpose(0, 1)


def smooth(maps: Tensor) -> Tensor:
    return F.avg_pool2d(maps, 3, 1, 1, count_include_pad=False)


def blur(maps: Tensor, radius: int) -> Tensor:
    """A wide blur at the cost of a narrow one."""
    small = smooth(F.avg_pool2d(maps, radius, ceil_mode=True)) if radius > 1 else smooth(maps)
    return F.interpolate(small, maps.shape[-2:], mode="bilinear")


def mean_inside(maps: Tensor, mask: Tensor) -> Tensor:
    """(B, C, 1, 1)."""
    return (maps * mask).sum((2, 3), keepdim=True) / mask.sum((2, 3), keepdim=True).clamp(min=1)


def pixel_centres(size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Column and row coordinates from -1 to 1, each (size, size)."""
    line = (torch.arange(size, device=device) + 0.5) * (2 / size) - 1
    return line.expand(size, size), line[:, None].expand(size, size)
