"""What a batch needs to know about its kind of work. `captures` and `photos` are the two kinds."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

Report = dict[str, Any]


class Files(Protocol):
    """The files of one input, as its task describes them."""

    @property
    def inputs(self) -> Sequence[Path]:
        """Every file that the result depends on."""


@dataclass(frozen=True)
class Survey:
    """What is known of an input before it is decoded."""

    pixels: int
    stored_bytes: int  # held from decoding until the result is written
    working_bytes: int  # needed besides, while it is computed and written
    kind: Hashable = None  # inputs of one kind can share a device batch; None shares with none


@dataclass(frozen=True)
class Allowance:
    """The memory that one input may take."""

    stored_bytes: int
    working_bytes: int
    scratch: Path | None  # if the input does not fit: where its frames go, once they have been decoded


class Task(Protocol):
    """A kind of work with its settings. It is picklable, and called from several threads at once."""

    @property
    def noun(self) -> str:
        """What an input is called, in messages and as the report's key for its path."""

    @property
    def gains_from_gpu(self) -> bool:
        """Whether GPUs are used unless a device is named."""

    def find(self, given: Path) -> dict[Path, Path]:
        """The inputs at or under a path, each with its result's place in the output folder.

        A path with none stands for itself, so that `files` can say what is wrong with it.
        """

    def settings(self) -> dict[str, Any]:
        """Every choice that a result depends on."""

    def files(self, source: Path) -> Files:
        """An input's files, found quickly and without NumPy."""

    def load_readers(self) -> None:
        """Import what reading needs. Threads that import the same modules at once can trip each other."""

    def survey(self, files: Any, folder: Path) -> Survey:
        """Read the headers, and fail early if the input is unusable or `folder` cannot take its result."""

    def read(self, files: Any, allowance: Allowance, threads: int) -> Any:
        """Decode an input."""

    def prepare(self, device: str) -> None:
        """Load the model. What fails here would fail for every input."""

    def compute(
        self, contents: Sequence[Any], device: str, memory: int, progress: Callable[[float], None]
    ) -> list[Iterable[Any]]:
        """Each decoded input's result, in parts that may be computed only as they are taken."""

    def write(
        self, folder: Path, content: Any, parts: Iterable[Any], report: Mapping[str, Any], threads: int
    ) -> Report:
        """Write a result folder, and return its report."""
