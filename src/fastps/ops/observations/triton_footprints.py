"""Triton kernels that read the lights alone: where each one lands, and its share of a cell.

A bilinear light covers one cell of each (row parity, column parity). Numbering its corners by that parity
splits the op into four scatters that never meet, each with one cell per light as in nearest mode. Lights
that share a cell are found by comparing all pairs, so no sum depends on the order of atomics.

Lights are contiguous (B, K, 3, rigs), with one rig per pixel if they are near and a single one otherwise.
"""

import triton
import triton.language as tl

from fastps.ops.observations import reference

MIN_WEIGHT = tl.constexpr(reference.MIN_WEIGHT)
UNROLL = tl.constexpr(4)


@triton.jit
def _along_axis(
    light: tl.tensor, parity: tl.tensor, SIZE: tl.constexpr, CORNERS: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """The row or column that a light covers, its weight there, and that weight's slope."""
    scale: tl.constexpr = (SIZE - 1) / 2
    free = (light + 1) * scale
    position = tl.minimum(tl.where(free > 0, free, 0), SIZE - 1)
    low = position.to(tl.int32)
    fraction = position - low if CORNERS == 4 else tl.zeros_like(position)
    upper = (low ^ parity) & (CORNERS // 4)
    slope = tl.where(tl.abs(light) < 1, (2 * upper - 1) * scale, 0)
    return low + upper, tl.where(upper == 1, fraction, 1 - fraction), slope


@triton.jit
def footprint(
    light: tl.tensor,
    rigs: tl.tensor,
    mask: tl.tensor,
    corner: tl.tensor,
    SIZE: tl.constexpr,
    CORNERS: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """A light's cell (-1 for none), its weight, and the weight's derivatives in x and y."""
    x = tl.load(light, mask, other=0)
    y = tl.load(light + rigs, mask, other=0)
    column, weight_x, slope_x = _along_axis(x, corner, SIZE, CORNERS)
    row, weight_y, slope_y = _along_axis(y, corner >> 1, SIZE, CORNERS)
    weight = weight_x * weight_y
    lands = mask & (x == x) & (y == y) & (weight >= MIN_WEIGHT)
    return tl.where(lands, row * SIZE + column, -1), weight, slope_x * weight_y, slope_y * weight_x


@triton.jit
def pool(
    cell: tl.tensor,
    rig: tl.tensor,
    rigs: tl.tensor,
    inside: tl.tensor,
    count: tl.tensor,
    corner: tl.tensor,
    values: tl.tensor,
    step: tl.tensor,
    listed: tl.tuple | None,
    SIZE: tl.constexpr,
    CORNERS: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """The summed weight, and the weighted sum of `values`, of the lights in each of `cell` (lights, rigs).

    `listed` points to the first light's cell and weight. Reading those is cheaper than finding them again.
    """
    coverage = tl.zeros(cell.shape, rig.dtype.element_ty)
    total = tl.zeros(cell.shape, rig.dtype.element_ty)
    first = tl.zeros((), tl.int64)
    while first < count:
        for i in tl.static_range(UNROLL):
            k = first + i
            mask = tl.where(k < count, inside, False)
            if listed is None:
                other, weight, _, _ = footprint(rig + k * 3 * rigs, rigs, mask, corner, SIZE, CORNERS)
            else:
                other = tl.load(listed[0] + k * rigs, mask, other=-1)
                weight = tl.load(listed[1] + k * rigs, mask, other=0)
            value = tl.load(values + k * step, mask, other=0).to(weight.dtype)
            coverage = tl.where(other == cell, coverage + weight, coverage)
            total = tl.where(other == cell, total + weight * value, total)
        first += UNROLL
    return coverage, total


@triton.jit
def split(index: tl.tensor, count: tl.tensor) -> tuple[tl.tensor, ...]:
    return index // count, index % count


@triton.jit
def split_block(program: tl.tensor, count: tl.tensor, BLOCK: tl.constexpr) -> tuple[tl.tensor, ...]:
    """Peel one axis off a program's number: the rest of the number, and this program's block of the axis."""
    program, block = split(program, tl.cdiv(count, BLOCK))
    return program, block * BLOCK + tl.arange(0, BLOCK)


@triton.jit(do_not_specialize=["count"])
def list_by_cell(
    lights: tl.tensor,
    spans: tl.tensor,  # out (B, 2, cells): where each cell's entries start, and how many it has
    sources: tl.tensor,  # out (B, corners * K): each entry's light
    shares: tl.tensor,  # out (B, corners * K): each entry's share of its cell
    count: tl.tensor,
    SIZE: tl.constexpr,
    CORNERS: tl.constexpr,
    AVERAGE: tl.constexpr,
    CELLS: tl.constexpr,
    LIGHTS: tl.constexpr,
) -> None:
    """Sort a distant rig's lights by cell."""
    batch, cell = split_block(tl.program_id(0), SIZE * SIZE, CELLS)
    batch, cell = batch.to(tl.int64), cell[:, None]
    inside = cell < SIZE * SIZE
    corner = ((cell // SIZE & 1) * 2 + (cell % SIZE & 1)) * (CORNERS // 4)
    lights += batch * count * 3
    start = corner * count
    coverage = tl.zeros((CELLS, 1), lights.dtype.element_ty)
    first = 0
    while first < count:
        k = first + tl.arange(0, LIGHTS)[None, :]
        other, weight, _, _ = footprint(lights + k * 3, 1, k < count, corner, SIZE, CORNERS)
        start += tl.sum(((other < cell) & (k < count)).to(tl.int32), 1, keep_dims=True)
        coverage += tl.sum(tl.where(other == cell, weight, 0), 1, keep_dims=True)
        first += LIGHTS

    end = start
    first = 0
    while first < count:
        k = first + tl.arange(0, LIGHTS)[None, :]
        other, weight, _, _ = footprint(lights + k * 3, 1, k < count, corner, SIZE, CORNERS)
        hit = other == cell
        entry = batch * CORNERS * count + end + tl.cumsum(hit.to(tl.int32), 1) - 1
        tl.store(sources + entry, k, hit)
        tl.store(shares + entry, weight / tl.where(hit, coverage, 1) if AVERAGE else weight, hit)
        end += tl.sum(hit.to(tl.int32), 1, keep_dims=True)
        first += LIGHTS
    spans += batch * 2 * SIZE * SIZE + cell
    tl.store(spans, start, inside)
    tl.store(spans + SIZE * SIZE, end - start, inside)


@triton.jit(
    do_not_specialize=["count", "rigs"],
    do_not_specialize_on_alignment=["lights", "weights", "cells", "shares"],
)
def list_by_light(
    lights: tl.tensor,
    weights: tl.tensor | None,  # the shares from a call without AVERAGE, which has then filled `cells` too
    cells: tl.tensor,  # out (B, corners, K, rigs)
    shares: tl.tensor,  # out (B, corners, K, rigs)
    count: tl.tensor,
    rigs: tl.tensor,
    SIZE: tl.constexpr,
    CORNERS: tl.constexpr,
    AVERAGE: tl.constexpr,
    LIGHTS: tl.constexpr,
    PIXELS: tl.constexpr,
) -> None:
    """Each light's cell and its share of it."""
    program, corner = split(tl.program_id(0), CORNERS)
    program, k = split_block(program, count, LIGHTS)
    batch, rig = split_block(program, rigs, PIXELS)
    batch, k, rig = batch.to(tl.int64), k.to(tl.int64)[:, None], rig[None, :]
    lights += batch * count * 3 * rigs + rig
    mask = (k < count) & (rig < rigs)
    first = (batch * CORNERS + corner) * count * rigs + rig
    entry = first + k * rigs
    if weights is None:
        cell, share, _, _ = footprint(lights + k * 3 * rigs, rigs, mask, corner, SIZE, CORNERS)
        tl.store(cells + entry, cell, mask)
        if AVERAGE:
            coverage, _ = pool(cell, lights, rigs, rig < rigs, count, corner, lights, 0, None, SIZE, CORNERS)
    else:
        cell, listed = tl.load(cells + entry, mask, other=-1), (cells + first, weights + first)
        coverage, _ = pool(cell, lights, rigs, rig < rigs, count, corner, lights, 0, listed, SIZE, CORNERS)
        share = tl.load(weights + entry, mask, other=0)
    if AVERAGE:
        share /= tl.where(cell >= 0, coverage, 1)
    tl.store(shares + entry, share, mask)


@triton.jit(do_not_specialize=["count", "rigs"])
def lights_backward(
    lights: tl.tensor,
    cells: tl.tensor,
    weights: tl.tensor | None,  # with `cells`, from `list_by_light` without AVERAGE
    grad_shares: tl.tensor,  # (B, 4, K, rigs)
    grad_lights: tl.tensor,  # out, as lights
    count: tl.tensor,
    rigs: tl.tensor,
    SIZE: tl.constexpr,
    AVERAGE: tl.constexpr,
    LIGHTS: tl.constexpr,
    PIXELS: tl.constexpr,
) -> None:
    """grad_weight = (grad_share - its weighted mean over the cell) / coverage."""
    program, k = split_block(tl.program_id(0), count, LIGHTS)
    batch, rig = split_block(program, rigs, PIXELS)
    batch, k, rig = batch.to(tl.int64), k.to(tl.int64)[:, None], rig[None, :]
    lights += batch * count * 3 * rigs + rig
    mask = (k < count) & (rig < rigs)
    grad_x = tl.zeros((LIGHTS, PIXELS), lights.dtype.element_ty)
    grad_y = tl.zeros((LIGHTS, PIXELS), lights.dtype.element_ty)
    for corner in range(4):
        cell, weight, slope_x, slope_y = footprint(lights + k * 3 * rigs, rigs, mask, corner, SIZE, 4)
        first = (batch * 4 + corner) * count * rigs + rig
        grads = grad_shares + first
        grad = tl.load(grads + k * rigs, mask, other=0)
        if AVERAGE:
            listed = None if weights is None else (cells + first, weights + first)
            coverage, total = pool(
                cell, lights, rigs, rig < rigs, count, corner, grads, rigs, listed, SIZE, 4
            )
            shared = (cell >= 0) & (coverage != weight)
            coverage = tl.where(shared, coverage, 1)
            grad = tl.where(shared, (grad - total / coverage) / coverage, 0)
        grad_x += tl.where(cell >= 0, grad * slope_x, 0)
        grad_y += tl.where(cell >= 0, grad * slope_y, 0)
    grad_lights += (batch * count + k) * 3 * rigs + rig
    tl.store(grad_lights, grad_x, mask)
    tl.store(grad_lights + rigs, grad_y, mask)
    tl.store(grad_lights + rigs + rigs, tl.zeros_like(grad_x), mask)
