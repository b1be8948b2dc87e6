"""fastps reconstruct"""

from pathlib import Path
from typing import Annotated

import typer

from fastps.batch.resources import Resources
from fastps.cli import batches, options
from fastps.cli.capture_options import capture_options
from fastps.cli.groups import with_groups
from fastps.cli.output_options import output_options
from fastps.io.captures.options import CaptureOptions
from fastps.stereo.methods import DEFAULT_METHOD
from fastps.stereo.outputs.options import OutputOptions


@with_groups(reading=capture_options, writing=output_options, hardware=batches.resources)
def reconstruct(
    *,
    captures: Annotated[
        list[Path],
        typer.Argument(metavar="CAPTURE...", help="Captures, or folders with captures at any depth."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Gets one folder a capture.")],
    method: options.Method = DEFAULT_METHOD,
    weights: options.Weights = None,
    reading: CaptureOptions,
    flat: Annotated[
        bool,
        typer.Option("--flat", help="The surface is flat: even out the lighting from the capture itself."),
    ] = False,
    keep_all_frames: Annotated[
        bool, typer.Option("--keep-all-frames", help="Use even the frames that disagree with the rest.")
    ] = False,
    writing: OutputOptions,
    hardware: Resources,
    redo: batches.Redo = False,
) -> None:
    """Turn photographs under known lights into normals and albedo. A rerun does only what is missing."""
    from fastps.batch.captures import Reconstruct

    task = Reconstruct(reading, writing, method, weights, flat, screen=not keep_all_frames)
    batches.show_batch(task, captures, output, hardware, redo)
