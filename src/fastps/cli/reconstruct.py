"""fastps reconstruct"""

import time
from pathlib import Path
from typing import Annotated

import typer

import fastps
from fastps.cli import options
from fastps.cli.console import progress_bar, say
from fastps.cli.inputs import for_each_input
from fastps.cli.startup import import_torch
from fastps.stereo.methods import DEFAULT_METHOD


def reconstruct(
    captures: Annotated[
        list[Path], typer.Argument(metavar="CAPTURE", help="Folders in the DiLiGenT layout.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Gets one folder a capture.")],
    method: options.Method = DEFAULT_METHOD,
    lights: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Light directions, for every capture.")
    ] = None,
    mask: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A mask image, for every capture.")
    ] = None,
    curve: options.Curve = None,
    weights: options.Weights = None,
    device: options.Device = None,
) -> None:
    """Turn photographs under known lights into normals and albedo."""
    from fastps.io.results import check_destination
    from fastps.stereo.outputs import FILES, write_reconstruction

    def run(source: Path, folder: Path) -> None:
        check_destination(folder, FILES)
        with progress_bar(folder.name) as progress:
            start = time.perf_counter()
            capture = fastps.load_capture(source, lights=lights, mask=mask, curve=curve)
            read = time.perf_counter()
            import_torch()
            solve = fastps.Reconstructor(capture.lights, method=method, weights=weights, device=device)
            prepared = time.perf_counter()
            result = solve(capture, progress=progress)
            seconds = {
                "read": read - start,
                "prepare": prepared - read,
                "solve": time.perf_counter() - prepared,
            }
            report = {
                "capture": str(source.resolve()),
                "weights": weights and str(weights.resolve()),
                "seconds": {step: round(taken, 3) for step, taken in seconds.items()},
            }
            write_reconstruction(folder, capture, result, report)
        say(f"{source}: {capture}; {method} took {seconds['solve']:.3f} s; wrote {folder}")

    for_each_input(captures, output, run)
