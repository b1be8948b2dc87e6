"""Every choice about how a capture is read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from fastps.errors import InputError
from fastps.io.quantities import check_pixel_size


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
        subset: the frames to keep: text such as "1-12,20,top.png", which counts from 1, or a list of
            indices from 0, of names or of booleans.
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
        for name, plain in _PLAIN_FORMS.items():  # so that options can be hashed and compared
            if (value := getattr(self, name)) is not None:
                try:
                    object.__setattr__(self, name, plain(value))
                except (TypeError, ValueError):
                    shown = " ".join(repr(value).split())[:60]
                    raise InputError(f"{name}: expected {_EXPECTED[plain]}, not {shown}") from None
        if (self.slants is None) != (self.tilts is None):
            raise InputError("slants and tilts go together: give both")
        given = [name for name in ("lights", "slants", "positions") if getattr(self, name) is not None]
        if len(given) > 1:
            raise InputError(f"{given[0]} and {given[1]} both describe the lights: give one of them")
        if self.pixel_size is not None:
            check_pixel_size(self.pixel_size)

    @property
    def gives_lights(self) -> bool:
        """Whether captures need no light file of their own."""
        return bool(self.lights or self.slants or self.positions)

    @property
    def paths(self) -> dict[str, Path]:
        """The files and folders that are given, by option."""
        return {name: value for name, value in vars(self).items() if isinstance(value, Path)}


def _angles(values: Any) -> tuple[float, ...]:
    return (float(values),) if isinstance(values, str | Real) else tuple(map(float, values))


def _choice(values: Any) -> str | tuple[int, ...]:
    if isinstance(values, str):
        return values
    values = values.tolist() if hasattr(values, "tolist") else list(values)
    if values and all(isinstance(value, bool) for value in values):
        return tuple(index for index, chosen in enumerate(values) if chosen)
    if values and all(isinstance(value, str) for value in values):
        return ",".join(values)
    return tuple(map(int, values))


_PLAIN_FORMS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("lights", "positions", "intensities", "mask", "dark", "white"), Path),
    **dict.fromkeys(("slants", "tilts"), _angles),
    **dict.fromkeys(("subset", "skip"), _choice),
    "curve": str,
}
_EXPECTED: dict[object, str] = {Path: "a path", _angles: "a list of numbers", _choice: "a list of frames"}
