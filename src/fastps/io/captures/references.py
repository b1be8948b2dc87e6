"""The frames that correct a capture: the dark frame, and the shots of a white card."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fastps.errors import InputError
from fastps.io.captures.pairing import Frame
from fastps.io.captures.stacks import StackHeader, for_each_frame, read_stack, stack_header
from fastps.io.curves import Curve

_CELLS = 128  # along the longer side of a reduced shot
_SAMPLES = 8  # along a cell's side


def read_dark(path: Path, header: StackHeader, curve: Curve | None) -> np.ndarray:
    """(H, W, C), stored as the frames are."""
    like_a_frame = StackHeader(**{**vars(header), "first": Frame(Path(header.first.name)), "count": 1})
    return read_stack([Frame(path)], like_a_frame, curve)[0][0]


def read_white(
    shots: Sequence[Frame],
    pages: int,
    header: StackHeader,
    curve: Curve | None,
    dark: np.ndarray | None,
    threads: int | None,
) -> np.ndarray:
    """(K, h, w, C) float32: the mean linear light of each cell of a coarse grid, less the dark frame's."""
    own = stack_header(shots, pages)
    if own.shape != header.shape:
        raise InputError(
            f"{shots[0].path}: has the shape {own.shape[1:]}, but the frames have {header.shape[1:]}"
        )
    scale = min(1, _CELLS / max(header.height, header.width))
    cells = [max(1, round(side * scale)) for side in (header.height, header.width)]
    rows, columns = (
        ((np.arange(count * _SAMPLES) + 0.5) * side / (count * _SAMPLES)).astype(np.intp)
        for count, side in zip(cells, (header.height, header.width), strict=True)
    )

    def reduced(pixels: np.ndarray, pixels_curve: Curve) -> np.ndarray:
        linear = np.nan_to_num(pixels_curve.to_linear(pixels[rows].take(columns, axis=1)), posinf=0, neginf=0)
        strips = linear.reshape(cells[0], _SAMPLES, -1).mean(axis=1)
        return strips.reshape(*cells, _SAMPLES, -1).mean(axis=2)

    white = np.empty((len(shots), *cells, header.channels), np.float32)

    def keep(index: int, pixels: np.ndarray) -> None:
        white[index] = reduced(pixels, curve or own.curve())

    for_each_frame(shots, own, curve, use=keep, threads=threads)
    return white if dark is None else white - reduced(dark, curve or header.curve())
