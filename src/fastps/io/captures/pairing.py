"""Telling which frame was taken under which row of a light file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from fastps.errors import InputError
from fastps.io.captures.folders import Folder
from fastps.io.captures.names import (
    fold,
    in_sequence,
    series,
    shooting_order,
    some,
    stem,
    varying_parts,
    without_twins,
)
from fastps.io.lights.files import LightRows
from fastps.io.lights.tables import miscounted


class Frame(NamedTuple):
    """An image file, or one page of a stack."""

    path: Path
    page: int | None = None

    @property
    def name(self) -> str:
        return self.path.name if self.page is None else f"{self.path.name} page {self.page + 1}"


@dataclass(frozen=True)
class Pairing:
    frames: dict[int, Frame]  # by row, in the rows' order
    by_name: bool
    left_out: list[str]  # images that look like frames, but have no row
    notes: list[str] = field(default_factory=list)


def pair_with_folder(rows: LightRows, folder: Folder, origin: Path | None) -> Pairing:
    """Pair by name. Rows without names, or with those of another capture, are paired in order."""
    if rows.names:
        found = look_up(rows.names, folder, origin)
        if any(found):
            return _by_name(rows, rows.names, found, folder)
    count = _frame_count(rows)
    frames, strays = list(folder.frames), []
    if len(frames) > count:
        largest, *others = series(frames)
        if len(largest) == count and len(others[0]) < count:
            frames, strays = largest, [name for group in others for name in group]
    if len(frames) != count:
        unmatched = (
            f"; no image is called {_base(rows.names[0])!r}, as on {rows.places[0]}" if rows.names else ""
        )
        listed = f" ({some(frames)})" if frames else ""
        uncounted = f", not counting {some(folder.passed_over)}" if folder.passed_over else ""
        raise InputError(
            f"{rows.source}: has {count} lights, but {folder.path} has {len(frames)} images"
            f"{listed}{uncounted}{unmatched}"
        )
    # Had these been the frames, the count would fit too.
    strays += [name for group in series(folder.passed_over) if len(group) == count for name in group]
    return _paired(rows, [Frame(folder.path / name) for name in frames], strays)


def pair_with_stack(rows: LightRows, stack: Path) -> Pairing:
    """Pair with the pages of one file. Whether it has that many shows when its header is read."""
    return _paired(rows, [Frame(stack, page) for page in range(_frame_count(rows))], [])


def match_names(names: Sequence[str], others: Sequence[str]) -> list[int] | None:
    """For each name, which of the others differs from its fellows in the same way: a_top goes with b_top."""
    parts, other_parts = (varying_parts([_base(name) for name in each]) for each in (names, others))
    places = {part: index for index, part in enumerate(other_parts)}
    if len(places) == len(others) == len(names) and places.keys() == set(parts):
        return [places[part] for part in parts]
    return None


def _base(name: str) -> str:
    return name.replace("\\", "/").rpartition("/")[2]


def look_up(names: list[str], folder: Folder, origin: Path | None) -> list[Path | None]:
    """The image that each name means: by its path from `origin`, else by its last part, in any spelling."""
    files = {stem(name): name for name in without_twins(folder.images)}
    files |= {fold(name): name for name in folder.images} | {name: name for name in folder.images}

    def find(name: str) -> Path | None:
        base = _base(name)
        if origin and base != name and not PureWindowsPath(name).anchor:
            path = origin / name.replace("\\", "/")
            if os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises on a name that is too long
                return path
        file = files.get(base) or files.get(fold(base)) or files.get(stem(base))
        return folder.path / file if file else None

    return [find(name) for name in names]


def _by_name(rows: LightRows, names: list[str], found: list[Path | None], folder: Folder) -> Pairing:
    _refuse_repeats(rows, found)
    present = {path: row for row, path in enumerate(found) if path}
    absent = [row for row, path in enumerate(found) if not path]
    # Rows past the count, whose images are gone too, were dropped on purpose.
    if rows.count_line and len(present) > rows.count_line[1]:
        raise miscounted(rows.source, rows.count_line, len(names))
    if absent and not (rows.count_line and len(present) == rows.count_line[1]):
        name = _base(names[absent[0]])[:200]
        raise InputError(
            f"{rows.source}, {rows.places[absent[0]]}: there is no image {name!r} in {folder.path}"
        )
    notes = [
        f"{rows.source}, {rows.places[row]}: ignored, as it is past the count and names no image"
        for row in absent
    ]
    used = {stem(path.name) for path in present}
    unlisted = [name for name in folder.frames if stem(name) not in used]
    return Pairing({row: Frame(path) for path, row in present.items()}, True, unlisted, notes)


def _frame_count(rows: LightRows) -> int:
    return (rows.count_line[1] if rows.count_line else len(rows.vectors)) + len(rows.unlit)


def _paired(rows: LightRows, frames: list[Frame], strays: list[str]) -> Pairing:
    lit = len(frames) - len(rows.unlit)
    names = [_base(name) for name in [*(rows.names or [])[:lit], *rows.unlit]]
    frame_names = [frame.name for frame in frames]
    _refuse_repeats(rows, names[:lit])
    order = match_names(names, frame_names) if names else None
    if order is None:
        if not in_sequence(frame_names):
            odd = [name for group in series(frame_names)[:0:-1] for name in group] or frame_names
            raise InputError(
                f"{frames[0].path.parent}: names such as {some(odd)} do not tell which row of {rows.source} "
                "is whose. Name the frames on its rows, or list them in its order in filenames.txt"
            )
        order = list(range(len(frames)))
        if names and in_sequence(names):
            if frames[0].page is None:
                _refuse_gaps(rows, names, frame_names)
            for rank, row in enumerate(shooting_order(names)):
                order[row] = rank
        elif rows.unlit:
            raise InputError(f"{rows.source}: has no light for {some(rows.unlit)}, whose place is unknown")
    left_out = strays + [frame_names[index] for index in order[lit:]]
    return Pairing({row: frames[index] for row, index in enumerate(order[:lit])}, False, left_out)


def _refuse_repeats(rows: LightRows, images: Sequence[Path | str | None]) -> None:
    first_rows: dict[Path | str, int] = {}
    for row, image in enumerate(images):
        if image and (first := first_rows.setdefault(image, row)) != row:
            name = Path(image).name
            raise InputError(
                f"{rows.source}, {rows.places[row]}: {name!r} is already on {rows.places[first]}"
            )


def _refuse_gaps(rows: LightRows, names: list[str], frame_names: list[str]) -> None:
    """Both count from 0 or 1, so their numbers are the lights', and must skip the same ones."""
    numbers, frame_numbers = (
        [part[0] for part in varying_parts(each) if len(part) == 1 and isinstance(part[0], int)]
        for each in (names, frame_names)
    )
    if len(numbers) == len(frame_numbers) == len(names) and max(min(numbers), min(frame_numbers)) <= 1:
        shift = min(frame_numbers) - min(numbers)
        evenly = all(
            len({b - a for a, b in pairwise(sorted(each))}) == 1 for each in (numbers, frame_numbers)
        )
        for row, number in enumerate(numbers[: len(rows.places)]):
            if not evenly and number + shift not in frame_numbers:
                raise InputError(
                    f"{rows.source}, {rows.places[row]}: no frame has the number of {names[row]!r}; "
                    f"the frames are {some(frame_names)}"
                )
