"""What the commands print. Users' text, such as a file name, is never read as markup."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

_out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
_err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def say(message: str) -> None:
    """Print a line on standard output."""
    _out.print(_printable(message))


def complain(error: Exception) -> None:
    """Print a failure on standard error."""
    _err.print(_printable(f"error: {error}"), style="red")


def print_table(header: list[str], rows: list[list[str]]) -> None:
    """Print names in the first column and figures in the others, never cut to the terminal's width."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for name, *figures in (header, *rows):
        say("  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]))


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Show a bar on a terminal while the block runs. Yields the function that moves it, from 0 to 1."""
    from rich import progress

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=_err,
        transient=True,
        disable=not _err.is_terminal,
    ) as bar:
        task = bar.add_task(_printable(label), total=1)
        yield lambda share: bar.update(task, completed=share)


def _printable(text: str) -> str:
    """File names may hold control characters, or bytes that are no text."""
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)
