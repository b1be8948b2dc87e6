"""Laying a mask over frames whose EXIF tags made the mask's editor turn them."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from fastps.errors import InputError
from fastps.io.captures.scratch import release
from fastps.io.images import as_stored, mask_of, read_image, upright

_SIDE = 400  # pixels along the longer side at which outlines are compared


def read_frame_mask(
    path: Path, frames: np.ndarray, orientations: Iterable[int]
) -> tuple[np.ndarray, tuple[str, ...]]:
    """A mask file as (H, W) booleans in the orientation of the stored (K, H, W, C) frames, and any note."""
    turns = read_mask_turns(path, frames.shape[1:3], orientations)
    best = _best_outline(turns, frames)
    doubt = (
        f"the frames' EXIF tags turn them, and their edges do not show whether {path.name} is turned too; "
        "check its place in the preview"
    )
    return np.ascontiguousarray(turns[best or 0]), (doubt,) if best is None else ()


def read_mask_turns(path: Path, size: tuple[int, ...], orientations: Iterable[int]) -> list[np.ndarray]:
    """The ways in which a mask may lie on stored frames of this (H, W): as stored, then turned back."""
    image = read_image(path)
    mask = mask_of(image)
    if not mask.any():
        raise InputError(f"{path}: the mask is empty")
    shown = upright(mask, image.orientation)
    turned = [as_stored(shown, code) for code in sorted(orientations) if code != image.orientation]
    if fitting := [each for each in (mask, *turned) if each.shape == size]:
        return fitting
    raise InputError(
        f"{path}: is {mask.shape[1]} x {mask.shape[0]}, but the images are {size[1]} x {size[0]}"
    )


def _best_outline(masks: list[np.ndarray], frames: np.ndarray) -> int | None:
    """Which mask's outline runs along the frames' edges, if one does so clearly best.

    Size cannot tell a half turn, nor any turn of a square.
    """
    if len(masks) == 1:
        return 0
    step = max(1, max(frames.shape[1:3]) // _SIDE)
    edges = np.zeros(masks[0][::step, ::step].shape, np.float32)
    for frame in frames[:: max(1, len(frames) // 12)]:
        small = np.nan_to_num(frame[::step, ::step].mean(axis=2, dtype=np.float32), posinf=0, neginf=0)
        release(frames)
        edges += _steps(small)
    outlines = [_steps(mask[::step, ::step].astype(np.float32)) > 0 for mask in masks]
    shared = np.logical_and.reduce(outlines)  # of a nearly symmetric mask, only the rest tells
    own = [edges[outline & ~shared] for outline in outlines]
    scores = [float(np.median(along)) if along.size else 0.0 for along in own]
    best = int(np.argmax([1.5 * scores[0], *scores[1:]]))
    in_doubt = best == 0 and scores[0] <= 1.5 * max(scores[1:]) and any(along.size for along in own)
    return None if in_doubt else best


def _steps(image: np.ndarray) -> np.ndarray:
    """The change across each pixel."""
    padded = np.pad(image, 1, mode="edge")
    return np.abs(padded[2:, 1:-1] - padded[:-2, 1:-1]) + np.abs(padded[1:-1, 2:] - padded[1:-1, :-2])
