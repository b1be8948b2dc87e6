"""How far a batch has come."""

import time
from dataclasses import dataclass

from fastps.batch.outcome import Outcome


@dataclass(frozen=True)
class Progress:
    """A batch at one moment. Rates count this run's work only, half-finished inputs included."""

    finished: int  # done, skipped or failed
    total: int
    share: float  # from 0 to 1
    pixels_a_second: float
    seconds_left: float | None  # None until there is something to go by


class Meter:
    def __init__(self, total: int) -> None:
        self._total = total
        self._finished = self._done = self._pixels = 0
        self._start = time.monotonic()

    def add(self, outcome: Outcome) -> None:
        self._finished += 1
        if outcome.status == "done":
            self._done += 1
            self._pixels += outcome.report["width"] * outcome.report["height"]

    def read(self, under_way: list[tuple[float, int]]) -> Progress:
        """`under_way` has the finished share and the pixels of each input that is being computed."""
        seconds = max(time.monotonic() - self._start, 1e-9)
        partial = sum(share for share, _ in under_way)
        pixels = self._pixels + sum(share * size for share, size in under_way)
        worked, left = self._done + partial, self._total - self._finished - partial
        return Progress(
            self._finished,
            self._total,
            1 - left / self._total,
            pixels / seconds,
            seconds * left / worked if worked else None,
        )
