"""What the commands print. Users' text, such as a file name, is never read as markup."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from rich.progress import Progress


def say(message: str) -> None:
    """Print a line on standard output."""
    print(_printable(message), flush=True)


def complain(error: Exception | str) -> None:
    """Print a failure on standard error."""
    typer.secho(_printable(f"error: {error}"), fg="red", err=True)


def print_table(header: list[str], rows: list[list[str]]) -> None:
    """Print names in the first column and figures in the others, never cut to the terminal's width."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for name, *figures in (header, *rows):
        say("  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]))


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[..., None]]:
    """Yields the function that moves a bar from 0 to 1. The bar shows on a terminal, from its first move on.

    A note, if the function is given one, takes the place of the time left.
    """
    bars: list[Progress] = []

    def move(share: float, note: str = "") -> None:
        if not sys.stderr.isatty():
            return
        if not bars:
            bars.append(shown.enter_context(_new_bar(label, noted=bool(note))))
        bars[0].update(bars[0].task_ids[0], completed=share, note=note)

    with ExitStack() as shown:
        yield move


def _new_bar(label: str, noted: bool) -> "Progress":
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[note]}") if noted else progress.TimeRemainingColumn(),
        console=Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=sys.stdout.isatty(),  # lines then go above the bar
    )
    bar.add_task(_printable(label), total=1, note="")
    return bar


def _printable(text: str) -> str:
    """File names may hold control characters, or bytes that are no text."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)
