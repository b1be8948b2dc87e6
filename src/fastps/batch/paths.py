"""Spelling paths so that they can be compared, across runs and machines."""

import os
import unicodedata
from pathlib import Path


def located(path: str | Path) -> Path:
    """One absolute spelling, from any working folder. A link keeps its own name."""
    path = Path(path)
    if path.name in ("", ".."):
        return Path(os.path.realpath(path))
    return Path(os.path.realpath(path.parent), path.name)


def folded(name: str | Path) -> str:
    """A name as the least discerning file system sees it."""
    return unicodedata.normalize("NFC", str(name).casefold())
