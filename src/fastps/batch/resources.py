"""The hardware that a batch may use. None of it changes a result."""

import os
from dataclasses import dataclass
from pathlib import Path

from fastps.batch.task import Allowance, Survey
from fastps.errors import InputError
from fastps.io.quantities import parse_size

RESERVED_BYTES = 600 * 10**6  # Python, PyTorch and the model
_DEFAULT_BYTES, _DEFAULT_BYTES_A_LANE = 2 * 10**9, 600 * 10**6
_MAX_LANES = 8  # more would wait for Python's interpreter lock


@dataclass(frozen=True)
class Resources:
    """See `fastps.reconstruct_many`. What is None is chosen by the machine that does the work."""

    memory: int | None = None
    scratch: Path | None = None
    threads: int | None = None
    device: str | None = None
    scheduler: str | None = None

    @classmethod
    def of(
        cls,
        memory: int | str | None = None,
        scratch: str | Path | None = None,
        threads: int | None = None,
        device: object = None,
        scheduler: str | None = None,
    ) -> "Resources":
        """From values as users give them."""
        if threads is not None and threads < 1:
            raise InputError(f"threads: expected one or more, not {threads}")
        if not isinstance(scheduler, str | None):
            raise InputError("scheduler: expected an address, such as a cluster's .scheduler_address")
        return cls(
            parse_size(memory),
            None if scratch is None else Path(scratch).absolute(),
            threads,
            None if device is None else str(device),
            scheduler,
        )

    @property
    def cores(self) -> int:
        """The threads to keep busy. Like PyTorch, it heeds OMP_NUM_THREADS and a job's share of a node."""
        if self.threads:
            return self.threads
        if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(asked):
            return int(asked)
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

    @property
    def lanes(self) -> int:
        """How many inputs are computed side by side."""
        return min(self.cores, _MAX_LANES)

    @property
    def usable_bytes(self) -> int:
        """What the inputs in flight may take together."""
        default = max(_DEFAULT_BYTES, _DEFAULT_BYTES_A_LANE * self.lanes)
        bound = default if self.memory is None else self.memory
        return max(bound - RESERVED_BYTES, bound // 8)

    def allowance(self, survey: Survey) -> Allowance:
        """All that an input needs, if that fits. Otherwise the whole bound, which makes it run alone."""
        if survey.stored_bytes + survey.working_bytes <= self.usable_bytes:
            return Allowance(survey.stored_bytes, survey.working_bytes, None)
        return Allowance(self.usable_bytes, min(survey.working_bytes, self.usable_bytes), self.scratch)
