"""fastps decompose"""

from pathlib import Path
from typing import Annotated

import typer

from fastps.batch.resources import Resources
from fastps.cli import batches, options
from fastps.cli.groups import with_groups
from fastps.cli.output_options import DecompositionOutputs


@with_groups(hardware=batches.resources)
def decompose(
    *,
    photos: Annotated[
        list[Path], typer.Argument(metavar="PHOTO...", help="Photos, or folders with photos at any depth.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Gets one folder a photo.")],
    mask: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A mask image for every photo, instead of its alpha.")
    ] = None,
    curve: options.Curve = None,
    weights: options.Weights = None,
    outputs: DecompositionOutputs = None,
    hardware: Resources,
    redo: batches.Redo = False,
) -> None:
    """Split single photos into reflectance, shading, normals and light."""
    from fastps.batch.photos import Decompose

    batches.show_batch(Decompose(mask, curve, weights, outputs or ["all"]), photos, output, hardware, redo)
