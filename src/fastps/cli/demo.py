"""fastps demo"""

import time
from pathlib import Path
from typing import Annotated

import typer

import fastps
from fastps.cli import options
from fastps.cli.console import progress_bar, say
from fastps.cli.startup import import_torch
from fastps.stereo.methods import DEFAULT_METHOD


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Gets the result.")] = Path(
        "fastps-demo"
    ),
    method: options.Method = DEFAULT_METHOD,
    weights: options.Weights = None,
    device: options.Device = None,
) -> None:
    """Reconstruct a rendered capture and print the error."""
    import_torch()
    from fastps.evaluation.metrics import angular_error
    from fastps.stereo.outputs.writing import write_reconstruction
    from fastps.synth.demo import demo_capture

    scene = demo_capture()
    capture = fastps.Capture(scene.lights, scene.mask, scene.images)
    say(f"Rendered {capture}")
    errors = {}
    for name in dict.fromkeys(["lstsq", method]):  # the chosen method last, so that its result is kept
        solve = fastps.Reconstructor(
            scene.lights, method=name, weights=weights if name == method else None, device=device
        )
        with progress_bar(name) as progress:
            start = time.perf_counter()
            result = solve(capture, progress=progress)
            seconds = time.perf_counter() - start
        errors[name] = angular_error(result.normals, scene.normals)
        mean = float(errors[name][scene.mask].mean())
        say(f"{name}: mean angular error {mean:.2f} degrees, in {seconds:.3f} s")
    write_reconstruction(
        output,
        capture,
        result,
        report={"mean_angular_error": round(mean, 3)},
        errors=errors[method],
        weights=weights,
    )
    say(f"Wrote {output}; look at {output / 'preview.png'}")
