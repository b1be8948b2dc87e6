"""All that describes a whole capture, worked out once before any band of it is solved."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastps.arrays.arguments import as_images, as_mask, as_numbers, as_shots
from fastps.arrays.frames import Frames, share
from fastps.errors import InputError
from fastps.io.captures.capture import Capture
from fastps.io.curves import LINEAR
from fastps.io.lights.checks import positive_intensities
from fastps.stereo import fields
from fastps.stereo.rig import Rig, Size
from fastps.stereo.screening.judging import find_suspects
from fastps.stereo.screening.suspects import SuspectFrame


@dataclass
class Job:
    """A capture that is ready to solve. Its frames and its rig lack the suspects."""

    images: np.ndarray | Tensor  # as given; results are of their kind
    frames: Frames
    mask: Tensor | None
    rig: Rig
    suspects: tuple[SuspectFrame, ...]
    kept: list[int]


def prepare(
    images: Any,
    rig: Rig,
    *,
    device: torch.device | None,
    flat: bool,
    screen: bool,
    mask: Any = None,
    intensities: Tensor | None = None,
    dark: Any = None,
    white: Any = None,
) -> Job:
    """Check a Capture or an array of frames, correct it, and leave out the frames that disagree."""
    capture = images if isinstance(images, Capture) else None
    images = as_images(capture.stored_images if capture else images, len(rig))
    colour = images if images.ndim == 4 else images[..., None]
    size, channels = (colour.shape[1], colour.shape[2]), colour.shape[3]
    if rig.near is not None:
        rig.near.check_size(*size)
    if capture and intensities is None:
        intensities = as_intensities(capture.stored_intensities, len(rig))
    if intensities is not None and channels == 1:
        intensities = intensities.mean(dim=1, keepdim=True)

    if device is None and isinstance(images, Tensor):
        device = images.device
    dark_frame = _dark_frame(dark, capture, colour, device)
    card = _white_card(white, capture, colour, dark_frame)
    frames = Frames(
        colour,
        intensities if card is None else None,  # the card shows the lights' intensities itself
        curve=capture.stored_curve if capture else LINEAR,
        device=device,
        dark=dark_frame,
        release=capture.release if capture else _nothing,
    )
    inside = _inside(capture.mask if capture and mask is None else mask, size)
    names = _Names(capture.names if capture else ())
    if card is not None:
        frames = frames.times(fields.against_white(card, rig, size, [names[k] for k in range(len(rig))]))
    elif rig.near is not None:
        frames = frames.times(fields.against_fall_off(rig, size))

    causes = find_suspects(frames, inside, rig) if screen else {}
    suspects = tuple(SuspectFrame(index, names[index], causes[index]) for index in sorted(causes))
    kept = [index for index in range(len(rig)) if index not in causes]
    if suspects:
        frames, rig = frames.select(kept), _remaining(rig, kept, suspects)
    if flat:
        frames = frames.times(fields.against_curvature(frames, inside, rig))
    return Job(images, frames, inside, rig, suspects, kept)


def as_intensities(intensities: Any, count: int) -> Tensor | None:
    if intensities is None:
        return None
    return torch.from_numpy(
        positive_intensities(as_numbers(intensities, "intensities"), count, "intensities")
    )


def _nothing() -> None:
    pass


@dataclass
class _Names:
    known: tuple[str, ...]

    def __getitem__(self, index: int) -> str:
        return self.known[index] if self.known else f"frame {index + 1}"


def _inside(mask: Any, size: Size) -> Tensor | None:
    if mask is None or (
        isinstance(mask, np.ndarray) and mask.shape == size and mask.dtype == bool and mask.all()
    ):
        return None
    return as_mask(mask, size).cpu()


def _dark_frame(
    dark: Any, capture: Capture | None, images: np.ndarray | Tensor, device: torch.device | None
) -> Frames | None:
    curve = LINEAR
    if dark is None and capture:
        dark, curve = capture.dark, capture.stored_curve
    if dark is None:
        return None
    shot = as_shots(dark, "dark", 2, images.shape[3])
    if tuple(shot.shape[:2]) != tuple(images.shape[1:3]):
        raise InputError(
            f"dark: has the size {tuple(shot.shape[:2])}, but the images are {tuple(images.shape[1:3])}"
        )
    frame = Frames(shot[None], curve=curve, device=device or "cpu")
    own, theirs = frame.stored.dtype, share(images[:1, :1, :1]).dtype
    if own != theirs and not own.is_floating_point:  # its counts could be on either type's scale
        types = " and ".join(str(dtype).removeprefix("torch.") for dtype in (own, theirs))
        raise InputError(f"dark: its type and the images' are {types}; give it in the images' type")
    if own != theirs and not theirs.is_floating_point and frame.stored.float().nanmean() > 1:
        raise InputError("dark: is brighter than white; give it in the images' type, or scaled from 0 to 1")
    return frame


def _white_card(
    white: Any, capture: Capture | None, images: np.ndarray | Tensor, dark: Frames | None
) -> Frames | None:
    if white is None and capture:
        white, dark = capture.white, None  # it is subtracted already
    if white is None:
        return None
    shots = as_shots(white, "white", 3, images.shape[3])
    if len(shots) != len(images):
        raise InputError(f"white: holds {len(shots)} shots of the card, but there are {len(images)} lights")
    if dark is None:
        return Frames(shots)
    if tuple(shots.shape[1:3]) != dark.size or shots.shape[3] < dark.channels:
        raise InputError(f"white: with a dark frame, it needs the images' shape, not {tuple(shots.shape)}")
    return Frames(shots, device=dark.device, dark=dark)


def _remaining(rig: Rig, kept: list[int], suspects: tuple[SuspectFrame, ...]) -> Rig:
    try:
        return rig.select(kept)
    except InputError as error:
        raise InputError(
            f"{'; '.join(map(str, suspects))}. The other {len(kept)} lights cannot determine a normal, "
            "so take the capture again"
        ) from error
