"""Triton kernels that move observations into maps, and gradients back.

`strides` are those of the images as (B, K, C, pixels), and `grad_strides` those of the maps' gradient as
(B, C, H, W, row, column). `peaks` holds each pixel's maximum, or is None.
"""

import triton
import triton.language as tl

from fastps.ops.observations.triton_footprints import pool, split, split_block


@triton.jit
def _divisor(
    peaks: tl.tensor | None, batch: tl.tensor, pixel: tl.tensor, pixels: tl.tensor, dtype: tl.constexpr
) -> tl.tensor:
    peak = tl.load(peaks + batch * pixels + pixel, pixel < pixels, other=1).to(dtype)
    return tl.where(peak <= 0, 1, peak)


@triton.jit
def _map_offset(
    batch: tl.tensor,
    channel: tl.tensor,
    pixel: tl.tensor,
    cell: tl.tensor,
    channels: tl.tensor,
    pixels: tl.tensor,
    width: tl.tensor,
    SIZE: tl.constexpr,
    MOSAIC: tl.constexpr,
) -> tl.tensor:
    if MOSAIC:
        column = pixel % width
        first = ((batch * channels + channel) * pixels + pixel - column) * SIZE + column
        return first * SIZE + ((cell // SIZE).to(tl.int64) * width * SIZE + cell % SIZE)
    else:
        return ((batch * pixels + pixel) * channels + channel) * (SIZE * SIZE) + cell


@triton.jit
def _grad_offset(batch: tl.tensor, pixel: tl.tensor, width: tl.tensor, grad_strides: tl.tuple) -> tl.tensor:
    y, x = split(pixel, width)
    return batch * grad_strides[0] + y.to(tl.int64) * grad_strides[2] + x.to(tl.int64) * grad_strides[3]


@triton.jit
def _gather(
    grad: tl.tensor, cell: tl.tensor, mask: tl.tensor, grad_strides: tl.tuple, SIZE: tl.constexpr
) -> tl.tensor:
    offset = (cell // SIZE).to(tl.int64) * grad_strides[4] + (cell % SIZE).to(tl.int64) * grad_strides[5]
    return tl.load(grad + offset, mask & (cell >= 0), other=0)


@triton.jit(do_not_specialize=["entries", "channels", "width"])
def distant_forward(
    images: tl.tensor,
    strides: tl.tuple,
    peaks: tl.tensor | None,
    spans: tl.tensor,
    sources: tl.tensor,
    shares: tl.tensor,
    maps: tl.tensor,
    entries: tl.tensor,
    channels: tl.tensor,
    pixels: tl.tensor,
    width: tl.tensor,
    SIZE: tl.constexpr,
    MOSAIC: tl.constexpr,
    CELLS: tl.constexpr,
    PIXELS: tl.constexpr,
) -> None:
    """Each cell sums the lights that `list_by_cell` found for it, so every output is written once."""
    dtype: tl.constexpr = shares.dtype.element_ty
    program, cell = split_block(tl.program_id(0), SIZE * SIZE, CELLS)
    program, channel = split(program, channels)
    batch, pixel = split_block(program, pixels, PIXELS)
    batch, channel, cell, pixel = batch.to(tl.int64), channel.to(tl.int64), cell[:, None], pixel[None, :]

    spans += batch * 2 * SIZE * SIZE + cell
    sources += batch * entries
    shares += batch * entries
    start = tl.load(spans, cell < SIZE * SIZE, other=0)
    length = tl.load(spans + SIZE * SIZE, cell < SIZE * SIZE, other=0)
    images += batch * strides[0] + channel * strides[2] + pixel.to(tl.int64) * strides[3]
    mean = tl.zeros((CELLS, PIXELS), dtype)
    longest = tl.max(length)
    i = 0
    while i < longest:
        source = tl.load(sources + start + i, i < length, other=0).to(tl.int64)
        share = tl.load(shares + start + i, i < length, other=0)
        mean += share * tl.load(images + source * strides[1], (i < length) & (pixel < pixels), other=0).to(
            dtype
        )
        i += 1
    if peaks is not None:
        mean = tl.where(length > 0, mean / _divisor(peaks, batch, pixel, pixels, dtype), 0)
    offset = _map_offset(batch, channel, pixel, cell, channels, pixels, width, SIZE, MOSAIC)
    tl.store(maps + offset, mean, (cell < SIZE * SIZE) & (pixel < pixels))


@triton.jit(do_not_specialize=["count", "channels", "pixels", "width"])
def near_forward(
    images: tl.tensor,
    strides: tl.tuple,
    peaks: tl.tensor | None,
    cells: tl.tensor,
    weights: tl.tensor,  # with `cells`, from `list_by_light` without AVERAGE
    maps: tl.tensor,  # zero on entry
    count: tl.tensor,
    channels: tl.tensor,
    pixels: tl.tensor,
    width: tl.tensor,
    SIZE: tl.constexpr,
    CORNERS: tl.constexpr,
    AVERAGE: tl.constexpr,
    MOSAIC: tl.constexpr,
    LIGHTS: tl.constexpr,
    PIXELS: tl.constexpr,
) -> None:
    """Each light writes its cell's mean. Those that share a cell write the same bits."""
    program, channel = split(tl.program_id(0), channels)
    program, corner = split(program, CORNERS)
    program, k = split_block(program, count, LIGHTS)
    batch, pixel = split_block(program, pixels, PIXELS)
    batch, channel, k, pixel = (
        batch.to(tl.int64),
        channel.to(tl.int64),
        k.to(tl.int64)[None, :],
        pixel[:, None],
    )
    inside = pixel < pixels
    first = (batch * CORNERS + corner) * count * pixels + pixel
    listed = cells + first, weights + first
    images += batch * strides[0] + channel * strides[2] + pixel.to(tl.int64) * strides[3]
    cell = tl.load(cells + first + k * pixels, inside & (k < count), other=-1)
    coverage, mean = pool(
        cell, weights, pixels, inside, count, corner, images, strides[1], listed, SIZE, CORNERS
    )
    if AVERAGE:
        mean /= tl.where(cell >= 0, coverage, 1)
    if peaks is not None:
        mean /= _divisor(peaks, batch, pixel, pixels, mean.dtype)
    tl.store(
        maps + _map_offset(batch, channel, pixel, cell, channels, pixels, width, SIZE, MOSAIC),
        mean,
        cell >= 0,
    )


@triton.jit(do_not_specialize=["count", "channels", "width"])
def images_backward(
    grad_maps: tl.tensor,
    grad_strides: tl.tuple,
    images: tl.tensor,
    strides: tl.tuple,
    peaks: tl.tensor | None,
    cells: tl.tensor,
    shares: tl.tensor,
    grad_images: tl.tensor,  # out, contiguous
    count: tl.tensor,
    channels: tl.tensor,
    pixels: tl.tensor,
    width: tl.tensor,
    SIZE: tl.constexpr,
    CORNERS: tl.constexpr,
    NEAR: tl.constexpr,
    LIGHTS: tl.constexpr,
    PIXELS: tl.constexpr,
) -> None:
    """grad_image = sum over its corners of share * grad_cell / peak, and the peak's own gradient."""
    dtype: tl.constexpr = shares.dtype.element_ty
    batch, pixel = split_block(tl.program_id(0), pixels, PIXELS)
    batch, pixel = batch.to(tl.int64), pixel[:, None]
    grad_maps += _grad_offset(batch, pixel, width, grad_strides)
    images += batch * strides[0] + pixel.to(tl.int64) * strides[3]
    grad_images += batch * count * channels * pixels + pixel
    if peaks is not None:
        peak = tl.load(peaks + batch * pixels + pixel, pixel < pixels, other=0).to(dtype)
        divisor = tl.where(peak <= 0, 1, peak)
        pull = tl.zeros((PIXELS, LIGHTS), dtype)
        ties = tl.zeros((PIXELS, LIGHTS), tl.int32)

    # Observations that tie for the peak split its gradient, as in torch.amax. They wait for a second sweep.
    for sweep in tl.static_range(1 if peaks is None else 2):
        if sweep == 1:
            grad_peak = tl.sum(pull, 1, keep_dims=True) / tl.maximum(tl.sum(ties, 1, keep_dims=True), 1)
        channel = tl.zeros((), tl.int64)
        while channel < channels:
            first = tl.zeros((), tl.int64)
            while first < count:
                k = first + tl.arange(0, LIGHTS)[None, :]
                mask = (k < count) & (pixel < pixels)
                if peaks is not None:
                    value = tl.load(images + k * strides[1] + channel * strides[2], mask, other=0).to(dtype)
                    brightest = mask & (value == peak) & (peak > 0)
                    if sweep == 1:
                        mask = brightest
                grad = tl.zeros((PIXELS, LIGHTS), dtype)
                # Unrolling keeps more loads in flight, but near lights' entries would overflow the registers.
                for corner in tl.range(CORNERS, loop_unroll_factor=1 if NEAR or sweep else CORNERS):
                    entry, listed = (batch * CORNERS + corner) * count + k, k < count
                    if NEAR:
                        entry, listed = entry * pixels + pixel, mask
                    cell = tl.load(cells + entry, listed, other=-1)
                    gathered = _gather(grad_maps + channel * grad_strides[1], cell, mask, grad_strides, SIZE)
                    grad += tl.load(shares + entry, listed, other=0) * gathered.to(dtype)
                if peaks is not None:
                    if sweep == 0:
                        pull += grad * tl.where(brightest, 1, value / divisor)
                        ties += brightest.to(tl.int32)
                        mask &= ~brightest
                    else:
                        grad -= grad_peak
                    grad /= divisor
                tl.store(grad_images + (k * channels + channel) * pixels, grad, mask)
                first += LIGHTS
            channel += 1


@triton.jit(do_not_specialize=["count", "channels", "width"])
def shares_backward(
    grad_maps: tl.tensor,
    grad_strides: tl.tuple,
    images: tl.tensor,
    strides: tl.tuple,
    peaks: tl.tensor | None,
    cells: tl.tensor,
    grad_shares: tl.tensor,  # out (B, 4, K, pixels), or for distant lights (B, 4, K, blocks of pixels)
    count: tl.tensor,
    channels: tl.tensor,
    pixels: tl.tensor,
    width: tl.tensor,
    SIZE: tl.constexpr,
    NEAR: tl.constexpr,
    LIGHTS: tl.constexpr,
    PIXELS: tl.constexpr,
) -> None:
    """grad_share = sum over channels, and the pixels that it serves, of grad_cell * image / peak."""
    dtype: tl.constexpr = grad_shares.dtype.element_ty
    program, k = split_block(tl.program_id(0), count, LIGHTS)
    batch, pixel = split_block(program, pixels, PIXELS)
    batch, k, pixel = batch.to(tl.int64), k.to(tl.int64)[None, :], pixel[:, None]
    mask = (k < count) & (pixel < pixels)
    grad_maps += _grad_offset(batch, pixel, width, grad_strides)
    images += batch * strides[0] + k * strides[1] + pixel.to(tl.int64) * strides[3]
    for corner in range(4):
        entry = (batch * 4 + corner) * count + k
        listed = k < count
        if NEAR:
            entry, listed = entry * pixels + pixel, mask
        cell = tl.load(cells + entry, listed, other=-1)
        grad = tl.zeros((PIXELS, LIGHTS), dtype)
        channel = tl.zeros((), tl.int64)
        while channel < channels:
            gathered = _gather(grad_maps + channel * grad_strides[1], cell, mask, grad_strides, SIZE)
            grad += gathered.to(dtype) * tl.load(images + channel * strides[2], mask, other=0).to(dtype)
            channel += 1
        if peaks is not None:
            grad /= _divisor(peaks, batch, pixel, pixels, dtype)
        if NEAR:
            tl.store(grad_shares + entry, grad, listed)
        else:
            blocks = tl.cdiv(pixels, PIXELS)
            tl.store(grad_shares + entry * blocks + program % blocks, tl.sum(grad, 0, keep_dims=True), listed)
