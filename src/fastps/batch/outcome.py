"""What became of one input."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from fastps.errors import InputError

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class Job:
    """An input and the folder for its result, both absolute."""

    source: Path
    folder: Path

    def failed(self, error: Exception) -> "Outcome":
        # Only the text is kept, because a traceback would keep the frames in memory.
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        named = cause if str(self.source) in cause else f"{self.source}: {cause.removesuffix(': ')}"
        return Outcome(self.source, self.folder, "failed", error=named)


@dataclass(frozen=True)
class Outcome:
    """A capture or photo that a batch has finished with."""

    source: Path
    folder: Path
    status: Literal["done", "skipped", "failed"]  # skipped: an earlier run's result still stands
    report: dict[str, Any] = field(default_factory=dict, repr=False)  # as in report.json; empty if failed
    error: str | None = None

    def read(self, name: str) -> "np.ndarray":
        """One of the result's float maps, such as "normals" or "albedo"."""
        import tifffile

        from fastps.io.files import reading

        if self.error:
            raise InputError(self.error)
        with reading(path := self.folder / f"{name}.tif", "image"):
            return tifffile.imread(path)
