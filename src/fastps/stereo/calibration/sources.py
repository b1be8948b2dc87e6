"""The shots of the ball, from files or from an array."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fastps.errors import InputError
from fastps.io.captures.companions import Companions
from fastps.io.captures.names import some
from fastps.io.captures.pairing import Frame
from fastps.io.captures.shots import locate_shots
from fastps.io.captures.stacks import for_each_frame, stack_header
from fastps.io.curves import LINEAR, Curve
from fastps.io.images import read_header

Use = Callable[[int, np.ndarray], None]


@dataclass(frozen=True)
class BallShots:
    source: str
    names: list[str]
    size: tuple[int, int]
    curve: Curve
    for_each: Callable[[Use], object]  # calls a function with each frame's index and (H, W, C) pixels
    orientations: frozenset[int] = frozenset({1})
    find_outline: Callable[[], Path | None] = lambda: None  # a mask or a circle file among the shots
    notes: tuple[str, ...] = ()


def shots_in_array(value: Any, curve: Curve | None) -> BallShots:
    try:
        images = np.asarray(value)
    except ValueError as error:
        raise InputError(f"images: the items differ in size or type ({error})") from error
    if images.ndim < 3 or images.shape[3:] not in ((), (1,), (3,)) or images.dtype.kind not in "uif":
        raise InputError(
            f"images: expected (K, H, W) or (K, H, W, 3) numbers, not {images.shape} {images.dtype}"
        )

    def for_each(use: Use) -> None:
        for index, image in enumerate(images):
            use(index, np.atleast_3d(image))

    return BallShots("images", _numbered(len(images)), images.shape[1:3], curve or LINEAR, for_each)


def shots_in_files(path: Path, pattern: str | None, curve: Curve | None, mask: Path | None) -> BallShots:
    shots = locate_shots(path, pattern, but=[mask] if mask else [])
    left_out: list[str] = []
    if shots.stack:
        pages = read_header(shots.stack).pages
        frames = [Frame(shots.stack, page) for page in range(pages)]
    else:
        frames, left_out = shots.frames_without_lights()
    header = stack_header(frames, len(frames))

    def find_outline() -> Path | None:
        companions = Companions(shots, [frame.path for frame in frames])
        circles = (
            folder.file(name) for folder in shots.folders for name in ("circle.txt", "circle_data.txt")
        )
        return companions.ball_mask() or next(filter(None, circles), None) or companions.mask()

    return BallShots(
        str(path),
        _numbered(len(frames)) if shots.stack else [frame.name for frame in frames],
        (header.height, header.width),
        curve or header.curve(),
        lambda use: for_each_frame(frames, header, curve, use=use),
        frozenset(read_header(file).orientation for file in {frame.path for frame in frames}),
        find_outline,
        (f"left out {some(left_out)}, whose names are unlike the others",) if left_out else (),
    )


def _numbered(count: int) -> list[str]:
    return [f"frame_{number + 1}" for number in range(count)]
