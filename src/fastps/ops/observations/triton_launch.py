"""Launches the Triton kernels of `observation_maps`, with the same arguments as the C++ ones."""

import math

import torch
from torch import Tensor

from fastps.ops.observations import triton_footprints as footprints
from fastps.ops.observations import triton_kernels as kernels


def _tile(warps: int, **sizes: int) -> dict[str, int]:
    return {**sizes, "num_warps": warps, "enable_fp_fusion": True}


# Each program's tile. Those of the costly kernels are the fastest of a sweep on an H100.
SORT = _tile(4, CELLS=8, LIGHTS=128)
DISTANT_FORWARD = _tile(4, CELLS=16, PIXELS=128)
DISTANT_PAIRS = _tile(1, LIGHTS=32, PIXELS=1)
NEAR_WEIGHTS = _tile(4, LIGHTS=4, PIXELS=128)
NEAR_FORWARD = _tile(4, LIGHTS=32, PIXELS=128)
NEAR_SHARES = _tile(4, LIGHTS=8, PIXELS=128)
NEAR_LIGHTS_BACKWARD = _tile(4, LIGHTS=4, PIXELS=128)
IMAGES_BACKWARD = _tile(4, LIGHTS=64, PIXELS=8)
NEAR_IMAGES_BACKWARD = _tile(4, LIGHTS=32, PIXELS=8)
SHARES_BACKWARD = _tile(4, LIGHTS=32, PIXELS=16)


def _blocks(count: int, block: int) -> int:
    return -(-count // block)


def _tiles(tile: dict[str, int], count: int, pixels: int) -> int:
    return _blocks(count, tile["LIGHTS"]) * _blocks(pixels, tile["PIXELS"])


def _list_by_light(
    lights: Tensor, size: int, corners: int, average: bool
) -> tuple[Tensor, Tensor | None, Tensor]:
    """Each light's cell, its weight there if it is near, and its share, as (B, corners, K, rigs)."""
    batch, count, _, *image = lights.shape
    rigs = math.prod(image)
    cells = lights.new_empty((batch, corners, count, rigs), dtype=torch.int32)

    def launch(tile: dict[str, int], weights: Tensor | None, average: bool) -> Tensor:
        shares = torch.empty_like(cells, dtype=lights.dtype)
        footprints.list_by_light[(batch * corners * _tiles(tile, count, rigs),)](
            lights, weights, cells, shares, count, rigs, size, corners, average, **tile
        )
        return shares

    if not image:  # too little work to be worth a second launch
        return cells, None, launch(DISTANT_PAIRS, None, average)
    weights = launch(NEAR_WEIGHTS, None, False)
    return cells, weights, launch(NEAR_SHARES, weights, True) if average else weights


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
        kernels.near_forward[(batch * channels * corners * _tiles(NEAR_FORWARD, count, pixels),)](
            *observations,
            *_list_by_light(lights, size, corners, False)[:2],
            maps,
            count,
            channels,
            pixels,
            width,
            size,
            corners,
            average,
            mosaic,
            **NEAR_FORWARD,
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
    rigs = pixels if near else 1
    cells, weights, shares = _list_by_light(lights, size, corners, average)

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
        tile = NEAR_IMAGES_BACKWARD if near else IMAGES_BACKWARD
        blocks = _blocks(pixels, tile["PIXELS"])
        kernels.images_backward[(batch * blocks,)](
            *inputs, shares, grad_images, *shape, corners, near, **tile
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
            cells,
            weights,
            grad_shares if near else grad_shares.sum(-1),
            grad_lights,
            count,
            rigs,
            size,
            average,
            **pairs,
        )
