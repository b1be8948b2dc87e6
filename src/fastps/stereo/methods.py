"""The methods' names, apart from their code so that the command line can list them without torch."""

from pathlib import Path

from fastps.errors import InputError

METHODS = ("refine", "mosaic", "robust", "lstsq")
DEFAULT_METHOD = "refine"
LEARNED = ("refine", "mosaic")  # those that have weights


def check_method(method: str, weights: str | Path | None) -> None:
    """Raise InputError unless the method exists and, if weights are given, takes some."""
    if method not in METHODS:
        raise InputError(f"method: {method!r} is not one of {', '.join(METHODS)}")
    if weights is not None and method not in LEARNED:
        raise InputError(f"{weights}: the method {method} takes no weights")
