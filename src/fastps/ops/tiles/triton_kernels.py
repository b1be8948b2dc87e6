# mypy: disable-error-code="no-untyped-def"
"""Triton kernels of the tile ops.

They work in units of V neighbouring pixels that lie in the same tiles and move as one wide load or store.
Widths, columns and strides all count units. INDEX is the narrowest integer type that holds every offset.
"""

import triton
import triton.language as tl


@triton.jit
def _elements(units, V: tl.constexpr):
    return units[:, None] * V + tl.arange(0, V)[None, :]


@triton.jit
def copy_tiles(
    tiles,  # (M, K, C, TH, TW), contiguous
    image,  # (B, K, C, H, W)
    numbers,  # (M,), or None for all the tiles
    count,  # of units in the tiles
    height,
    width,
    batch_stride,
    group_stride,
    channel_stride,
    row_stride,
    column_stride,
    K: tl.constexpr,
    C: tl.constexpr,
    TH: tl.constexpr,
    TW: tl.constexpr,
    SY: tl.constexpr,
    SX: tl.constexpr,
    V: tl.constexpr,
    UNITS: tl.constexpr,
    INDEX: tl.constexpr,
):
    unit = tl.program_id(0).to(INDEX) * UNITS + tl.arange(0, UNITS)
    inside = unit < count
    plane = unit // TW // TH
    number = plane // (K * C)
    if numbers is not None:
        number = tl.load(numbers + number, mask=inside, other=0).to(INDEX)
    rows, columns = tl.cdiv(height - TH, SY) + 1, tl.cdiv(width - TW, SX) + 1
    row = number // columns
    y = tl.minimum(row % rows * SY, height - TH) + unit // TW % TH
    x = tl.minimum(number % columns * SX, width - TW) + unit % TW
    source = row // rows * batch_stride + plane // C % K * group_stride + plane % C * channel_stride
    values = tl.load(image + _elements(source + y * row_stride + x * column_stride, V), mask=inside[:, None])
    tl.store(tiles + _elements(unit, V), values, mask=inside[:, None])


@triton.jit
def _block(
    first_band, channels, height, width, BLOCK_Y: tl.constexpr, BLOCK_X: tl.constexpr, INDEX: tl.constexpr
):
    """This program's image, channel, rows and columns. Bands of BLOCK_Y rows count through the batch."""
    program, across, bands = tl.program_id(0).to(INDEX), tl.cdiv(width, BLOCK_X), tl.cdiv(height, BLOCK_Y)
    band = first_band + program // across // channels
    unit = tl.arange(0, BLOCK_Y * BLOCK_X)
    y, x = band % bands * BLOCK_Y + unit // BLOCK_X, program % across * BLOCK_X + unit % BLOCK_X
    return band // bands, program // across % channels, y, x


@triton.jit
def _covering(position, turn, size, TILE: tl.constexpr, STRIDE: tl.constexpr, TURNS: tl.constexpr):
    """Of the tiles over a position, the one whose index is `turn` modulo TURNS, so that neighbours agree."""
    first = tl.maximum(position - TILE + STRIDE, 0) // STRIDE
    index = (first + (TURNS - 1 - turn)) // TURNS * TURNS + turn
    offset = position - tl.minimum(index * STRIDE, size - TILE)
    return index, offset, (offset >= 0) & (index * STRIDE < size - TILE + STRIDE) & (position < size)


@triton.jit(do_not_specialize=["first", "last", "first_band"])
def sum_tiles(
    image,  # (B, C, H, W), contiguous
    totals,  # (B, 1, H, W), contiguous: given with `slots`, when the sums are added to `image` and to this
    tiles,  # (B, N, C, TH, TW), or (M, C, TH, TW) with `slots`
    window,  # (TH, TW), or None for the plain sum
    slots,  # (B * N,), or None
    first,
    last,
    first_band,
    channels,
    height,
    width,
    batch_stride,
    tile_stride,
    channel_stride,
    row_stride,
    column_stride,
    TH: tl.constexpr,
    TW: tl.constexpr,
    SY: tl.constexpr,
    SX: tl.constexpr,
    TURNS_Y: tl.constexpr,
    TURNS_X: tl.constexpr,
    V: tl.constexpr,
    BLOCK_Y: tl.constexpr,
    BLOCK_X: tl.constexpr,
    INDEX: tl.constexpr,
):
    """image = sum(window * tile) / sum(window). Each pixel gathers its tiles, so no sum needs an atomic."""
    b, c, y, x = _block(first_band, channels, height, width, BLOCK_Y, BLOCK_X, INDEX)
    rows, columns = tl.cdiv(height - TH, SY) + 1, tl.cdiv(width - TW, SX) + 1
    real: tl.constexpr = tl.float64 if tiles.dtype.element_ty == tl.float64 else tl.float32
    sums, total = tl.zeros((BLOCK_Y * BLOCK_X, V), real), tl.zeros((BLOCK_Y * BLOCK_X, V), real)
    for turn in tl.range(TURNS_Y * TURNS_X, loop_unroll_factor=min(TURNS_Y * TURNS_X, 4)):
        row, i, in_row = _covering(y, turn // TURNS_X, height, TH, SY, TURNS_Y)
        column, j, in_column = _covering(x, turn % TURNS_X, width, TW, SX, TURNS_X)
        number, covered = row * columns + column, in_row & in_column
        if slots is not None:
            number += b * rows * columns
            covered = covered & (number >= first) & (number <= last)
            slot = tl.load(slots + number, mask=covered, other=-1)
            number, covered = (slot - tl.load(slots + first)).to(INDEX), slot >= 0
        source = (
            b * batch_stride + number * tile_stride + c * channel_stride + i * row_stride + j * column_stride
        )
        values = tl.load(tiles + _elements(source, V), mask=covered[:, None], other=0).to(real)
        if window is not None:
            weights = tl.load(window + _elements(i * TW + j, V), mask=covered[:, None], other=0)
            values *= weights
            total += weights
        sums += values

    inside = ((y < height) & (x < width))[:, None]
    target = image + _elements(((b * channels + c) * height + y) * width + x, V)
    if slots is not None:
        inside = inside & (tl.max(tl.abs(total), axis=1) != 0)[:, None]
        sums += tl.load(target, mask=inside)
        if c == 0:
            running = totals + _elements((b * height + y) * width + x, V)
            tl.store(running, tl.load(running, mask=inside) + total, mask=inside)
    elif window is not None:
        sums /= tl.where(total == 0, float("inf"), total)
    tl.store(target, sums, mask=inside)


@triton.jit
def share_out(
    tiles,  # (B, N, C, TH, TW), contiguous
    image,  # (B, C, H, W)
    window,  # (TH, TW)
    channels,
    height,
    width,
    batch_stride,
    channel_stride,
    row_stride,
    column_stride,
    TH: tl.constexpr,
    TW: tl.constexpr,
    SY: tl.constexpr,
    SX: tl.constexpr,
    TURNS_Y: tl.constexpr,
    TURNS_X: tl.constexpr,
    V: tl.constexpr,
    BLOCK_Y: tl.constexpr,
    BLOCK_X: tl.constexpr,
    INDEX: tl.constexpr,
):
    """tile = window * image / sum(window). Each pixel is read once and written to all of its tiles."""
    b, c, y, x = _block(0, channels, height, width, BLOCK_Y, BLOCK_X, INDEX)
    rows, columns = tl.cdiv(height - TH, SY) + 1, tl.cdiv(width - TW, SX) + 1
    source = b * batch_stride + c * channel_stride + y * row_stride + x * column_stride
    values = tl.load(image + _elements(source, V), mask=((y < height) & (x < width))[:, None])
    values = values.to(window.dtype.element_ty)
    total = tl.zeros_like(values)
    for writing in tl.static_range(2):
        for turn in tl.range(
            TURNS_Y * TURNS_X, loop_unroll_factor=TURNS_Y * TURNS_X if TURNS_Y * TURNS_X < 10 else 4
        ):
            row, i, in_row = _covering(y, turn // TURNS_X, height, TH, SY, TURNS_Y)
            column, j, in_column = _covering(x, turn % TURNS_X, width, TW, SX, TURNS_X)
            covered = (in_row & in_column)[:, None]
            weights = tl.load(window + _elements(i * TW + j, V), mask=covered, other=0)
            if writing:
                plane = ((b * rows + row) * columns + column) * channels + c
                tl.store(tiles + _elements((plane * TH + i) * TW + j, V), values * weights, mask=covered)
            else:
                total += weights
        if not writing:
            values /= tl.where(total == 0, float("inf"), total)
