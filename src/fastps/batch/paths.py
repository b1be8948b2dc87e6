"""Spelling paths so that they can be compared, across runs and machines."""

import os
import unicodedata
from pathlib import Path

from fastps.io.files import reading


def located(path: str | Path) -> Path:
    """One absolute spelling, from any working folder. A link keeps its own name."""
    path = Path(path)
    if path.name in ("", ".."):
        return Path(os.path.realpath(path))
    return Path(os.path.realpath(path.parent), path.name)


def existing(path: str | Path) -> Path:
    """The `located` path of an option, whose absence would fail every input."""
    with reading(Path(path), "file"):
        Path(path).stat()
    return located(path)


def folded(name: str | Path) -> str:
    """A name as the least discerning file system sees it."""
    return unicodedata.normalize("NFC", str(name).casefold())
