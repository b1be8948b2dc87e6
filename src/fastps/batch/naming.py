"""Which folder each result gets: its own, and the same one in every run."""

import os
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path

from fastps.batch.outcome import Job
from fastps.batch.paths import folded
from fastps.batch.resume import source_of
from fastps.batch.summary import Rows
from fastps.io.results.reports import read_report


def assign_folders(wanted: Mapping[Path, Path], output: Path, rows: Rows) -> list[Job]:
    """A job for each source.

    A source keeps the folder that it has. A new one gets the name it wants, unless another has that or
    wants it too; then it gets a longer name, made from its path.
    """

    def owner(name: Path) -> Path | None:
        row = rows.get(folded(name))
        folder = output / (row["folder"] if row else name)  # as it is spelled on the disk
        if report := read_report(folder):
            return source_of(report, folder)
        claimed = row and row["status"] != "done" and os.path.lexists(row["source"])
        return Path(row["source"]) if row and claimed else None

    listed = {Path(row["source"]): Path(row["folder"]) for row in rows.values()}
    names: dict[Path, Path] = {}
    for source, name in wanted.items():
        if source in listed and owner(listed[source]) in (source, None):
            names[source] = listed[source]
        elif kept := [own for own in (name, next(_longer_names(source, name))) if owner(own) == source]:
            names[source] = kept[0]

    taken = {folded(name) for name in names.values()}
    newcomers = {source: name for source, name in wanted.items() if source not in names}
    demand = Counter(map(folded, newcomers.values()))

    def is_free(name: Path) -> bool:
        return folded(name) not in taken and owner(name) is None

    for source, name in newcomers.items():
        uncontested = demand[folded(name)] == 1 and is_free(name)
        names[source] = name if uncontested else next(filter(is_free, _longer_names(source, name)))
        taken.add(folded(names[source]))
    return [Job(source, output / names[source]) for source in wanted]


def _longer_names(source: Path, name: Path) -> Iterator[Path]:
    """As pot-monday-3fa2c1d8, for monday/pot."""
    for attempt in count():
        checksum = zlib.crc32(os.fsencode(source), attempt)
        yield name.with_name(f"{name.name[:40]}-{source.parent.name[:20]}-{checksum:08x}")
