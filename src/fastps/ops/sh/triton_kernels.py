"""Triton kernels for `sh_shade`. All tensors are contiguous.

Along one axis, `fine` pixels sample `coarse` light cells. Pixel p lies at the exact fraction
((2p + 1) coarse - fine) / (2 fine). Interval i, from 0 to `coarse`, holds those between cells i - 1 and i.
Sums are in the dtype ACC, and INDEX is the narrowest integer type that holds every offset and fraction.
"""

import triton
import triton.language as tl


@triton.jit
def _interval_start(interval: tl.tensor, fine: tl.tensor, coarse: tl.tensor) -> tl.tensor:
    start = ((2 * interval - 1) * fine + coarse - 1) // (2 * coarse)
    return tl.where(interval <= 0, 0, tl.minimum(start, fine))


@triton.jit
def _cell_weight(
    pixel: tl.tensor, cell: tl.tensor, fine: tl.tensor, coarse: tl.tensor, ACC: tl.constexpr
) -> tl.tensor:
    """The weight of a cell at a pixel of either interval beside it."""
    step = 2 * fine
    position = tl.minimum(tl.maximum((2 * pixel + 1) * coarse - fine, 0), step * (coarse - 1))
    return (step - tl.abs(position - step * cell)).to(ACC) * (1 / step.to(ACC))


@triton.jit
def _load(pointer: tl.tensor, mask: tl.tensor, ACC: tl.constexpr) -> tl.tensor:
    return tl.load(pointer, mask, other=0.0).to(ACC)


@triton.jit
def _load_normals(pointer: tl.tensor, plane: tl.tensor, mask: tl.tensor, ACC: tl.constexpr) -> tl.tuple:
    return (
        _load(pointer, mask, ACC),
        _load(pointer + plane, mask, ACC),
        _load(pointer + plane + plane, mask, ACC),
    )


@triton.jit
def _polynomials(x: tl.tensor, y: tl.tensor, z: tl.tensor) -> tl.tuple:
    return tl.full(x.shape, 1, x.dtype), y, z, x, x * y, y * z, 3 * z * z - 1, x * z, x * x - y * y


@triton.jit
def _dot(polynomials: tl.tuple, light: tl.tuple) -> tl.tensor:
    total = polynomials[0] * light[0]
    for k in tl.static_range(1, 9):
        total += polynomials[k] * light[k]
    return total


@triton.jit
def _flat_tile(plane: tl.tensor, INDEX: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tuple:
    """This program's image, its pixels' offsets in a plane and their mask, when rows do not matter."""
    program = tl.program_id(0).to(INDEX)
    blocks = (plane - 1) // COLUMNS + 1
    pixels = program % blocks * COLUMNS + tl.arange(0, COLUMNS)
    return program // blocks, pixels, pixels < plane


@triton.jit
def _interval_tile(
    height: tl.tensor,
    width: tl.tensor,
    h: tl.tensor,
    w: tl.tensor,
    chunks: tl.tensor,
    INDEX: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    ACC: tl.constexpr,
) -> tl.tuple:
    """As `_flat_tile`, plus bilinear taps. The rows share an interval, so a thread loads each tap once."""
    height, width, h, w = height.to(INDEX), width.to(INDEX), h.to(INDEX), w.to(INDEX)
    program = tl.program_id(0).to(INDEX)
    blocks = (width - 1) // COLUMNS + 1
    columns = program % blocks * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    chunk = program // blocks % chunks
    i = program // blocks // chunks % (h + 1)
    image = program // blocks // chunks // (h + 1)
    rows = _interval_start(i, height, h) + chunk * ROWS + tl.arange(0, ROWS)[:, None]
    mask = (rows < _interval_start(i + 1, height, h)) & (columns < width)

    # The right tap is always the next cell, which halves the address arithmetic.
    left = ((2 * columns + 1) * w + width) // (2 * width) - 1
    left = tl.maximum(tl.minimum(left, w - 2), 0)
    top, bottom = tl.maximum(i - 1, 0), tl.minimum(i, h - 1)
    down, across = _cell_weight(rows, bottom, height, h, ACC), _cell_weight(columns, left + 1, width, w, ACC)
    return (
        image,
        rows * width + columns,
        mask,
        (top * w + left, bottom * w + left, left + 1 < w, across, down),
    )


@triton.jit
def _sample_row(left: tl.tensor, has_right: tl.tensor, across: tl.tensor, ACC: tl.constexpr) -> tl.tensor:
    value = tl.load(left).to(ACC)
    return value + across * (_load(left + 1, has_right, ACC) - value)


@triton.jit
def _light(
    global_sh: tl.tensor,
    local_sh: tl.tensor,
    channel: tl.tensor,
    cells: tl.tensor,
    taps: tl.tuple,
    WEIGHTS: tl.constexpr,
    COARSE: tl.constexpr,
    ACC: tl.constexpr,
) -> tl.tuple:
    """The nine weighted coefficients of one channel. Without COARSE, `taps` is the pixels and their mask."""
    light = ()  # type: tuple
    for k in tl.static_range(9):
        if local_sh is None:
            value = tl.load(global_sh + channel * 9 + k).to(ACC)
        else:
            source = local_sh + (channel * 9 + k) * cells
            if COARSE:
                top, bottom, has_right, across, down = taps
                value = _sample_row(source + top, has_right, across, ACC)
                rise = _sample_row(source + bottom, has_right, across, ACC) - value
            else:
                pixels, mask = taps
                value = _load(source + pixels, mask, ACC)
            if global_sh is not None:
                value += tl.load(global_sh + channel * 9 + k).to(ACC)
        value *= WEIGHTS[k]
        if COARSE:
            value += down * (rise * WEIGHTS[k])
        light = light + (value,)  # noqa: RUF005 (Triton has no unpacking)
    return light


# An unknown `width` keeps loads scalar, which gives each thread one whole column of an interval tile.
@triton.jit(do_not_specialize=["height", "width", "h", "w", "chunks"])
def shade(
    normals: tl.tensor,
    global_sh: tl.tensor | None,
    local_sh: tl.tensor | None,
    albedo: tl.tensor | None,
    out: tl.tensor,
    plane: tl.tensor,
    cells: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    h: tl.tensor,
    w: tl.tensor,
    chunks: tl.tensor,
    CHANNELS: tl.constexpr,
    WEIGHTS: tl.constexpr,
    ACC: tl.constexpr,
    INDEX: tl.constexpr,
    COARSE: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    if COARSE:
        image, pixels, mask, taps = _interval_tile(height, width, h, w, chunks, INDEX, ROWS, COLUMNS, ACC)
    else:
        image, pixels, mask = _flat_tile(plane, INDEX, COLUMNS)
        taps = pixels, mask
    x, y, z = _load_normals(normals + image * 3 * plane + pixels, plane, mask, ACC)
    polynomials = _polynomials(x, y, z)
    for c in range(CHANNELS):
        channel = image * CHANNELS + c
        shading = _dot(polynomials, _light(global_sh, local_sh, channel, cells, taps, WEIGHTS, COARSE, ACC))
        if albedo is not None:
            shading *= _load(albedo + channel * plane + pixels, mask, ACC)
        tl.store(out + channel * plane + pixels, shading, mask)


@triton.jit(do_not_specialize=["height", "width", "h", "w", "chunks"])
def shade_backward(
    grad: tl.tensor,
    normals: tl.tensor,
    global_sh: tl.tensor | None,
    local_sh: tl.tensor | None,
    albedo: tl.tensor | None,
    grad_normals: tl.tensor | None,
    global_sums: tl.tensor | None,
    grad_local: tl.tensor | None,
    grad_albedo: tl.tensor | None,
    plane: tl.tensor,
    cells: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    h: tl.tensor,
    w: tl.tensor,
    chunks: tl.tensor,
    CHANNELS: tl.constexpr,
    WEIGHTS: tl.constexpr,
    ACC: tl.constexpr,
    INDEX: tl.constexpr,
    COARSE: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Every gradient but those of the lights beside a coarse one. `global_sums` is (programs, 9C)."""
    if COARSE:
        image, pixels, mask, taps = _interval_tile(height, width, h, w, chunks, INDEX, ROWS, COLUMNS, ACC)
    else:
        image, pixels, mask = _flat_tile(plane, INDEX, COLUMNS)
        taps = pixels, mask
    x, y, z = _load_normals(normals + image * 3 * plane + pixels, plane, mask, ACC)
    polynomials = _polynomials(x, y, z)
    dx, dy, dz = tl.zeros_like(x), tl.zeros_like(x), tl.zeros_like(x)
    for c in range(CHANNELS):
        channel = image * CHANNELS + c
        light = _light(global_sh, local_sh, channel, cells, taps, WEIGHTS, COARSE, ACC)
        upstream = _load(grad + channel * plane + pixels, mask, ACC)
        g = upstream
        if albedo is not None:
            g *= _load(albedo + channel * plane + pixels, mask, ACC)
        if grad_albedo is not None:
            tl.store(grad_albedo + channel * plane + pixels, upstream * _dot(polynomials, light), mask)
        if grad_normals is not None:
            squares = 2 * light[8]
            dx += g * (light[3] + y * light[4] + z * light[7] + x * squares)
            dy += g * (light[1] + x * light[4] + z * light[5] - y * squares)
            dz += g * (light[2] + x * light[7] + y * light[5] + 6 * z * light[6])
        for k in tl.static_range(9):
            term = g * polynomials[k]
            if grad_local is not None:
                tl.store(grad_local + (channel * 9 + k) * plane + pixels, term * WEIGHTS[k], mask)
            if global_sums is not None:
                tl.store(
                    global_sums + (tl.program_id(0).to(INDEX) * CHANNELS + c) * 9 + k,
                    tl.sum(term) * WEIGHTS[k],
                )
    if grad_normals is not None:
        target = grad_normals + image * 3 * plane + pixels
        tl.store(target, dx, mask)
        tl.store(target + plane, dy, mask)
        tl.store(target + plane + plane, dz, mask)


@triton.jit(do_not_specialize=["height", "width", "h", "w", "splits", "split_rows", "reach"])
def coarse_light_backward(
    grad: tl.tensor,
    normals: tl.tensor,
    albedo: tl.tensor | None,
    sums: tl.tensor,
    plane: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    h: tl.tensor,
    w: tl.tensor,
    splits: tl.tensor,
    split_rows: tl.tensor,
    reach: tl.tensor,
    CHANNELS: tl.constexpr,
    WEIGHTS: tl.constexpr,
    ACC: tl.constexpr,
    INDEX: tl.constexpr,
    GROUP: tl.constexpr,
    ROWS: tl.constexpr,
    CELLS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Each cell gathers from the pixels that it reaches, so that no atomics reorder the sum.

    A program sums `split_rows` pixel rows for CELLS cells and GROUP channels. `sums` is
    (B, 9C, h, w, splits). A cell reaches at most `reach` pixel columns.
    """
    height, width, h, w = height.to(INDEX), width.to(INDEX), h.to(INDEX), w.to(INDEX)
    program = tl.program_id(0).to(INDEX)
    blocks = tl.cdiv(w, CELLS)
    j = program % blocks * CELLS + tl.arange(0, CELLS)[:, None]
    split = program // blocks % splits
    i = program // blocks // splits % h
    channel = program // blocks // splits // h * GROUP
    normals += channel // CHANNELS * 3 * plane

    row = _interval_start(i, height, h) + split * split_rows
    last_row = tl.minimum(row + split_rows, _interval_start(i + 2, height, h))
    first_column, last_column = _interval_start(j, width, w), _interval_start(j + 2, width, w)
    lane = tl.arange(0, COLUMNS)[None, :]

    totals = ()  # type: tuple
    for _ in tl.static_range(9 * GROUP):
        totals = totals + (tl.zeros((CELLS, COLUMNS), ACC),)  # noqa: RUF005
    while row < last_row:
        done = 0
        while done < reach:
            columns = first_column + done + lane
            across = _cell_weight(columns, j, width, w, ACC)
            for r in tl.static_range(ROWS):
                pixels = (row + r) * width + columns
                mask = columns < tl.where(row + r < last_row, last_column, 0)
                weight = across * _cell_weight(row + r, i, height, h, ACC)
                x, y, z = _load_normals(normals + pixels, plane, mask, ACC)
                polynomials = _polynomials(x, y, z)
                updated = ()  # type: tuple
                for c in tl.static_range(GROUP):
                    g = weight * _load(grad + (channel + c) * plane + pixels, mask, ACC)
                    if albedo is not None:
                        g *= _load(albedo + (channel + c) * plane + pixels, mask, ACC)
                    for k in tl.static_range(9):
                        updated = updated + (totals[c * 9 + k] + g * polynomials[k],)  # noqa: RUF005
                totals = updated
            done += COLUMNS
        row += ROWS
    # Storing from the first column of the whole tile spares each sum a trip through shared memory.
    target = sums + ((channel * 9 * h + i) * w + j) * splits + split + lane
    for n in tl.static_range(9 * GROUP):
        tl.store(target, tl.sum(totals[n], 1, keep_dims=True) * WEIGHTS[n % 9], (j < w) & (lane == 0))
        target += h * w * splits
