"""Where a mask's pixels are. A mask is (H, W) booleans on the CPU, or None for every pixel."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from fastps.ops.native import kernels
from fastps.stereo.rig import Size


def spread_over(mask: Tensor | None, size: Size, count: int) -> Tensor:
    """(2, count) rows and columns of pixels spread evenly over a mask, the same on every call."""
    return _spread_over_all(size, count) if mask is None else _spread(mask, size, count)


def _spread(mask: Tensor | None, size: Size, count: int) -> Tensor:
    places = torch.from_numpy(np.empty((2, count), np.int64))
    kernels.spread_over(mask, *size, places)
    return places


@lru_cache(maxsize=32)
def _spread_over_all(size: Size, count: int) -> Tensor:
    return _spread(None, size, count)


def bounds(mask: Tensor | None, size: Size) -> tuple[range, range]:
    """The rows and the columns of the smallest rectangle around a mask."""
    if mask is None:
        return range(size[0]), range(size[1])
    rows, columns = (np.flatnonzero(mask.numpy().any(axis)) for axis in (1, 0))
    return range(rows[0], rows[-1] + 1), range(columns[0], columns[-1] + 1)
