"""The command line's form of `CaptureOptions`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fastps.cli.options import Curve
from fastps.errors import InputError
from fastps.io.captures.options import CaptureOptions


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


Lights = Annotated[Path | None, _option("FILE", "Light directions or angles, instead of each capture's own.")]
Slants = Annotated[
    str | None, _option("DEGREES", "Each light's angle from the camera's axis, such as 40,41,39,40, or one.")
]
Tilts = Annotated[
    str | None, _option("DEGREES", "Each light's angle around that axis: 0 is from the right, 90 the top.")
]
Positions = Annotated[Path | None, _option("FILE", "Near lights' positions, in the unit of --pixel-size.")]
Intensities = Annotated[Path | None, _option("FILE", "Each light's brightness.")]
Mask = Annotated[Path | None, _option("FILE", "A mask image, instead of each capture's own.")]
Frames = Annotated[str | None, _option("PATTERN", "Which files are the frames, such as '*.dng'.")]
Subset = Annotated[
    list[str] | None, _option("FRAMES", "Use only these, counted from 1 or named: 1-12,20,top.png")
]
Skip = Annotated[list[str] | None, _option("FRAMES", "Leave these out, counted from 1 or named.")]
Dark = Annotated[Path | None, _option("FILE", "A frame with every light off, to subtract.")]
White = Annotated[Path | None, _option("DIR", "A white card under each light, to even out the lighting.")]


def capture_options(
    lights: Lights = None,
    slants: Slants = None,
    tilts: Tilts = None,
    positions: Positions = None,
    intensities: Intensities = None,
    mask: Mask = None,
    curve: Curve = None,
    frames: Frames = None,
    subset: Subset = None,
    skip: Skip = None,
    dark: Dark = None,
    white: White = None,
) -> CaptureOptions:
    """The parameters are a command's options. The pixel size is among those of the outputs."""
    given: dict[str, Any] = dict(
        locals(), slants=numbers(slants, "--slants"), tilts=numbers(tilts, "--tilts")
    )
    return CaptureOptions(**given)


def numbers(text: str | None, option: str) -> list[float] | None:
    """The numbers in an option's value, separated as in a light file."""
    from fastps.io.lights.tables import split_fields

    if text is None:
        return None
    # Alone, "40,41" is two values. Decimal commas need another separator between the values.
    fields = split_fields(text) if set(text.strip()) & set(" ;") else text.split(",")
    try:
        return [float(field) for field in fields or [""]]
    except ValueError:
        raise InputError(f"{option}: expected numbers with commas between them, not {text!r}") from None
