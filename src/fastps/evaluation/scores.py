"""What an evaluation returns."""

from dataclasses import dataclass
from statistics import fmean


@dataclass(frozen=True)
class Scores:
    """A table with one row for each object."""

    title: str
    columns: list[str]
    rows: dict[str, list[float]]
    digits: int | list[int] = 2  # decimals to print, for all columns or for each

    @property
    def means(self) -> list[float]:
        """Each column's mean over the objects."""
        return [fmean(column) for column in zip(*self.rows.values(), strict=True)]
