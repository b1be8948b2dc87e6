"""Small text files of names or numbers, as people type them and spreadsheets save them."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fastps.errors import InputError
from fastps.io.captures.names import IMAGE_SUFFIXES
from fastps.io.files import reading

MAX_BYTES = 16 << 20
_MAX_ROWS, _MAX_LINE = 1 << 14, 1 << 18  # room for 4,096 lights, down or across

_COMMENT = re.compile(r"#(?!N/A|NAME\?|[A-Z/0]+!).*")  # a spreadsheet's #DIV/0! is a damaged value instead
_NUMBER = re.compile(r"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_IMAGE_SUFFIX = re.compile(rf"({'|'.join(map(re.escape, IMAGE_SUFFIXES))})(?![^\s,;|\"'])", re.IGNORECASE)
_NAME = "\0"  # stands for an image's name while the rest of its line is split
# What a column's heading may say, in lower case and with "_" between its words.
_HEADINGS = {
    **{f"axis {axis}": rf"(axis|aim|a)_?{axis}" for axis in "xyz"},
    **{axis: rf"(.*_|dir|pos|light|.)?{axis}|{axis}_.*" for axis in "xyz"},
    **{colour[0]: rf"(.*_|.)?({colour[0]}|{colour})" for colour in ("red", "green", "blue")},
    "slant": r"(.*_)?(slants?|zenith)(_.*)?",
    "elevation": r"(.*_)?elevations?(_.*)?",
    "tilt": r"(.*_)?(tilts?|azimuths?)(_.*)?",
    "intensity": r"(.*_)?(intensit(y|ies)|brightness|power|gain)",
    "frame": r"((file|image|img|frame|photo|light|led)_?)?(name|id|index|number|no)?",
    "falloff": r"fall_?off|mu|exponent",
}


@dataclass(frozen=True)
class Table:
    """The cells of a file, with what a message needs to point at one."""

    path: Path
    cells: list[list[str]]  # rows of one length, without `names`
    places: list[str]  # for each row, such as "line 7"
    header: list[str]  # each column's meaning, as a key of _HEADINGS or ""; empty if there is none
    names: list[str] | None  # the image or label on each row
    count_line: tuple[int, int] | None = None  # its number, and how many rows it announces

    @property
    def width(self) -> int:
        return len(self.cells[0])

    def columns(self, keys: Sequence[str]) -> list[int]:
        """Where the header has each of the keys; empty unless it has all of them once."""
        unique = all(self.header.count(key) == 1 for key in keys)
        return [self.header.index(key) for key in keys] if unique else []

    def numbers(self, columns: Sequence[int] = ()) -> list[list[float]]:
        """The rows, with these columns or all. Raises InputError on a cell that is no finite number."""
        return [
            [self._number(row[column], place) for column in columns or range(self.width)]
            for row, place in zip(self.cells, self.places, strict=True)
        ]

    def transposed(self) -> "Table":
        """The table with columns as rows. Labels at the start of the lines become its header."""
        return replace(
            self,
            cells=[list(column) for column in zip(*self.cells, strict=True)],
            places=[f"column {number + 1}" for number in range(self.width)],
            header=[_meaning(name) for name in self.names or ()],
            names=None,
        )

    def counted(self) -> "Table":
        """This table. Raises InputError if its count line announces another number of rows."""
        if self.count_line and self.count_line[1] != len(self.cells):
            raise miscounted(self.path, self.count_line, len(self.cells))
        return self

    def _number(self, cell: str, place: str) -> float:
        if not _NUMBER.fullmatch(cell):
            shown = "an image's name" if cell == _NAME else repr(cell[:40])
            raise InputError(f"{self.path}, {place}: {shown} is not a number")
        if not math.isfinite(value := float(cell)):
            raise InputError(f"{self.path}, {place}: {cell[:40]!r} is not finite")
        return value


def miscounted(path: Path | str, count_line: tuple[int, int], rows: int) -> InputError:
    return InputError(f"{path}, line {count_line[0]}: announces {count_line[1]} rows, but {rows} follow")


def read_text(path: Path) -> str:
    """A text file, or the rows of an .npy array as text."""
    with reading(path, "text file"):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: is past the limit of {MAX_BYTES >> 20} MB for a text file")
        if path.suffix.lower() == ".npy":
            import numpy as np

            return "\n".join(map(str, np.load(path, allow_pickle=False).tolist()))
        text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8")
    return text


def read_lines(path: Path, text: str | None = None) -> list[tuple[int, str]]:
    """The lines that are neither blank nor # comments, stripped, with their numbers."""
    lines = enumerate(map(str.strip, (read_text(path) if text is None else text).split("\n")), start=1)
    return [(number, line) for number, line in lines if line and not _COMMENT.match(line)]


def read_table(path: Path, text: str | None = None) -> Table:
    """Rows of numbers, each perhaps with a name. Titles, a header and a count of the rows may come first."""
    header, rows, names = _sort_lines(path, text)
    (first_line, first), *rest = rows.items()
    count_line = None
    if rest and _is_count(first) and len(rest[0][1]) > 1:
        count_line = first_line, int(float(rows.pop(first_line)[0]))
    header = _aligned(header, rows, _common_width(path, rows), path)

    labels = None
    column = _label_column(list(rows.values()), header)
    if column is not None:
        labels = [names.get(number, row[column]) for number, row in rows.items()]
        for row in (header, *rows.values()):
            del row[column : column + 1]
    elif header.count("frame") == 1:  # numbered rows, which a spreadsheet may have sorted otherwise
        indices = {number: row[header.index("frame")] for number, row in rows.items()}
        if all(_is_count([index]) for index in indices.values()):
            rows = dict(sorted(rows.items(), key=lambda item: float(indices[item[0]])))
    return Table(path, list(rows.values()), [f"line {number}" for number in rows], header, labels, count_line)


def _sort_lines(path: Path, text: str | None) -> tuple[list[str], dict[int, list[str]], dict[int, str]]:
    """The header's meanings, and by line number the rows' fields and their images' names."""
    header: list[str] = []
    rows: dict[int, list[str]] = {}
    names: dict[int, str] = {}
    names_first, started, understood = path.suffix.lower() == ".lp", False, False
    for count, (number, line) in enumerate(read_lines(path, text)):
        if len(line) > _MAX_LINE or count >= _MAX_ROWS:
            raise InputError(
                f"{path}, line {number}: is past the limit of {_MAX_ROWS} rows of {_MAX_LINE} characters"
            )
        name, fields = _split_row(line, names_first)
        numbers = sum(bool(_NUMBER.fullmatch(field)) for field in fields)
        if (
            numbers >= 3
            or 2 * numbers > len(fields)
            or (numbers and (name or understood))
            or (started and fields)
        ):
            rows[number] = fields
            started = len(rows) > 1 or not _is_count(fields)
            if name:
                names[number] = name
        elif fields:
            meanings = [_meaning(heading) for heading in _split_header(line)]
            if not understood or sum(map(bool, meanings)) > 1:  # else it is a line of units
                header, understood = meanings, sum(map(bool, meanings)) > 1
    if not rows:
        raise InputError(f"{path}: holds no rows of numbers")
    return header, rows, names


def _common_width(path: Path, rows: dict[int, list[str]]) -> int:
    width = Counter(map(len, rows.values())).most_common(1)[0][0]
    usual = next(number for number, row in rows.items() if len(row) == width)
    for number, row in rows.items():
        if len(row) != width:
            have, want = (len(fields) - fields.count(_NAME) for fields in (row, rows[usual]))
            cause = f"{have} values, but line {usual} has {want}" if have != want else "no name, or two"
            raise InputError(f"{path}, line {number}: has {cause}")
    return width


def split_fields(line: str) -> list[str]:
    """The values on a line, whatever separates them, with decimal commas made points."""
    line = _COMMENT.sub("", line).replace("\N{MINUS SIGN}", "-").replace("\N{DEGREE SIGN}", "")
    # Brackets may wrap a row, as Python prints one. Around one value they are an accountant's minus sign.
    if row := re.fullmatch(r"[(\[]+([^()\[\]]*)[)\]]+[,\s]*", line):
        line = row[1]
    fields = [field.strip(",") for field in re.split(r"""[\s;|"']+""", line)]
    # Between other separators a lone comma is a decimal one: "0,5; 0,1; 0,8".
    if all(re.fullmatch(r"[^,]*|[+-]?\d+,\d+([eE][+-]?\d+)?", field) for field in fields):
        return [field.replace(",", ".") for field in fields if field]
    return [part for field in fields for part in field.split(",") if part]


def _split_row(line: str, names_first: bool) -> tuple[str, list[str]]:
    """An image's name, which may hold spaces and digits, and the fields with _NAME in its place."""
    comment = re.search(r"\s#\s", line)
    suffixes = list(_IMAGE_SUFFIX.finditer(line, 0, comment.start() if comment else len(line)))
    if not suffixes:
        fields = split_fields(line)
        if names_first and len(fields) > 3:
            return " ".join(fields[:-3]), [_NAME, *fields[-3:]]
        return "", fields
    name, after = line[: suffixes[-1].end()], line[suffixes[-1].end() :]
    # Numbers before the name are cells of their own, unless only spaces set them off from a leading name.
    separators = r"[,;|\t]" if split_fields(after) else r"[\s,;|]"
    cells = None if names_first else re.match(rf"""([-+.\deE"' ]*\d["']?{separators}+)*""", name)
    start = cells.end() if cells else 0
    return name[start:].strip("\"' "), [*split_fields(name[:start]), _NAME, *split_fields(after)]


def _split_header(line: str) -> list[str]:
    line = re.sub(r"\s*(\(.*?\)|\[.*?\])", "", line[:1000])  # units
    cells = re.split(r"[,;|\t]", line) if re.search(r"[,;|\t]", line) else line.split()
    return [cell for cell in cells if cell.strip("\"' ")]


def _meaning(heading: str) -> str:
    if _IMAGE_SUFFIX.search(heading):
        return ""
    words = "_".join(re.findall(r"[a-z]+", heading[:100].lower()))
    return next((key for key, pattern in _HEADINGS.items() if words and re.fullmatch(pattern, words)), "")


def _is_count(fields: list[str]) -> bool:
    return len(fields) == 1 and bool(re.fullmatch(r"\d{1,9}(\.0*)?", fields[0]))


def _aligned(header: list[str], rows: dict[int, list[str]], width: int, path: Path) -> list[str]:
    """The header with one meaning for each column; empty if it is only a title."""
    if len(header) == width:
        return header
    known = [meaning for meaning in header if meaning not in ("", "frame")]
    firsts = [row[0] for row in rows.values()]
    only_numbers = any(all(map(_NUMBER.fullmatch, row)) for row in rows.values())
    if len(known) == width and only_numbers and "frame" not in header:  # the other columns are empty
        return known
    counts = all(_is_count([cell]) for cell in firsts) and len(set(firsts)) == len(firsts)
    if len(header) == width - 1 and (counts or not any(map(_NUMBER.fullmatch, firsts))):
        return ["frame" if counts else "", *header]
    if len(known) > 1 and width > 1 and len(rows) > 3:
        raise InputError(f"{path}, line {min(rows)}: has {width} values, but the header has {len(header)}")
    return []


def _label_column(cells: list[list[str]], header: list[str]) -> int | None:
    """The column of images' names, or else one of words that comes first or is headed as the frames'."""
    if len(cells[0]) == 1:
        return None
    for row in cells:
        if _NAME in row:
            return row.index(_NAME)
    for column in [*(index for index, meaning in enumerate(header) if meaning == "frame"), 0]:
        words = (re.search(r"[^\W\d]", row[column]) and not _NUMBER.fullmatch(row[column]) for row in cells)
        if all(words):
            return column
    return None
