"""Running a command over several inputs, each with its own result folder."""

from collections.abc import Callable, Sequence
from pathlib import Path

import typer

from fastps.cli.console import complain
from fastps.errors import InputError


def for_each_input(inputs: Sequence[Path], output: Path, work: Callable[[Path, Path], None]) -> None:
    """Call `work(input, output / its name)`. A bad input is reported, the rest go on, and the status is 1."""
    named: dict[str, Path] = {}
    for source in inputs:
        # Folded, because the output's file system may ignore case.
        other = named.setdefault(_name(source).casefold(), source)
        if other.resolve() != source.resolve():
            raise InputError(
                f"{other} and {source} would share {output / _name(source)}; give each its own output folder"
            )
    failed = False
    for source in named.values():
        try:
            work(source, output / _name(source))
        except InputError as error:
            complain(error)
            failed = True
    if failed:
        raise typer.Exit(1)


def _name(source: Path) -> str:
    if source.name in ("", ".."):
        return source.resolve().name
    return source.name if source.is_dir() else source.stem
