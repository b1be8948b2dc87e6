"""Small text files of names or numbers, as people type them and spreadsheets save them."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fastps.errors import InputError
from fastps.io.files import reading

MAX_BYTES = 16 << 20

_COMMENT = re.compile(r"#(?!N/A|NAME\?|[A-Z/0]+!).*")  # a spreadsheet's #DIV/0! is a damaged value instead
_NUMBER = re.compile(r"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """The numbers in a file, with what a message needs to point at one."""

    values: np.ndarray  # (rows, columns), float64
    places: list[str]  # for each row, such as "line 7"


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are neither blank nor # comments, stripped, with their numbers."""
    with reading(path, "text file"):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: is past the limit of {MAX_BYTES >> 20} MB for a text file")
        text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8")
    lines = enumerate(map(str.strip, text.split("\n")), start=1)
    return [(number, line) for number, line in lines if line and not _COMMENT.match(line)]


def read_table(path: Path, columns: str) -> Table:
    """Rows of numbers. Titles, a header and a line that counts the rows may come first.

    A header that names the letters of `columns`, as "id, lz, lx, ly" does "xyz", picks and orders them.
    """
    header: list[str] = []
    rows: dict[int, list[str]] = {}
    for number, line in read_lines(path):
        fields = split_fields(line)
        numbers = sum(bool(_NUMBER.fullmatch(field)) for field in fields)
        if numbers >= 3 or 2 * numbers > len(fields) or (rows and fields):
            rows[number] = fields
        elif fields:
            header = fields
    if not rows:
        raise InputError(f"{path}: holds no rows of numbers")

    (first_line, first), *rest = rows.items()
    if rest and len(first) == 1 < len(rest[0][1]):
        if float(first[0]) != len(rest):
            raise InputError(f"{path}, line {first_line}: announces {first[0]} rows, but {len(rest)} follow")
        del rows[first_line]
        first_line, first = rest[0]
    picked = (len(header) == len(first) and _named_columns(header, columns)) or range(len(first))
    for number, row in rows.items():
        if len(row) != len(first):
            raise InputError(
                f"{path}, line {number}: has {len(row)} values, but line {first_line} has {len(first)}"
            )
        for column in picked:
            if not _NUMBER.fullmatch(row[column]):
                raise InputError(f"{path}, line {number}: {row[column][:40]!r} is not a number")
    values = np.array([[float(row[column]) for column in picked] for row in rows.values()])
    return Table(values, [f"line {number}" for number in rows])


def _named_columns(header: list[str], columns: str) -> list[int]:
    """Where the header has each of the letters, as in "x", "lx" or "light_x"; empty unless it has all."""
    letters = [re.sub(r"^(.*[_.]|.(?=.$))", "", name.lower()) for name in header]
    return (
        [letters.index(letter) for letter in columns]
        if all(letters.count(letter) == 1 for letter in columns)
        else []
    )


def split_fields(line: str) -> list[str]:
    line = _COMMENT.sub("", line).replace("\N{MINUS SIGN}", "-")
    # Brackets may wrap a row, as Python prints one. Around one value they are an accountant's minus sign.
    if row := re.fullmatch(r"[(\[]+([^()\[\]]*)[)\]]+[,\s]*", line):
        line = row[1]
    fields = [field.strip(",") for field in re.split(r"""[\s;|"']+""", line)]
    # Between other separators a lone comma is a decimal one: "0,5; 0,1; 0,8".
    if all(re.fullmatch(r"[^,]*|[+-]?\d+,\d+([eE][+-]?\d+)?", field) for field in fields):
        return [field.replace(",", ".") for field in fields if field]
    return [part for field in fields for part in field.split(",") if part]
