"""fastps relight"""

import os
from pathlib import Path
from typing import Annotated

import typer

import fastps
from fastps.cli.console import say
from fastps.errors import InputError


def relight(
    result: Annotated[
        Path,
        typer.Argument(metavar="RESULT", help="A folder from `fastps decompose` or `fastps reconstruct`."),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A .png or .jpg in sRGB, or a linear .tif.")
    ],
    direction: Annotated[
        str | None,
        typer.Option(metavar="X,Y,Z", help="Toward a distant light: x right, y up, z to the camera."),
    ] = None,
    sh: Annotated[
        Path | None, typer.Option(metavar="FILE", help="9 or 27 coefficients as text, or a lighting.npz.")
    ] = None,
    environment: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A latitude-longitude map: .hdr, or any photo format.")
    ] = None,
    turn: Annotated[
        float,
        typer.Option(min=-360, max=360, metavar="DEGREES", help="Slides the environment map to the right."),
    ] = 0.0,
    ambient: Annotated[float, typer.Option(min=0, help="Shading added everywhere.")] = 0.0,
    white: Annotated[
        float | None,
        typer.Option(
            min=1e-12, help="The value written as white.", show_default="clips 1% of a picture; 1 in a .tif"
        ),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")] = False,
) -> None:
    """Render a result's normals and reflectance under new light. Lights that are given together add up."""
    import numpy as np

    from fastps.io.decompositions import read_sh, read_surface
    from fastps.io.environments import read_environment
    from fastps.io.files import writing
    from fastps.io.preview import picture_of_light
    from fastps.io.writers.encoding import write_image

    if os.path.lexists(output) and not overwrite:
        raise InputError(f"{output}: exists; choose another name, or add --overwrite")
    radiance = None
    if environment:
        radiance = read_environment(environment)
        radiance = np.roll(radiance, round(turn / 360 * radiance.shape[1]), axis=1)
    image = fastps.relight(
        *read_surface(result),
        direction=None if direction is None else _parse_direction(direction),
        sh=read_sh(sh) if sh else None,
        environment=radiance,
        ambient=ambient,
    )
    linear = output.suffix.lower() in (".tif", ".tiff")
    with writing(output):
        output.parent.mkdir(parents=True, exist_ok=True)
        write_image(output, image / (white or 1) if linear else picture_of_light(image, white))
    say(f"Wrote {output}")


def _parse_direction(text: str) -> list[float]:
    try:
        x, y, z = map(float, text.strip("()[] ").replace(",", " ").split())
    except ValueError:
        raise InputError(f"--direction: expected three numbers such as -1,1,1, not {text!r}") from None
    return [x, y, z]
