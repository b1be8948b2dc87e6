"""Launches the Triton kernels of `observation_maps`, with the same arguments as the C++ ones."""

import torch
from torch import Tensor

from fastps.ops.observations import triton_footprints as footprints
from fastps.ops.observations import triton_kernels as kernels

# Each program's tile. These are sized to stay in registers, and have not been tuned by timing.
SORT = {"CELLS": 8, "LIGHTS": 128, "num_warps": 4}
DISTANT_FORWARD = {"CELLS": 32, "PIXELS": 64, "num_warps": 4}
DISTANT_PAIRS = {"LIGHTS": 32, "PIXELS": 1, "num_warps": 1}
NEAR_PAIRS = {"LIGHTS": 8, "PIXELS": 128, "num_warps": 4}
NEAR_LIGHTS_BACKWARD = {"LIGHTS": 2, "PIXELS": 128, "num_warps": 4}
IMAGES_BACKWARD = {"LIGHTS": 32, "PIXELS": 8, "num_warps": 4}
SHARES_BACKWARD = {"LIGHTS": 32, "PIXELS": 16, "num_warps": 4}


def _blocks(count: int, block: int) -> int:
    return -(-count // block)


def _tiles(tile: dict[str, int], count: int, pixels: int) -> int:
    return _blocks(count, tile["LIGHTS"]) * _blocks(pixels, tile["PIXELS"])


def forward(
    maps: Tensor,
    images: Tensor,
    lights: Tensor,
    size: int,
    bilinear: bool,
    mosaic: bool,
    normalize: bool,
    average: bool,
) -> None:
    batch, count, channels, height, width = images.shape
    pixels, corners, near = height * width, 4 if bilinear else 1, lights.ndim == 5
    if near or count == 0:
        maps.zero_()
    if count == 0:
        return
    images, lights = images.flatten(3), lights.contiguous()
    observations = images, images.stride(), images.amax((1, 2)) if normalize else None
    if near:
        kernels.near_forward[(batch * channels * corners * _tiles(NEAR_PAIRS, count, pixels),)](
            *observations,
            lights,
            maps,
            count,
            channels,
            pixels,
            width,
            size,
            corners,
            average,
            mosaic,
            **NEAR_PAIRS,
        )
        return

    cells, entries = size * size, corners * count
    spans = lights.new_empty((batch, 2, cells), dtype=torch.int32)
    sources = lights.new_empty((batch, entries), dtype=torch.int32)
    shares = lights.new_empty((batch, entries))
    footprints.list_by_cell[(batch * _blocks(cells, SORT["CELLS"]),)](
        lights, spans, sources, shares, count, size, corners, average, **SORT
    )
    tile = DISTANT_FORWARD
    programs = batch * _blocks(pixels, tile["PIXELS"]) * channels * _blocks(cells, tile["CELLS"])
    kernels.distant_forward[(programs,)](
        *observations, spans, sources, shares, maps, entries, channels, pixels, width, size, mosaic, **tile
    )


def backward(
    grad_images: Tensor | None,
    grad_lights: Tensor | None,
    grad_maps: Tensor,
    images: Tensor,
    lights: Tensor,
    size: int,
    bilinear: bool,
    mosaic: bool,
    normalize: bool,
    average: bool,
    *_: bool,
) -> None:
    if images.numel() == 0:
        if grad_lights is not None:
            grad_lights.zero_()
        return
    batch, count, channels, height, width = images.shape
    pixels, corners, near = height * width, 4 if bilinear else 1, lights.ndim == 5
    images, lights = images.flatten(3), lights.contiguous()
    rigs, pairs = (pixels, NEAR_PAIRS) if near else (1, DISTANT_PAIRS)

    cells = lights.new_empty((batch, corners, count, rigs), dtype=torch.int32)
    shares = torch.empty_like(cells, dtype=lights.dtype)
    footprints.list_by_light[(batch * corners * _tiles(pairs, count, rigs),)](
        lights, cells, shares, count, rigs, size, corners, average, **pairs
    )

    first, channel, row, column = grad_maps.stride()
    if mosaic:
        grad_strides = first, channel, size * row, size * column, row, column
    else:
        grad_strides = pixels * first, channel, width * first, first, row, column
    inputs = (
        grad_maps,
        grad_strides,
        images,
        images.stride(),
        images.amax((1, 2)) if normalize else None,
        cells,
    )
    shape = count, channels, pixels, width, size
    if grad_images is not None:
        blocks = _blocks(pixels, IMAGES_BACKWARD["PIXELS"])
        kernels.images_backward[(batch * blocks,)](
            *inputs, shares, grad_images, *shape, corners, near, **IMAGES_BACKWARD
        )
    if grad_lights is not None:
        blocks = _blocks(pixels, SHARES_BACKWARD["PIXELS"])
        grad_shares = lights.new_empty((batch, corners, count, pixels if near else blocks))
        kernels.shares_backward[(batch * _tiles(SHARES_BACKWARD, count, pixels),)](
            *inputs, grad_shares, *shape, near, **SHARES_BACKWARD
        )
        pairs = NEAR_LIGHTS_BACKWARD if near else DISTANT_PAIRS
        footprints.lights_backward[(batch * _tiles(pairs, count, rigs),)](
            lights,
            grad_shares if near else grad_shares.sum(-1),
            grad_lights,
            count,
            rigs,
            size,
            average,
            **pairs,
        )
