"""The weights with which overlapping tiles are blended."""

from functools import lru_cache

import torch
from torch import Tensor

from fastps.ops.checks import check_float, sum_dtype
from fastps.ops.modes import is_ordinary
from fastps.ops.tiles.grid import Axis

# Functions of the position of a pixel's centre, which lies strictly between 0 and 1.
_PROFILES = {
    "uniform": torch.ones_like,
    "hann": lambda position: torch.sin(torch.pi * position) ** 2,
    "gaussian": lambda position: torch.exp(-32 * (position - 0.5) ** 2),  # sigma = tile / 8
}


def check_window(window: str | Tensor) -> None:
    if not isinstance(window, str):
        check_float("window", window)
    elif window not in _PROFILES:
        raise ValueError(f"expected window to be 'uniform', 'hann', 'gaussian' or a tensor, got {window!r}")


def make_window(window: str | Tensor, rows: Axis, columns: Axis, tiles: Tensor) -> Tensor:
    """A contiguous (tile height, tile width) tensor, in the dtype in which `tiles` are summed."""
    check_window(window)
    dtype = sum_dtype(tiles.dtype)
    if isinstance(window, str):
        make = _cached_window if is_ordinary([tiles]) and not _is_capturing(tiles) else _named_window
        return make(window, rows.tile, columns.tile, dtype, tiles.device)
    if window.device != tiles.device:
        raise ValueError(f"expected window on {tiles.device} like the tiles, got {window.device}")
    cropped = window
    for dim, axis in enumerate((rows, columns) if window.ndim == 2 else ()):
        if axis.size == axis.tile < window.shape[dim]:  # the tile has shrunk to the image
            cropped = cropped.narrow(dim, (window.shape[dim] - axis.tile) // 2, axis.tile)
    if cropped.shape != (rows.tile, columns.tile):
        raise ValueError(f"expected window of shape {(rows.tile, columns.tile)}, got {tuple(window.shape)}")
    return cropped.to(dtype).contiguous()


def _named_window(name: str, height: int, width: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    def profile(length: int) -> Tensor:
        return _PROFILES[name]((torch.arange(length, dtype=dtype, device=device) + 0.5) / length)

    return profile(height)[:, None] * profile(width)


@lru_cache(maxsize=8)
def _cached_window(name: str, height: int, width: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    # Made on the device, like an uncached window, because a CPU rounds sines and exponentials differently.
    with torch.inference_mode(False):  # a later call may save it for backward
        window = _named_window(name, height, width, dtype, device)
    if window.is_cuda:
        torch.cuda.current_stream(device).synchronize()  # a later call may be on another stream
    return window


def _is_capturing(tiles: Tensor) -> bool:
    """A CUDA graph must own its window, which the cache could otherwise free under it."""
    return tiles.is_cuda and torch.cuda.is_current_stream_capturing()
