"""fastps calibrate"""

from pathlib import Path
from typing import Annotated

import typer

from fastps.cli import options
from fastps.cli.capture_options import Frames, numbers
from fastps.cli.console import say


def calibrate(
    shots: Annotated[
        Path, typer.Argument(metavar="SHOTS", help="A folder or stack with a mirror ball under each light.")
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="The .lp file. By default SHOTS/lights.lp."),
    ] = None,
    mask: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The ball's mask. By default the folder's.")
    ] = None,
    circle: Annotated[
        str | None,
        typer.Option(metavar="X,Y,R", help="The ball's centre and radius in pixels, or a file with them."),
    ] = None,
    focal_length: Annotated[
        float | None,
        typer.Option(metavar="MM", help="The lens's, as on 35 mm film, to correct for perspective."),
    ] = None,
    curve: options.Curve = None,
    frames: Frames = None,
) -> None:
    """Find the lights from their reflections in a mirror ball."""
    from fastps.stereo.calibration import mirror_ball
    from fastps.stereo.calibration.saving import check_destination, picture_path

    if output is None:
        output = shots.with_suffix(".lp") if shots.is_file() else shots / "lights.lp"
    elif output.is_dir() or not output.suffix:
        output /= "lights.lp"
    check_destination(output)
    is_file = circle is not None and any(letter.isalpha() for letter in circle)
    ball = circle if is_file else numbers(circle, "--circle")
    found = mirror_ball.calibrate(
        shots, mask=mask, circle=ball, focal_length=focal_length, curve=curve, frames=frames
    )
    found.save(output)
    for note in found.notes:
        say(f"note: {note}")
    for name in found.missing:
        say(f"warning: no highlight in {name}; captures are reconstructed without this light")
    where = ",".join(f"{value:.1f}" for value in found.circle)
    say(f"{shots}: found {found.found.sum()} of {len(found.names)} lights on the ball {where}")
    say(f"Wrote {output}; check it by {picture_path(output)}")
