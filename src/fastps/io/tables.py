"""Small text files of names or numbers, as people type them and spreadsheets save them."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fastps.errors import InputError
from fastps.io.files import reading

MAX_BYTES = 16 << 20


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
    return [(number, line) for number, line in lines if line and not line.startswith("#")]


def read_table(path: Path, columns: str) -> Table:
    """Rows of numbers. Titles, a header and a line that counts the rows may come first.

    A header that ends its names in the letters of `columns`, such as "lz, lx, ly", sets the columns' order.
    """
    header: list[str] = []
    rows: dict[int, list[float]] = {}
    for number, line in read_lines(path):
        fields = _split(line)
        words = [field for field in fields if not _NUMBER.fullmatch(field)]
        if words and not rows and 2 * len(words) >= len(fields):
            header = [field[-1].lower() for field in fields]
        elif words:
            raise InputError(f"{path}, line {number}: {words[0][:40]!r} is not a number")
        elif fields:
            rows[number] = [float(field) for field in fields]
    if not rows:
        raise InputError(f"{path}: holds no rows of numbers")

    (first_line, first), *rest = rows.items()
    if rest and len(first) == 1 < len(rest[0][1]):
        if first[0] != len(rest):
            raise InputError(
                f"{path}, line {first_line}: announces {first[0]:g} rows, but {len(rest)} follow"
            )
        del rows[first_line]
        first_line, first = rest[0]
    for number, row in rows.items():
        if len(row) != len(first):
            raise InputError(
                f"{path}, line {number}: has {len(row)} numbers, but line {first_line} has {len(first)}"
            )

    values = np.array(list(rows.values()))
    if sorted(header) == sorted(columns) and len(first) == len(columns):
        values = values[:, [header.index(letter) for letter in columns]]
    return Table(values, [f"line {number}" for number in rows])


_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)", re.IGNORECASE)


def _split(line: str) -> list[str]:
    line = line.partition("#")[0].replace("\N{MINUS SIGN}", "-")
    fields = [field.strip(",") for field in re.split(r"""[\s;|"'()\[\]]+""", line)]
    # Between other separators a lone comma is a decimal one: "0,5; 0,1; 0,8".
    if all(re.fullmatch(r"[^,]*|[+-]?\d+,\d+([eE][+-]?\d+)?", field) for field in fields):
        return [field.replace(",", ".") for field in fields if field]
    return [part for field in fields for part in field.split(",") if part]
