"""The entry point, and the list of commands."""

import sys
from typing import Annotated

import typer

import fastps
from fastps.cli import train
from fastps.cli.console import complain, say
from fastps.cli.demo import demo
from fastps.cli.evaluate import evaluate
from fastps.cli.reconstruct import reconstruct
from fastps.errors import InputError

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (demo, reconstruct, evaluate):
    app.command()(command)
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
    try:
        app(arguments, prog_name="fastps")
    except InputError as error:
        complain(error)
        sys.exit(1)
