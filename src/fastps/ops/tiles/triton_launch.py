"""Launches the Triton kernels of the tile ops. Each function takes what its C++ namesake takes."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from fastps.ops.tiles import triton_kernels
from fastps.ops.tiles.grid import count_tiles

# The fastest block on an H100
UNITS = 512  # per program
BLOCK_ROWS = 16
OPTIONS = {"num_warps": 8, "enable_fp_fusion": True}


def extract_tiles(
    tiles: Tensor,
    image: Tensor,
    window: Tensor | None,
    _height: int,
    _width: int,
    stride_y: int,
    stride_x: int,
) -> None:
    if window is None:
        return take_tiles(tiles, image, None, stride_y, stride_x)
    batch, channels, height, width = image.shape
    v, strides, index = _layout(image, tiles, stride_x)
    across, bands, _, constants = _blocks(height, width, *window.shape, stride_y, stride_x, v)
    triton_kernels.share_out[(batch * bands * channels * across,)](
        tiles, image, window, channels, height, width // v, *strides, *constants, index, **OPTIONS
    )


def take_tiles(tiles: Tensor, image: Tensor, numbers: Tensor | None, stride_y: int, stride_x: int) -> None:
    v, strides, index = _layout(image, tiles, stride_x)
    *_, channels, height, width = image.shape
    groups = image.shape[1] if image.ndim == 5 else 1
    count = tiles.numel() // v
    triton_kernels.copy_tiles[(-(-count // UNITS),)](
        *(tiles, image, numbers, count, height, width // v, *strides[:2], *strides[-3:], groups, channels),
        *(tiles.shape[-2], tiles.shape[-1] // v, stride_y, stride_x // v, v, UNITS, index),
        **OPTIONS,
    )


def stitch_tiles(
    image: Tensor, tiles: Tensor, window: Tensor | None, height: int, width: int, stride_y: int, stride_x: int
) -> None:
    batch, _, channels, tile_height, tile_width = tiles.shape
    v, strides, index = _layout(tiles, image, stride_x)
    across, bands, _, constants = _blocks(height, width, tile_height, tile_width, stride_y, stride_x, v)
    triton_kernels.sum_tiles[(batch * bands * channels * across,)](
        *(
            image,
            None,
            tiles,
            window,
            None,
            0,
            0,
            0,
            channels,
            height,
            width // v,
            *strides,
            *constants,
            index,
        ),
        **OPTIONS,
    )


def add_tiles(
    sums: Tensor,
    totals: Tensor,
    tiles: Tensor,
    window: Tensor,
    slots: Tensor,
    first: int,
    last: int,
    stride_y: int,
    stride_x: int,
) -> None:
    _, channels, height, width = sums.shape
    tile_height, tile_width = window.shape
    v, strides, index = _layout(tiles, sums, stride_x)
    across, bands, block_rows, constants = _blocks(
        height, width, tile_height, tile_width, stride_y, stride_x, v
    )

    def band_of(number: int, row_in_tile: int) -> int:
        image, row = divmod(
            number // count_tiles(width, tile_width, stride_x), count_tiles(height, tile_height, stride_y)
        )
        return image * bands + (min(row * stride_y, height - tile_height) + row_in_tile) // block_rows

    top, bottom = band_of(first, 0), band_of(last, tile_height - 1) + 1
    triton_kernels.sum_tiles[((bottom - top) * channels * across,)](
        *(sums, totals, tiles, window, slots, first, last, top, channels, height, width // v, 0, *strides),
        *(*constants, index),
        **OPTIONS,
    )


def _layout(source: Tensor, target: Tensor, stride_x: int) -> tuple[int, Sequence[int], Any]:
    """The pixels in a unit, the strides of `source` in units, and the integer type for offsets."""
    *outer, inner = strides = source.stride()
    lengths = (source.shape[-1], target.shape[-1], stride_x)
    v = math.gcd(min(16 // source.itemsize, 8), *lengths, *outer) if inner == 1 else 1
    reach = sum(size * stride for size, stride in zip(source.shape, strides, strict=True))
    # Masked lanes reach past the end, so leave them room.
    index = tl.int32 if max(reach, target.numel()) < 1 << 30 else tl.int64
    return v, (*(stride // v for stride in outer), inner), index


@lru_cache(maxsize=256)
def _blocks(
    height: int, width: int, tile_height: int, tile_width: int, stride_y: int, stride_x: int, v: int
) -> tuple[int, int, int, tuple[int, ...]]:
    """Blocks across and down an image, their height, and the kernels' constants from TH to BLOCK_X."""

    def turns(size: int, tile: int, stride: int) -> int:
        """The most tiles over one pixel."""
        return min(triton.cdiv(tile, stride) + ((size - tile) % stride != 0), count_tiles(size, tile, stride))

    block_x = min(UNITS // BLOCK_ROWS, triton.next_power_of_2(width // v))
    block_y = UNITS // block_x
    tiling = (tile_height, tile_width // v, stride_y, stride_x // v)
    most = (turns(height, tile_height, stride_y), turns(width, tile_width, stride_x))
    constants = (*tiling, *most, v, block_y, block_x)
    return triton.cdiv(width // v, block_x), triton.cdiv(height, block_y), block_y, constants
