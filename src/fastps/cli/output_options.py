"""The options that say what is written."""

from typing import Annotated

import typer

from fastps.io.results.selection import DECOMPOSITION_FILES, output_names
from fastps.stereo.outputs.options import DEFAULT_OUTPUTS, FILES, OutputOptions

DecompositionOutputs = Annotated[
    list[str] | None,
    typer.Option(
        "--outputs", metavar="NAMES", help=f"Write only these, of {output_names(DECOMPOSITION_FILES)}."
    ),
]


def output_options(
    outputs: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAMES",
            help=f"Write only these, of {output_names(FILES)}; or single files, or all.",
            show_default=",".join(DEFAULT_OUTPUTS),
        ),
    ] = None,
    gradients: Annotated[bool, typer.Option("--gradients", help="Add the slopes dz/dx and dz/dy.")] = False,
    curvature: Annotated[bool, typer.Option("--curvature", help="Add the mean curvature.")] = False,
    height: Annotated[
        bool, typer.Option("--height", help="Add a height map, in pixels or the unit of --pixel-size.")
    ] = False,
    mesh: Annotated[bool, typer.Option("--mesh", help="Add a PLY mesh with colours.")] = False,
    convention: Annotated[
        str, typer.Option(metavar="NAME", help="Of the normal maps: opengl (y up) or directx (y down).")
    ] = "opengl",
    pixel_size: Annotated[
        float | None,
        typer.Option(metavar="LENGTH", help="A pixel's width on the surface, for heights and near lights."),
    ] = None,
    unit: Annotated[
        str | None, typer.Option(metavar="NAME", help="The unit of --pixel-size, such as mm, as a label.")
    ] = None,
) -> OutputOptions:
    flags = {"gradients": gradients, "curvature": curvature, "height": height, "mesh": mesh}
    added = [name for name, wanted in flags.items() if wanted]
    return OutputOptions([*(outputs or DEFAULT_OUTPUTS), *added], convention, pixel_size, unit)
