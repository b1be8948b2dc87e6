"""The tile ops in pure PyTorch.

Without a window, `extract_tiles` copies and `stitch_tiles` sums. With one, `stitch_tiles` is the weighted
mean and `extract_tiles` shares each pixel out by the same weights. Each is the other's adjoint.
"""

import torch
from torch import Tensor

from fastps.ops.checks import sum_dtype
from fastps.ops.tiles.grid import count_tiles, tile_positions


def extract_tiles(
    image: Tensor,  # (B, C, H, W)
    window: Tensor | None,  # (th, tw)
    tile_height: int,
    tile_width: int,
    stride_y: int,
    stride_x: int,
) -> Tensor:  # (B, N, C, th, tw)
    height, width = image.shape[2:]
    rows = tile_positions(height, tile_height, stride_y, image.device)
    columns = tile_positions(width, tile_width, stride_x, image.device)
    values = image.to(sum_dtype(image.dtype))
    if window is not None:
        values = values / _total_weight(window, height, width, stride_y, stride_x)
    tiles = values.index_select(2, rows.flatten()).index_select(3, columns.flatten())
    tiles = tiles.unflatten(3, columns.shape).unflatten(2, rows.shape).permute(0, 2, 4, 1, 3, 5).flatten(1, 2)
    return (tiles if window is None else tiles * window).to(image.dtype)


def stitch_tiles(
    tiles: Tensor,  # (B, N, C, th, tw)
    window: Tensor | None,  # (th, tw)
    height: int,
    width: int,
    stride_y: int,
    stride_x: int,
) -> Tensor:  # (B, C, H, W)
    if window is None:
        return _sum(tiles.to(sum_dtype(tiles.dtype)), height, width, stride_y, stride_x).to(tiles.dtype)
    sums = _sum(tiles * window, height, width, stride_y, stride_x)
    return (sums / _total_weight(window, height, width, stride_y, stride_x)).to(tiles.dtype)


def take_tiles(tiles: Tensor, image: Tensor, numbers: Tensor, stride_y: int, stride_x: int) -> None:
    """Fill `tiles` (M, ..., th, tw) with those that `numbers` lists, in row-major order through the batch."""
    pixels = _pixels(numbers, image, tiles, stride_y, stride_x)
    tiles.copy_(image.movedim((-2, -1), (1, 2))[pixels].movedim((1, 2), (-2, -1)))


def add_tiles(
    sums: Tensor,  # (B, C, H, W)
    totals: Tensor,  # (B, 1, H, W)
    tiles: Tensor,  # (M, C, th, tw)
    window: Tensor,  # (th, tw)
    slots: Tensor,  # (B * N,): each tile's rank among those in use, or -1
    first: int,
    last: int,
    stride_y: int,
    stride_x: int,
) -> None:
    """Add the tiles in use with numbers from `first` to `last` to `sums`, and their weights to `totals`."""
    numbers = first + torch.nonzero(slots[first : last + 1] >= 0)[:, 0]
    pixels = _pixels(numbers, sums, tiles, stride_y, stride_x)
    sums.movedim(1, -1).index_put_(pixels, (tiles * window).movedim(1, -1), accumulate=True)
    totals[:, 0].index_put_(pixels, window, accumulate=True)


def _sum(tiles: Tensor, height: int, width: int, stride_y: int, stride_x: int) -> Tensor:
    batch, _, channels, tile_height, tile_width = tiles.shape
    rows = tile_positions(height, tile_height, stride_y, tiles.device)
    columns = tile_positions(width, tile_width, stride_x, tiles.device)
    sheet = tiles.unflatten(1, (rows.shape[0], columns.shape[0])).permute(0, 3, 1, 4, 2, 5)
    sheet = sheet.flatten(4, 5).flatten(2, 3)  # the tiles side by side
    strips = sheet.new_zeros(batch, channels, height, columns.numel()).index_add(2, rows.flatten(), sheet)
    return sheet.new_zeros(batch, channels, height, width).index_add(3, columns.flatten(), strips)


def _total_weight(window: Tensor, height: int, width: int, stride_y: int, stride_x: int) -> Tensor:
    count = count_tiles(height, window.shape[0], stride_y) * count_tiles(width, window.shape[1], stride_x)
    total = _sum(window.expand(1, count, 1, *window.shape), height, width, stride_y, stride_x)
    return torch.where(total == 0, torch.inf, total)  # a pixel with no weight is zero


def _pixels(
    numbers: Tensor, image: Tensor, tiles: Tensor, stride_y: int, stride_x: int
) -> tuple[Tensor, ...]:
    rows = tile_positions(image.shape[-2], tiles.shape[-2], stride_y, image.device)
    columns = tile_positions(image.shape[-1], tiles.shape[-1], stride_x, image.device)
    row, column = numbers // len(columns), numbers % len(columns)
    return (row // len(rows))[:, None, None], rows[row % len(rows), :, None], columns[column, None, :]
