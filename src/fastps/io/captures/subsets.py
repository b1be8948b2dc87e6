"""Choosing some of a capture's frames."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from fastps.errors import InputError
from fastps.io.captures.names import fold, stem, varying_parts

Choice = str | Sequence[int] | None


def chosen_frames(names: Sequence[str], subset: Choice, skip: Choice, capture: str) -> list[int]:
    """The indices of the frames in `subset`, by default all, that are not in `skip`."""
    kept = range(len(names)) if subset is None else _indices(subset, names, f"{capture}: the subset")
    dropped = set() if skip is None else set(_indices(skip, names, f"{capture}: the list to skip"))
    return [index for index in dict.fromkeys(kept) if index not in dropped]


def _indices(choice: str | Sequence[int], names: Sequence[str], source: str) -> list[int]:
    if not isinstance(choice, str):
        for index in choice:
            if not -len(names) <= index < len(names):
                raise InputError(f"{source} has the index {index}, but there are {len(names)} frames")
        return [index % len(names) for index in choice]
    indices: list[int] = []
    for item in re.split(r"[,;]" if re.search(r"[^\d\s,;-]", choice) else r"[,;]|(?<=\d)\s+(?=\d)", choice):
        item = fold(item.strip())
        if span := re.fullmatch(r"(\d{1,9})(?:\s*-\s*(\d{1,9}))?", item):
            first, last = int(span[1]), int(span[2] or span[1])
            if re.match(r"0\d", item):  # nobody pads a place in a list
                indices += _numbered(names, first, last, f"{source} has {item}")
                continue
            if not 1 <= first <= last <= len(names):
                raise InputError(f"{source} has {item}, but the frames count from 1 to {len(names)}")
            indices += range(first - 1, last)
        elif item:
            named = [
                index
                for index, name in enumerate(names)
                if stem(item) == stem(name) or fnmatchcase(fold(name), item)
            ]
            if not named:
                raise InputError(f"{source} has {item!r}, but no frame has that name")
            indices += named
    return indices


def _numbered(names: Sequence[str], first: int, last: int, source: str) -> list[int]:
    """The frames with these numbers in their names."""
    parts = varying_parts(names)
    numbered = {index: part[0] for index, part in enumerate(parts) if part and isinstance(part[0], int)}
    if not (found := [index for index, number in numbered.items() if first <= number <= last]):
        raise InputError(f"{source}, but no frame has that number")
    return found
