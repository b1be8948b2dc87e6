"""Sizes in memory and on the surface, as users give them."""

import re
from numbers import Real
from typing import Any

from fastps.errors import InputError

_SIZE = re.compile(r"(\d+\.?\d*|\.\d+) *([KMGT])(I?)B?", re.IGNORECASE)


def parse_size(size: int | str | None) -> int | None:
    """Bytes, perhaps from text such as "500M", "1.5GB" or "8 GiB". A bare number in text is ambiguous."""
    if not isinstance(size, str):
        return size
    if not (match := _SIZE.fullmatch(size.strip())):
        raise InputError(f"memory: expected a size with its unit, such as 800M or 4G, not {size!r}")
    number, prefix, binary = match.groups()
    return int(float(number) * (1024 if binary else 1000) ** ("KMGT".index(prefix.upper()) + 1))


def check_pixel_size(size: Any) -> None:
    """Raise InputError unless it is a length whose square and inverse square float32 can hold."""
    if not (isinstance(size, Real) and 1e-12 <= float(size) <= 1e12):
        raise InputError(f"pixel size: expected a length from 1e-12 to 1e12, not {size!r}")
