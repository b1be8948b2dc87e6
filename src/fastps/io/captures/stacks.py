"""Decoding alike frames into one stack."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from itertools import groupby, takewhile
from pathlib import Path
from threading import Event

import numpy as np

from fastps.errors import InputError
from fastps.io.captures.pairing import Frame
from fastps.io.captures.scratch import ScratchStack
from fastps.io.curves import Curve
from fastps.io.formats import Header
from fastps.io.images import open_image, read_header

_MAX_THREADS = 16


@dataclass(frozen=True, kw_only=True)
class StackHeader(Header):
    """The first frame's header, which the others must agree with."""

    first: Frame
    count: int

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.count, self.height, self.width, self.channels

    @property
    def nbytes(self) -> int:
        return self.count * self.height * self.width * self.channels * self.dtype.itemsize


def stack_header(frames: Sequence[Frame], pages: int) -> StackHeader:
    """`pages` is how many a file must hold if the frames are its pages."""
    first = frames[0]
    header = read_header(first.path, None if first.page is None else pages)
    if first.page is not None and header.pages != pages:
        raise InputError(f"{first.path}: holds {_frames(header.pages)}, but there are {pages} lights")
    return StackHeader(**vars(header), first=first, count=len(frames))


def read_stack(
    frames: Sequence[Frame],
    header: StackHeader,
    curve: Curve | None = None,
    *,
    memory: int | None = None,
    scratch: str | Path | None = None,
    threads: int | None = None,
) -> tuple[np.ndarray, set[int]]:
    """The (K, H, W, C) stack and the EXIF orientations that occur in it.

    A stack of more than `memory` bytes is a read-only map of a file in `scratch`. If a `curve` is given, the
    frames' tags need not agree.
    """
    if memory is None or header.nbytes <= memory:
        stack = np.empty(header.shape, header.dtype)
        return stack, for_each_frame(frames, header, curve, into=stack, threads=threads)
    # Each thread holds one frame, and about as much again while it decodes.
    threads = max(1, min(threads or _cores(), memory * header.count // header.nbytes // 2))
    with ScratchStack(header.shape, header.dtype, scratch) as file:
        orientations = for_each_frame(frames, header, curve, use=file.__setitem__, threads=threads)
        return file.mapped(), orientations


def read_frames(files: Sequence[Path], curve: Curve | None = None) -> tuple[np.ndarray, Curve]:
    """Alike images as one (K, H, W, C) array, with their curve unless one is given."""
    frames = [Frame(file) for file in files]
    header = stack_header(frames, 1)
    return read_stack(frames, header, curve)[0], curve or header.curve()


def for_each_frame(
    frames: Sequence[Frame],
    header: StackHeader,
    curve: Curve | None,
    *,
    into: np.ndarray | None = None,
    use: Callable[[int, np.ndarray], None] = lambda index, pixels: None,
    threads: int | None = None,
) -> set[int]:
    """Decode each frame `into` a stack, or else into a buffer that lasts while `use(index, pixels)` runs.

    Returns the EXIF orientations that occur.
    """
    threads = min(threads or _cores(), len(frames))

    stack = None if header.first.page is None else header.pages
    traits, stopped = _traits(header, curve), Event()

    def read_share(share: int) -> set[int]:
        buffer = np.empty(header.shape[1:], header.dtype) if into is None else into[0]
        orientations = set()
        for path, indices in groupby(range(share, len(frames), threads), lambda index: frames[index].path):
            if stopped.is_set():
                break
            with open_image(path, stack) as (own, decode):
                if _traits(own, curve) != traits or (own.pages > 2 and not stack):
                    raise _unlike(path, own, header, curve)
                orientations.add(own.orientation)
                for index in takewhile(lambda _: not stopped.is_set(), indices):
                    out = buffer if into is None else into[index]
                    pixels = decode(frames[index].page or 0, out)
                    if not np.may_share_memory(pixels, out):
                        out[:] = np.atleast_3d(pixels)[..., : header.channels]
                    use(index, out)
        return orientations

    if threads == 1:
        return read_share(0)
    with ThreadPoolExecutor(threads) as pool:
        try:
            shares = [pool.submit(read_share, share) for share in range(threads)]
            return set().union(*(share.result() for share in as_completed(shares)))
        finally:
            stopped.set()  # a damaged frame, or Ctrl-C, need not wait for all the others


def _unlike(path: Path, header: Header, first: StackHeader, curve: Curve | None) -> InputError:
    own, wanted = ("{} x {} {} {}, {}".format(*_traits(each, curve)) for each in (header, first))
    if own == wanted:
        return InputError(f"{path}: holds {_frames(header.pages)}; give the file itself as a capture")
    return InputError(f"{path}: is {own}, but {first.first.name} is {wanted}")


def _traits(header: Header, curve: Curve | None) -> tuple[object, ...]:
    return (
        header.width,
        header.height,
        "RGB" if header.channels == 3 else "grey",
        header.dtype,
        curve or header.curve(),
    )


def _frames(count: int) -> str:
    return "one frame" if count == 1 else f"{count} frames"


def _cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MAX_THREADS)
