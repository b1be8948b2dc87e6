"""Run a function over a large image, a batch of tiles at a time."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import torch
from torch import Tensor

from fastps.ops.checks import check_float
from fastps.ops.memory import empty
from fastps.ops.modes import is_ordinary, is_transformed, needs_grad
from fastps.ops.tiles import operators, reference
from fastps.ops.tiles.grid import Axis, Pair, fit_tiles, tile_positions
from fastps.ops.tiles.windows import check_window, make_window

CPU_BATCH_PIXELS = 1 << 16  # stays in the caches
GPU_BATCH_PIXELS = 1 << 20  # outweighs a batch's launches


def sliding_window(
    fn: Callable[..., Tensor],
    image: Tensor | Sequence[Tensor],
    tile: Pair,
    stride: Pair,
    *,
    window: str | Tensor = "uniform",
    mask: Tensor | None = None,
    batch_size: int | None = None,
) -> Tensor:
    """Apply `fn` to overlapping tiles and blend its results.

    This is `stitch_tiles` of `fn` of `extract_tiles`, but it holds one batch of tiles at a time unless
    gradients are being recorded.

    Args:
        fn: Takes tiles (M, ..., tile height, tile width), one argument per image, and returns floats
            (M, ..., h, w). It may change the channels and scale the resolution.
        image: (B, ..., H, W) of any real dtype and strides, or a tuple of aligned images. `tile` and
            `stride` count the first one's pixels; the others may be at a multiple or fraction of its size.
        tile: The tiles' height and width, or one number for both.
        stride: The step from tile to tile, at most `tile`.
        window: As for `stitch_tiles`. A tensor has the height and width of `fn`'s results.
        mask: (H, W), (B, H, W) or (B, 1, H, W), also at a multiple or fraction of the size. Tiles with no
            nonzero pixel are skipped, which changes nothing inside the mask. Pixels under no tile are zero.
        batch_size: Tiles per call of `fn`. The default makes up 256² pixels, or 1024² on a GPU.

    Returns:
        (B, ..., H * h / tile height, W * w / tile width).

    Example:
        >>> sliding_window(torch.nn.Conv2d(3, 8, 2, stride=2), torch.rand(1, 3, 100, 60), 32, 16).shape
        torch.Size([1, 8, 50, 30])
    """
    images = list(image) if isinstance(image, Sequence) else [image]
    _check_images(images)
    check_window(window)
    batch, device = images[0].shape[0], images[0].device
    grid = fit_tiles(images[0].shape[-2], images[0].shape[-1], tile, stride)
    if batch_size is None:
        pixels = CPU_BATCH_PIXELS if images[0].is_cpu else GPU_BATCH_PIXELS
        batch_size = max(pixels // max(grid[0].tile * grid[1].tile, 1), 1)
    elif operator.index(batch_size) < 1:
        raise ValueError(f"expected batch_size to be at least 1, got {batch_size}")

    count = batch * grid[0].tiles * grid[1].tiles
    used = None if mask is None else _tiles_in_mask(mask, batch, grid).to(device)
    numbers = torch.arange(count, device=device) if used is None else used.nonzero()[:, 0]
    # With nothing to do, one tile still tells the result's shape.
    wanted = numbers if numbers.shape[0] else torch.arange(min(count, 1), device=device)
    sources = [_batches(each, _aligned(grid, each, "every image"), wanted, batch_size) for each in images]
    results = _results(fn, zip(*sources, strict=True))

    first = next(results)
    rows = grid[0].scaled(first.shape[-2], grid[0].tile, "fn's result")
    columns = grid[1].scaled(first.shape[-1], grid[1].tile, "fn's result")
    shape = (batch, *first.shape[1:-2], rows.size, columns.size)
    if not numbers.shape[0] or not first.numel():
        return first.new_zeros(shape)
    weights = make_window(window, rows, columns, first)
    blend = _stitch_all if _is_recorded(first, weights) else _add_as_they_come
    batches = (_one_channel_axis(result) for result in chain(iter([first]), results))
    dtype, numbers = first.dtype, numbers.to(first.device)
    del first  # the iterator lets go of it once it is blended
    return blend(batches, numbers, batch, rows, columns, weights).to(dtype).view(shape)


def _check_images(images: list[Tensor]) -> None:
    if not images:
        raise ValueError("expected at least one image")
    for image in images:
        if not isinstance(image, Tensor):
            raise TypeError(
                f"expected image to be a torch.Tensor or a tuple of them, got {type(image).__name__}"
            )
        if image.is_complex():
            raise TypeError(f"expected a real image, got {image.dtype}")
        if image.ndim < 3:
            raise ValueError(f"expected image of shape (B, ..., H, W), got {tuple(image.shape)}")
        if image.shape[0] != images[0].shape[0]:
            raise ValueError(
                f"expected images of one batch size, got {images[0].shape[0]} and {image.shape[0]}"
            )
        if image.device != images[0].device:
            raise ValueError(f"expected images on one device, got {images[0].device} and {image.device}")


def _aligned(grid: tuple[Axis, Axis], image: Tensor, what: str) -> tuple[Axis, Axis]:
    rows, columns = grid
    return rows.scaled(image.shape[-2], rows.size, what), columns.scaled(image.shape[-1], columns.size, what)


def _one_channel_axis(tensor: Tensor) -> Tensor:
    return tensor.unsqueeze(1) if tensor.ndim == 3 else tensor.flatten(1, -3)


def _is_recorded(*tensors: Tensor) -> bool:
    """Whether autograd or a tracer has to see what happens to these tensors."""
    return is_transformed() or needs_grad(*tensors)


def _tiles_in_mask(mask: Tensor, batch: int, grid: tuple[Axis, Axis]) -> Tensor:
    """(B * N,) flags."""
    if not isinstance(mask, Tensor):
        raise TypeError(f"expected mask to be a torch.Tensor, got {type(mask).__name__}")
    if mask.ndim < 2 or tuple(mask.shape[:-2]) not in ((), (1,), (batch,), (1, 1), (batch, 1)):
        raise ValueError(f"expected mask of shape (H, W), (B, H, W) or (B, 1, H, W), got {tuple(mask.shape)}")
    rows, columns = _aligned(grid, mask, "mask")
    if not mask.numel():
        return mask.new_zeros(batch * rows.tiles * columns.tiles, dtype=torch.bool)
    inside = mask.bool().view(torch.uint8).reshape(-1, rows.size, columns.size)
    strips = inside.unfold(1, rows.tile, rows.stride).amax(-1)
    if strips.shape[1] < rows.tiles:
        strips = torch.cat([strips, inside[:, -rows.tile :].amax(1, keepdim=True)], 1)
    used = strips[:, :, tile_positions(*columns, mask.device)].amax(-1)
    return used.expand(batch, -1, -1).flatten().bool()


def _batches(image: Tensor, grid: tuple[Axis, Axis], numbers: Tensor, batch_size: int) -> Iterator[Tensor]:
    rows, columns = grid
    shape = (*image.shape[1:-2], rows.tile, columns.tile)
    if _is_recorded(image) and image.is_floating_point():
        # One extraction has one backward pass; one per batch would fill a whole image's gradient each time.
        tiles = operators.extract(
            _one_channel_axis(image), None, rows.tile, columns.tile, rows.stride, columns.stride
        ).flatten(0, 1)
        if numbers.shape[0] < tiles.shape[0]:
            tiles = tiles.index_select(0, numbers)
        for part in tiles.split(batch_size):
            yield part.view(part.shape[0], *shape).clone()  # fn may work in place
        return
    image = image if image.ndim == 5 else _one_channel_axis(image)
    for part in numbers.split(batch_size):
        tiles = empty(image, (part.shape[0], *shape))
        if tiles.numel():
            args = (tiles.view(-1, *image.shape[1:-2], *shape[-2:]), image, part, rows.stride, columns.stride)
            if is_ordinary([image]):
                operators.take(image, args)
            else:
                reference.take_tiles(*args)
        yield tiles


def _results(fn: Callable[..., Tensor], batches: Iterator[tuple[Tensor, ...]]) -> Iterator[Tensor]:
    expected = None
    for tiles in batches:
        result = fn(*tiles)
        check_float("fn's result", result)
        if result.ndim < 3 or result.shape[0] != tiles[0].shape[0]:
            raise ValueError(
                f"expected fn to return ({tiles[0].shape[0]}, ..., height, width) for as many tiles, "
                f"got {tuple(result.shape)}"
            )
        found = (tuple(result.shape[1:]), result.dtype, result.device)
        expected = expected or found
        if found != expected:
            raise ValueError(
                f"expected fn to return the same kind of tiles each time, got {expected} then {found}"
            )
        yield result


def _stitch_all(
    batches: Iterator[Tensor], numbers: Tensor, batch: int, rows: Axis, columns: Axis, weights: Tensor
) -> Tensor:
    def stitch(tiles: Tensor) -> Tensor:
        if tiles.shape[0] < count:
            tiles = tiles.new_zeros(count, *tiles.shape[1:]).index_copy_(0, numbers, tiles)
        tiles = tiles.unflatten(0, (batch, count // batch))
        return operators.stitch(tiles, weights, rows.size, columns.size, rows.stride, columns.stride)

    count = batch * rows.tiles * columns.tiles
    tiles = torch.cat(list(batches))
    if tiles.shape[0] == count:
        return stitch(tiles)
    share = stitch(weights.new_ones(tiles.shape[0], 1, *weights.shape))  # of the weight, in tiles that ran
    return stitch(tiles.to(weights.dtype)) / torch.where(share == 0, 1, share)


def _add_as_they_come(
    batches: Iterator[Tensor], numbers: Tensor, batch: int, rows: Axis, columns: Axis, weights: Tensor
) -> Tensor:
    slots = numbers.new_full((batch * rows.tiles * columns.tiles,), -1)
    slots[numbers] = torch.arange(len(numbers), device=numbers.device)
    listed = numbers.cpu()
    done = 0
    for tiles in batches:
        if not done:
            sums = empty(weights, (batch, tiles.shape[1], rows.size, columns.size)).zero_()
            totals = empty(weights, (batch, 1, rows.size, columns.size)).zero_()
        first, last = int(listed[done]), int(listed[done + tiles.shape[0] - 1])
        args = (sums, totals, tiles, weights, slots, first, last, rows.stride, columns.stride)
        if is_ordinary([tiles, weights]) and not needs_grad(tiles):
            operators.add(sums, args)
        else:
            reference.add_tiles(*args)
        done += tiles.shape[0]
    return sums.div_(totals.masked_fill_(totals == 0, math.inf))
