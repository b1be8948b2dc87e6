"""Blame for failures while a user's file is read or written."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fastps.errors import InputError


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a decoder raises on a missing or damaged file into one message that names it."""
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:  # decoders raise every type there is on damaged bytes
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"{path}: {error.strerror.lower()}") from error
        raise InputError(
            f"{path}: not a readable {kind}; it may be truncated or damaged ({error})"
        ) from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk or a refused permission into one message that names the destination."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {(error.strerror or str(error)).lower()}") from error
