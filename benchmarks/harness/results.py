"""The record of one benchmark run, and its JSON form."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

VERSION = 1

FASTPS, NO_REUSE = "fastps", "no reuse"
EAGER, COMPILED, HUGE_PAGES = "eager", "compiled", "huge pages"
FORWARD, BOTH = "forward", "with backward"


@dataclass
class Measurement:
    test: str
    case: str
    size: str
    implementation: str
    seconds: float
    peak_bytes: int | None
    threads: int
    direction: str | None = None  # ops only
    amount: float = 0  # ops: the fewest bytes that must move; features: units of work
    unit: str = "bytes"


@dataclass
class Figure:
    """A measure of a whole batch that is not a time to compare, such as a share or a peak."""

    case: str
    measure: str
    value: str


@dataclass
class Results:
    device: str
    machine: str
    copy_bandwidth: float
    fill_bandwidth: float
    measurements: list[Measurement] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"version": VERSION, **asdict(self)}, indent=1))

    @classmethod
    def load(cls, path: Path) -> "Results":
        fields = json.loads(path.read_text())
        if fields.pop("version") != VERSION:
            raise ValueError(f"{path} is not a version {VERSION} benchmark record")
        measurements = [Measurement(**entry) for entry in fields.pop("measurements")]
        figures = [Figure(**entry) for entry in fields.pop("figures", [])]
        return cls(**fields, measurements=measurements, figures=figures)

    def rows(self, *, ops: bool) -> dict[tuple[str, str, str | None], dict[str, Measurement]]:
        """Measurements of ops or of features, by (case, size, direction) and then by implementation."""
        rows: dict[tuple[str, str, str | None], dict[str, Measurement]] = {}
        for m in self.measurements:
            if (m.direction is not None) == ops:
                rows.setdefault((m.case, m.size, m.direction), {})[m.implementation] = m
        return rows
