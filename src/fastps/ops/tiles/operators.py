"""The tile kernels as operators. Each of the two is the other's backward, to any order."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from fastps.ops.derivatives import pull_back
from fastps.ops.memory import empty
from fastps.ops.modes import is_transformed
from fastps.ops.native import kernels
from fastps.ops.op import Kernel, Op
from fastps.ops.tiles import reference
from fastps.ops.tiles.grid import count_tiles

_TRITON = "fastps.ops.tiles.triton_launch"


def _allocate_tiles(
    image: Tensor, window: Tensor | None, tile_height: int, tile_width: int, stride_y: int, stride_x: int
) -> Tensor:
    batch, channels, height, width = image.shape
    count = count_tiles(height, tile_height, stride_y) * count_tiles(width, tile_width, stride_x)
    return empty(image, (batch, count, channels, tile_height, tile_width))


def _allocate_image(
    tiles: Tensor, window: Tensor | None, height: int, width: int, stride_y: int, stride_x: int
) -> Tensor:
    batch, count, channels, tile_height, tile_width = tiles.shape
    rows, columns = count_tiles(height, tile_height, stride_y), count_tiles(width, tile_width, stride_x)
    if count != rows * columns:
        raise ValueError(
            f"expected {rows} x {columns} tiles of {(tile_height, tile_width)} for size {(height, width)} "
            f"and stride {(stride_y, stride_x)}, got {count}"
        )
    return empty(tiles, (batch, channels, height, width))


def _save(output: Tensor, values: Tensor, window: Tensor | None, *lengths: int) -> tuple[Any, ...]:
    # Both ops are linear in their values, so only a window that is being learned needs them kept.
    learning = window is not None and (window.requires_grad or is_transformed())  # vmap hides the flag
    return values if learning else None, window, values.shape[-2], values.shape[-1], *lengths


def _backward(
    op: Op, adjoint: Op, needs: Sequence[bool], grads: Sequence[Tensor], *saved: Any
) -> tuple[Tensor | None, Tensor | None]:
    values, window, height, width, *lengths = saved
    return (
        adjoint(grads[0], window, height, width, *lengths[2:]) if needs[0] else None,
        pull_back(op.reference, (False, True), grads, values, window, *lengths)[1] if needs[1] else None,
    )


extract: Op = Op(
    "extract_tiles(Tensor image, Tensor? window, SymInt tile_height, SymInt tile_width, SymInt stride_y, "
    "SymInt stride_x) -> Tensor",
    reference=reference.extract_tiles,
    allocate=_allocate_tiles,
    cpu=kernels.extract_tiles,
    triton=f"{_TRITON}:extract_tiles",
    backward=lambda *args: _backward(extract, stitch, *args),
    save=_save,
    unbatched=["window"],
)

stitch: Op = Op(
    "stitch_tiles(Tensor tiles, Tensor? window, SymInt height, SymInt width, SymInt stride_y, "
    "SymInt stride_x) -> Tensor",
    reference=reference.stitch_tiles,
    allocate=_allocate_image,
    cpu=kernels.stitch_tiles,
    triton=f"{_TRITON}:stitch_tiles",
    backward=lambda *args: _backward(stitch, extract, *args),
    save=_save,
    unbatched=["window"],
)

# The same two a batch of tiles at a time, without autograd.
take = Kernel(kernels.take_tiles, f"{_TRITON}:take_tiles")
add = Kernel(kernels.add_tiles, f"{_TRITON}:add_tiles")
