"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from fastps.stereo.methods import METHODS

Method = Annotated[str, typer.Option(metavar="NAME", help=f"One of {', '.join(METHODS)}.")]
Weights = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Weights from `fastps train`, instead of the shipped ones."),
]
Device = Annotated[
    str | None, typer.Option(metavar="NAME", help="cpu, cuda or cuda:N. By default a GPU, if it helps.")
]
Curve = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="linear, srgb or a gamma such as 2.2, instead of what the files say."),
]
