"""Output allocation.

A kernel at the memory limit spends most of its time in page faults if it writes to a fresh `torch.empty`.
Large CPU outputs therefore lie on huge pages, and a few freed ones are kept for the next call. Those are
marked MADV_FREE: the system takes them back as soon as anything else needs the memory.
"""

import math
import mmap
import sys
import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import torch
from torch import Tensor

HUGE_PAGE = 2 << 20
MAX_SPARE_BLOCKS = 16
MAX_SPARE_BYTES = 1 << 30
_SLACK = 1.5  # how much larger than needed a reused block may be

_REAL_TENSORS = (Tensor, torch.nn.Parameter) if sys.platform == "linux" else ()

# Finalizers run on any thread and between any two bytecodes, so this is changed by atomic calls alone.
_spare: deque[mmap.mmap] = deque(maxlen=MAX_SPARE_BLOCKS)


def empty(like: Tensor, shape: Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
    """An uninitialised contiguous tensor on the device of `like`, and by default of its dtype."""
    dtype = dtype or like.dtype
    if type(like) in _REAL_TENSORS and like.is_cpu:
        count = math.prod(shape)
        if count * dtype.itemsize >= HUGE_PAGE:
            block = _take(-(-count * dtype.itemsize // HUGE_PAGE) * HUGE_PAGE)
            lease = memoryview(block)  # the tensor's storage holds its only reference
            weakref.finalize(lease, _give_back, block).atexit = False
            # A view in place of resize_ would forbid in-place changes to an op's result.
            return torch.frombuffer(lease, dtype=dtype, count=count).resize_(shape)
    return like.new_empty(size=shape, dtype=dtype)  # by keyword, which torch parses faster


def keep_heap() -> None:
    """Stop glibc from returning a network's temporaries after each call, only to fault them in again.

    It keeps twice the largest block under 32 MiB that was ever freed; see M_MMAP_THRESHOLD in mallopt(3).
    """
    torch.empty(31 << 20, dtype=torch.uint8, device="cpu")


def release_memory() -> None:
    """Unmap the freed outputs that are kept for reuse."""
    _spare.clear()


def _take(size: int) -> mmap.mmap:
    # The tightest fit, and of those the last freed, which may still be in the cache.
    latest_first = reversed(_spare.copy())
    for block in sorted(latest_first, key=len):
        if size <= len(block) <= _SLACK * size:
            with suppress(ValueError):  # another thread was quicker
                _spare.remove(block)
                return block
    try:
        block = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    except (OSError, OverflowError) as error:
        raise MemoryError(f"cannot allocate an output of {size / 2**30:.1f} GiB") from error
    with suppress(OSError):  # a kernel built without huge pages
        block.madvise(mmap.MADV_HUGEPAGE)
    return block


def _give_back(block: mmap.mmap) -> None:
    with suppress(OSError, IndexError):
        if len(block) <= MAX_SPARE_BYTES:
            block.madvise(mmap.MADV_FREE)
            _spare.append(block)
        while sum(map(len, _spare.copy())) > MAX_SPARE_BYTES:
            _spare.popleft()
