"""Files of light directions, angles, positions and intensities, read without NumPy."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from fastps.errors import InputError
from fastps.io.captures.names import fold
from fastps.io.lights.tables import Table, read_table, read_text

MAX_LIGHTS = 4096
# Other programs read as many rows of an .lp file as its first line announces, and never see these.
_UNLIT = "# no light found: "
_AXES = ("axis x", "axis y", "axis z")

Rows = list[list[float]]


@dataclass(frozen=True)
class LightRows:
    """Lights as a file lists them, not yet paired with frames nor checked as a rig."""

    source: str  # the file, or the option
    vectors: Rows  # x, y, z; near lights may go on with their axis and their fall-off
    places: list[str]  # for each row, such as "line 7"
    names: list[str] | None = None  # the frame that each row names
    near: bool = False
    intensities: Rows | None = None
    count_line: tuple[int, int] | None = None  # kept only if it announces fewer rows than there are
    unlit: list[str] = field(default_factory=list)  # frames whose light a calibration could not find

    def select(self, indices: list[int]) -> "LightRows":
        """Some rows' numbers, once their names have served."""
        vectors, places = [self.vectors[row] for row in indices], [self.places[row] for row in indices]
        return LightRows(self.source, vectors, places, near=self.near)


def read_light_rows(path: Path) -> LightRows:
    """An .lp file, or a table of directions or of slants and tilts, with one light a row or a column."""
    text = read_text(path)
    with suppress(InputError):
        return replace(_parse_lights(Path(path.name), text), source=str(path))
    return _parse_lights(path, text)  # to fail with the whole path


@lru_cache(maxsize=8)  # the captures of one rig hold copies of one file
def _parse_lights(path: Path, text: str) -> LightRows:
    table = _one_light_a_row(read_table(path, text), (2, 3))
    intensities = table.columns("rgb") or table.columns(["intensity"])
    if columns := table.columns("xyz"):
        vectors = table.numbers(columns)
    elif columns := table.columns(["slant", "tilt"]):
        vectors = _from_angles(table.numbers(columns), str(path), table.places)
    elif columns := table.columns(["elevation", "tilt"]):
        vectors = _from_angles(table.numbers(columns), str(path), table.places, elevations=True)
    else:
        vectors = _unlabelled_directions(table)
    surplus = table.names and table.count_line and table.count_line[1] < len(vectors)
    return LightRows(
        str(path),
        vectors,
        (table if surplus else table.counted()).places,
        table.names,
        intensities=table.numbers(intensities) if intensities else None,
        count_line=table.count_line if surplus else None,
        unlit=re.findall(rf"^\s*{_UNLIT}(.*\S)", text, re.MULTILINE) if table.names else [],
    )


def read_position_rows(path: Path) -> LightRows:
    """Near lights: x, y, z, then perhaps each one's axis, then perhaps its fall-off exponent."""
    table = _one_light_a_row(read_table(path), (3,)).counted()
    columns = table.columns("xyz")
    if columns:
        axes, falloff = table.columns(_AXES), table.columns(["falloff"])
        if falloff and not axes:
            raise InputError(f"{path}: a fall-off needs the columns axis_x, axis_y and axis_z")
        columns += axes + falloff
    elif table.width not in (3, 6, 7):
        raise InputError(
            f"{path}, {table.places[0]}: has {table.width} values; a near light has x, y, z, "
            "then perhaps its axis, then perhaps its fall-off exponent"
        )
    intensities = table.columns("rgb") or table.columns(["intensity"])
    return LightRows(
        str(path),
        table.numbers(columns),
        table.places,
        table.names,
        near=True,
        intensities=table.numbers(intensities) if intensities else None,
    )


def angle_rows(slants: Sequence[float], tilts: Sequence[float]) -> LightRows:
    """Lights from degrees. One slant serves for all."""
    if len(slants) not in (1, len(tilts)):
        raise InputError(f"there are {len(slants)} slants but {len(tilts)} tilts; give one of each a light")
    source, places = "slants and tilts", [f"light {index + 1}" for index in range(len(tilts))]
    angles = [[slants[index % len(slants)], tilt] for index, tilt in enumerate(tilts)]
    return LightRows(source, _from_angles(angles, source, places), places)


def read_intensity_rows(path: Path, *counts: int) -> LightRows:
    """One number, or r, g, b, for each light, as the rows' `vectors`. Their number is one of `counts`."""
    table = read_table(path)
    if len(table.cells) not in counts:
        table = _one_light_a_row(table, (1, 3))
    if table.width == 1 and (rest := len(table.cells) - 1) in counts and table.numbers()[0] == [rest]:
        table = replace(table, cells=table.cells[1:], places=table.places[1:])
    values = table.counted().numbers(table.columns("rgb") or table.columns(["intensity"]))
    if len(values[0]) in (2, 4) and _is_index([row[0] for row in values]):
        values = [row[1:] for row in values]
    if len(values) not in counts:
        raise InputError(f"{path}: has {len(values)} intensities, but there are {counts[0]} lights")
    return LightRows(str(path), values, table.places, table.names)


def format_lp(names: Sequence[str], directions: Sequence[Sequence[float] | None]) -> str:
    """An .lp file. Frames without a direction are named below its rows, so that they keep their place."""
    pairs = list(zip(names, directions, strict=True))
    # A name that starts with # would read as a comment.
    quoted = {name: f'"{name}"' if name.startswith("#") else name for name in names}
    rows = [f"{quoted[name]} {' '.join(f'{x:.6f}' for x in light)}" for name, light in pairs if light]
    return "\n".join([str(len(rows)), *rows, *(_UNLIT + name for name, light in pairs if not light)]) + "\n"


def _one_light_a_row(table: Table, heights: tuple[int, ...]) -> Table:
    """The table, turned if it is a few lines, of one of these `heights`, with a light in each column."""
    if len(table.cells) <= 7 and not any(table.header) and _is_sideways(table, heights):
        counts_lines = table.count_line and table.count_line[1] == len(table.cells)
        table = replace(table.transposed(), count_line=None if counts_lines else table.count_line)
    if len(table.cells) > MAX_LIGHTS:
        raise InputError(f"{table.path}: {len(table.cells)} lights is past the limit of {MAX_LIGHTS}")
    return table


def _is_sideways(table: Table, heights: tuple[int, ...]) -> bool:
    if table.names:
        return all(table.transposed().header)
    if len(table.cells) == table.width == 3:
        return _all_unit(table.transposed()) and not _all_unit(table)
    if len(table.cells) == 2 and all(abs(value) < 2 for row in table.numbers() for value in row):
        return False  # two directions, not a line of slants and one of tilts
    return len(table.cells) in heights and table.width >= 3


def _all_unit(table: Table) -> bool:
    return all(abs(math.hypot(*row) - 1) < 0.02 for row in table.numbers())


def _is_index(values: list[float]) -> bool:
    return values[0] in (0, 1) and all(value == values[0] + step for step, value in enumerate(values))


def _unlabelled_directions(table: Table) -> Rows:
    rows = table.numbers()
    # In three columns, only values too large for a direction show that the first one counts.
    angles = max(abs(value) for row in rows for value in row[1:] or row) > 2 * len(rows)
    if (table.width == 4 or (table.width == 3 and angles)) and _is_index([row[0] for row in rows]):
        rows = [row[1:] for row in rows]
    if len(rows[0]) == 3:
        return rows
    if len(rows[0]) == 2 and not (table.path.suffix.lower() == ".lp" or "elevation" in fold(table.path.name)):
        slant_like = [all(0 <= angle <= 90 for angle in column) for column in zip(*rows, strict=True)]
        if slant_like.count(True) == 1:
            angle_pairs = rows if slant_like[0] else [row[::-1] for row in rows]
            return _from_angles(angle_pairs, str(table.path), table.places)
    raise InputError(
        f"{table.path}, {table.places[0]}: has {table.width} values; give x, y, z for each light, "
        "or add a header that names the columns, such as 'x y z intensity' or 'slant tilt'"
    )


def _from_angles(angles: Rows, source: str, places: list[str], *, elevations: bool = False) -> Rows:
    if all(abs(angle) < 6.3 for row in angles for angle in row):
        raise InputError(f"{source}: the angles look like radians; give them in degrees")
    vectors = []
    for (angle, tilt), place in zip(angles, places, strict=True):
        if not (0 <= angle <= 90 and math.isfinite(tilt)):
            kind = "an elevation" if elevations else "a slant"
            raise InputError(f"{source}, {place}: {angle:g}, {tilt:g} is not {kind} of 0 to 90 and a tilt")
        slant, tilt = math.radians(90 - angle if elevations else angle), math.radians(tilt)
        vectors.append([math.sin(slant) * math.cos(tilt), math.sin(slant) * math.sin(tilt), math.cos(slant)])
    return vectors
