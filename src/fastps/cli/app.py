"""The entry point, and the list of commands."""

import atexit
import gc
import logging
import sys
from typing import Annotated

import typer

import fastps
from fastps.cli import train
from fastps.cli.calibrate import calibrate
from fastps.cli.console import complain, say
from fastps.cli.decompose import decompose
from fastps.cli.demo import demo
from fastps.cli.evaluate import evaluate
from fastps.cli.reconstruct import reconstruct
from fastps.cli.relight import relight
from fastps.cli.train_glosh import train_glosh
from fastps.errors import InputError

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (demo, reconstruct, calibrate, decompose, relight, evaluate):
    app.command()(command)
train.app.command("glosh")(train_glosh)
app.add_typer(train.app, name="train")


def _show_version(asked: bool) -> None:
    if asked:
        say(f"fastps {fastps.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Recover surfaces from photographs, fast."""


def main(arguments: list[str] | None = None) -> None:
    """Run the command line, and exit. A user's mistake ends in one message and status 1."""
    for decoder in ("tifffile", "imagecodecs"):  # their remarks name no file; real damage raises
        logging.getLogger(decoder).disabled = True
    atexit.register(gc.freeze)  # or leaving would collect torch's objects one by one
    try:
        app(arguments, prog_name="fastps")
    except InputError as error:
        complain(error)
        sys.exit(1)
