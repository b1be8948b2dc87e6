"""Every choice about how a capture is read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fastps.errors import InputError


@dataclass(frozen=True, kw_only=True)
class CaptureOptions:
    """What to use instead of, or on top of, what a capture's folder holds.

    Attributes:
        lights: a file of light directions or angles.
        slants: each light's degrees from the camera's axis, or one value for all; with `tilts`.
        tilts: each light's degrees around that axis: 0 is from the right, 90 from the top.
        positions: a file of near lights' positions; with `pixel_size`.
        pixel_size: the width of a pixel on the surface, in the positions' unit.
        intensities: a file of the lights' brightness.
        mask: an image that is bright, or opaque, where normals are wanted.
        curve: "linear", "srgb" or a gamma such as "2.2", instead of what the images' tags and type say.
        frames: a pattern such as "*.dng" or "left/*.png" that tells which files are the frames.
        subset: the frames to keep: text such as "1-12,20,top.png", which counts from 1, or Python indices.
        skip: the frames to leave out, in the same form.
        dark: a frame taken with every light off.
        white: a folder or stack with one shot of a white card under each light.
    """

    lights: str | Path | None = None
    slants: Sequence[float] | None = None
    tilts: Sequence[float] | None = None
    positions: str | Path | None = None
    pixel_size: float | None = None
    intensities: str | Path | None = None
    mask: str | Path | None = None
    curve: str | None = None
    frames: str | None = None
    subset: str | Sequence[int] | None = None
    skip: str | Sequence[int] | None = None
    dark: str | Path | None = None
    white: str | Path | None = None

    def __post_init__(self) -> None:
        for name, kind in (("slants", float), ("tilts", float), ("subset", int), ("skip", int)):
            values = getattr(self, name)
            if values is not None and not (kind is int and isinstance(values, str)):
                try:
                    object.__setattr__(self, name, tuple(map(kind, values)))  # so that options can be hashed
                except (TypeError, ValueError):
                    raise InputError(f"{name}: expected a list of numbers, not {values!r}") from None
        for name in ("lights", "positions", "intensities", "mask", "dark", "white"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, Path(getattr(self, name)))
        if (self.slants is None) != (self.tilts is None):
            raise InputError("slants and tilts go together: give both")
        given = [name for name in ("lights", "slants", "positions") if getattr(self, name) is not None]
        if len(given) > 1:
            raise InputError(f"{given[0]} and {given[1]} both describe the lights: give one of them")
        if self.pixel_size is not None and not 0 < self.pixel_size < math.inf:
            raise InputError(f"pixel size: {self.pixel_size} is not a positive number")

    @property
    def gives_lights(self) -> bool:
        """Whether captures need no light file of their own."""
        return bool(self.lights or self.slants or self.positions)
