"""A frame that disagrees with the rest of its capture."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SuspectFrame:
    """It was left out of the result."""

    index: int  # among the capture's frames, from 0
    name: str  # its file's, or "frame 1" for the first of an array
    cause: str

    def __str__(self) -> str:
        return f"{self.name} {self.cause}"
