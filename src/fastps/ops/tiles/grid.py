"""Where the tiles lie: `stride` apart, with the last of each row and column shifted inward."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

Pair = int | Sequence[int]


def count_tiles(size: int, tile: int, stride: int) -> int:
    return (size - tile + stride - 1) // stride + 1


def tile_positions(size: int, tile: int, stride: int, device: torch.device) -> Tensor:
    """(tiles, tile): the positions that each tile covers along one axis."""
    starts = torch.arange(count_tiles(size, tile, stride), device=device) * stride
    return starts.clamp(max=size - tile)[:, None] + torch.arange(tile, device=device)


def as_pair(name: str, value: Any, least: int = 1) -> tuple[int, int]:
    try:
        first, second = (value, value) if isinstance(value, int) or not hasattr(value, "__len__") else value
        if not isinstance(first, (int, torch.SymInt)) or not isinstance(second, (int, torch.SymInt)):
            first, second = operator.index(first), operator.index(second)
    except (TypeError, ValueError):
        raise TypeError(f"expected {name} to be an int or a pair of ints, got {value!r}") from None
    if first < least or second < least:
        raise ValueError(f"expected {name} to be at least {least}, got {value!r}")
    return first, second


class Axis(NamedTuple):
    size: int
    tile: int
    stride: int

    @property
    def tiles(self) -> int:
        return count_tiles(self.size, self.tile, self.stride)

    def scaled(self, numerator: int, denominator: int, what: str) -> "Axis":
        """The same tiles at another resolution."""
        if numerator == denominator:
            return self
        # A lone tile has no use for its stride.
        lengths = (self.size, self.tile, self.tile if self.tile == self.size else self.stride)
        if numerator == 0 or any(length * numerator % denominator for length in lengths):
            raise ValueError(
                f"expected {what} at a scale where tiles start and end on whole pixels, but {numerator}/"
                f"{denominator} is not one for size {self.size}, tile {self.tile} and stride {self.stride}"
            )
        return Axis(*(length * numerator // denominator for length in lengths))


def fit_tiles(height: int, width: int, tile: Pair, stride: Pair) -> tuple[Axis, Axis]:
    """The rows and columns of tiles on an image. A tile larger than the image shrinks to it."""
    (tile_height, tile_width), (stride_y, stride_x) = as_pair("tile", tile), as_pair("stride", stride)
    if stride_y > tile_height or stride_x > tile_width:
        raise ValueError(f"expected stride <= tile, so that tiles cover the image; got {stride} and {tile}")
    return fit_axis(height, tile_height, stride_y), fit_axis(width, tile_width, stride_x)


def fit_axis(size: int, tile: int, stride: int) -> Axis:
    return Axis(size, tile, stride) if tile < size else Axis(size, size, max(size, 1))
