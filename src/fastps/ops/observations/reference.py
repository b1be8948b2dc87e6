"""Observation maps in plain PyTorch: the specification that the kernels are tested against."""

import torch
from torch import Tensor

from fastps.ops.checks import sum_dtype

# A lighter weight is the rounding error of a light that sits on a cell. Dropping it keeps that light out of
# the neighbouring cells, and bounds the gradient of a cell's mean, which grows as 1 / coverage.
MIN_WEIGHT = 1e-6


def footprints(lights: Tensor, size: int, bilinear: bool) -> tuple[Tensor, Tensor]:
    """Lights (..., K, 3) -> the cells they fall in and their weights there, each (..., K or 4K)."""
    xy = lights[..., :2]
    known = ~xy.isnan().any(-1, keepdim=True)
    clamped = torch.where(xy.abs() < 1, xy, torch.where(xy > 0, 1, -1))  # no gradient at or past the edge
    position = (clamped + 1) / 2 * (size - 1)
    low = position.detach().floor()
    column, row = low.long().unbind(-1)
    if not bilinear:
        return row * size + column, known[..., 0].to(lights.dtype)
    x, y = (position - low).unbind(-1)
    cells = torch.cat([(row + i) * size + column + j for i in (0, 1) for j in (0, 1)], -1)
    weights = torch.cat([known[..., 0] * v * u for v in (1 - y, y) for u in (1 - x, x)], -1)
    # A corner past the map's edge has no weight, so any cell will do for it.
    return cells.clamp(max=size * size - 1), torch.where(weights >= MIN_WEIGHT, weights, 0)


def sum_by_cell(terms: Tensor, cells: Tensor, size: int) -> Tensor:
    return terms.new_zeros(*terms.shape[:-1], size * size).scatter_add(-1, cells.expand_as(terms), terms)


def arrange(maps: Tensor, size: int, mosaic: bool) -> Tensor:
    """Maps (B, H, W, C, size * size) -> (B, C, H * size, W * size) or (B * H * W, C, size, size)."""
    batch, height, width, channels, _ = maps.shape
    maps = maps.reshape(batch, height, width, channels, size, size)
    if mosaic:
        return maps.permute(0, 3, 1, 4, 2, 5).reshape(batch, channels, height * size, width * size)
    return maps.reshape(batch * height * width, channels, size, size)


def observation_maps(
    images: Tensor,
    lights: Tensor,
    size: int,
    bilinear: bool,
    mosaic: bool,
    normalize: bool,
    average: bool = True,
) -> Tensor:
    """Images (B, K, C, H, W) and lights (B, K, 3) or (B, K, 3, H, W) -> maps.

    Without `average` a cell holds its lights' weighted sum, so that images of ones give the coverage.
    """
    dtype = sum_dtype(images.dtype)
    values = images.to(dtype).permute(0, 3, 4, 2, 1)  # (B, H, W, C, K)
    if normalize and values.numel() > 0:
        peak = values.amax((-2, -1), keepdim=True)
        values = values / torch.where(peak <= 0, 1, peak)

    rigs = lights.permute(0, 3, 4, 1, 2) if lights.ndim == 5 else lights[:, None, None]
    cells, shares = footprints(rigs.to(dtype).unsqueeze(3), size, bilinear)  # (B, H or 1, W or 1, 1, K or 4K)
    lands = shares > 0
    if average:
        coverage = sum_by_cell(shares, cells, size).gather(-1, cells)
        # A lone light's share is a constant. Dividing would leave rounding error / weight as its gradient.
        shared = lands & (coverage != shares)
        shares = torch.where(shared, shares / torch.where(shared, coverage, 1), lands)
    if bilinear:
        values = values.repeat(1, 1, 1, 1, 4)
    maps = sum_by_cell(torch.where(lands, values, 0) * shares, cells, size)
    return arrange(maps, size, mosaic).to(images.dtype)
