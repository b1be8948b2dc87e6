"""Grids and tile sizes for the Triton kernels of `sh_shade`."""

from functools import lru_cache
from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from fastps.ops.checks import sum_dtype
from fastps.ops.sh import triton_kernels
from fastps.ops.sh.basis import term_weights

# The fastest tiles on an H100, over float32 and bfloat16.
# (pixels, warps) of a program where rows do not matter
FLAT_FORWARD = 256, 2
FLAT_BACKWARD = 256, 1
# (most rows, warps) of a program under a coarse light; each thread has one column
COARSE_FORWARD = 4, 1
COARSE_BACKWARD = 4, 2
# (rows in flight, columns a thread, warps) of a program that sums a coarse light's gradient
LIGHT_BACKWARD = 4, 2, 4
ENOUGH_PROGRAMS = 2048


def sh_shade(out: Tensor, *args: Any) -> None:
    inputs = _contiguous(args[:4])
    programs, sizes, tile = _tiling(out, inputs[2], FLAT_FORWARD, COARSE_FORWARD)
    triton_kernels.shade[programs,](*inputs, out, *sizes, **_constants(out, inputs[2], args[4:]), **tile)


def sh_shade_backward(
    grad_normals: Tensor | None,
    grad_global: Tensor | None,
    grad_local: Tensor | None,
    grad_albedo: Tensor | None,
    *args: Any,
) -> None:
    inputs = _contiguous(args[:5])
    grad, normals, _, local_sh, albedo = inputs
    if grad.numel() == 0:
        for gradient in (grad_normals, grad_global, grad_local):
            if gradient is not None:
                gradient.zero_()
        return

    constants = _constants(grad, local_sh, args[5:8])
    programs, sizes, tile = _tiling(grad, local_sh, FLAT_BACKWARD, COARSE_BACKWARD)
    global_sums = None
    if tile["COARSE"] and grad_local is not None:
        sums = _coarse_light_backward(grad_local, grad, normals, albedo, constants)
        if grad_global is not None:  # a pixel's bilinear weights add up to one
            _sum_into(grad_global, sums.flatten(2), 2)
        grad_local = None
    elif grad_global is not None:
        shape = len(grad), programs // len(grad), grad_global.shape[1]
        global_sums = grad.new_empty(shape, dtype=sum_dtype(grad.dtype))

    outputs = grad_normals, global_sums, grad_local, grad_albedo
    if any(output is not None for output in outputs):
        triton_kernels.shade_backward[programs,](*inputs, *outputs, *sizes, **constants, **tile)
    if grad_global is not None and global_sums is not None:
        _sum_into(grad_global, global_sums, 1)


def _coarse_light_backward(
    grad_local: Tensor, grad: Tensor, normals: Tensor, albedo: Tensor | None, constants: dict[str, Any]
) -> Tensor:
    """Fill `grad_local`, and return its parts before they were rounded to its dtype."""
    batch, channels, height, width = grad.shape
    h, w = grad_local.shape[2:]
    rows, steps, warps = LIGHT_BACKWARD
    reach_down, reach = min(_ceil_div(2 * height, h), height), min(_ceil_div(2 * width, w), width)
    columns = min(_power_of_two(_ceil_div(reach, steps)), 32)
    cells = 32 * warps // columns
    group = 3 if channels % 3 == 0 and grad.dtype != torch.float64 else 1
    programs = batch * channels // group * h * _ceil_div(w, cells)
    # A few large cells would leave the GPU idle, so they are split by rows.
    split_rows = max(_ceil_div(reach_down, _ceil_div(ENOUGH_PROGRAMS, programs)), 4 * rows)
    splits = _ceil_div(reach_down, split_rows)

    direct = splits == 1 and grad.dtype == sum_dtype(grad.dtype)
    sums = grad_local if direct else grad.new_empty(*grad_local.shape, splits, dtype=sum_dtype(grad.dtype))
    sizes = height * width, height, width, h, w, splits, split_rows, reach
    tile = {"GROUP": group, "ROWS": rows, "CELLS": cells, "COLUMNS": columns, "num_warps": warps}
    triton_kernels.coarse_light_backward[programs * splits,](
        grad, normals, albedo, sums, *sizes, **constants, **tile
    )
    if not direct:
        _sum_into(grad_local, sums, 4)
    return sums


def _tiling(
    image: Tensor, local_sh: Tensor | None, flat: tuple[int, int], coarse: tuple[int, int]
) -> tuple[int, tuple[int, ...], dict[str, Any]]:
    """The number of programs, the size arguments and the tile of a kernel that visits each pixel once."""
    batch, _, height, width = image.shape
    h, w = (height, width) if local_sh is None else local_sh.shape[2:]
    sizes = height * width, h * w, height, width, h, w
    if (h, w) == (height, width):
        pixels, warps = flat
        pixels //= 2 if image.dtype == torch.float64 else 1
        tile = {"COARSE": False, "ROWS": 1, "COLUMNS": pixels, "num_warps": warps}
        return batch * _ceil_div(height * width, pixels), (*sizes, 1), tile
    rows, warps = coarse
    interval = _ceil_div(height, h)
    rows = min(_power_of_two(interval), rows // 2 if image.dtype == torch.float64 else rows)
    chunks = _ceil_div(interval, rows)
    tile = {"COARSE": True, "ROWS": rows, "COLUMNS": 32 * warps, "num_warps": warps}
    return batch * (h + 1) * chunks * _ceil_div(width, 32 * warps), (*sizes, chunks), tile


def _constants(image: Tensor, local_sh: Tensor | None, bands: tuple[float, ...]) -> dict[str, Any]:
    batch, channels, height, width = image.shape
    h, w = (1, 1) if local_sh is None else local_sh.shape[2:]
    # A generous bound, which covers partial sums and the lanes of a tile that overhang the image.
    largest = max(
        9 * batch * channels * max(height * width, h * w),
        (height + 512) * (h + 512),
        (width + 512) * (w + 512),
    )
    return {
        "CHANNELS": channels,
        "WEIGHTS": _weights(bands),
        "ACC": tl.float64 if image.dtype == torch.float64 else tl.float32,
        "INDEX": tl.int32 if largest < 2**30 else tl.int64,
        "enable_fp_fusion": True,
    }


@lru_cache(maxsize=16)
def _weights(bands: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(term_weights(bands))


def _sum_into(target: Tensor, parts: Tensor, dim: int) -> None:
    if target.dtype == parts.dtype:
        torch.sum(parts, dim, out=target)
    else:
        target.copy_(parts.sum(dim))


def _contiguous(tensors: tuple[Tensor | None, ...]) -> list[Any]:
    return [None if tensor is None else tensor.contiguous() for tensor in tensors]


# Triton's own two are wrapped for use in kernels, and take microseconds.
def _ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
