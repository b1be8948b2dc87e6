"""What the machine is, how fast it moves memory, and how much of it a call takes."""

import ctypes
import platform
import re
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from cpuinfo import get_cpu_info

from fastps.ops import release_memory

_PROBE_FLOATS = 2**26  # far larger than any cache


def describe(device: torch.device) -> str:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else get_cpu_info()["brand_raw"]
    return f"{name}, torch {torch.__version__}"


def clock() -> float:
    """Seconds, once all work queued on the GPU is done."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def seconds(run: Callable[[], object]) -> float:
    start = clock()
    run()
    return clock() - start


def copy_bandwidth(device: torch.device) -> float:
    """Bytes read plus bytes written a second, between two buffers already in memory."""
    source = torch.ones(_PROBE_FLOATS * (8 if device.type == "cuda" else 1), device=device)
    target = source.clone()
    return 2 * source.nbytes / _least_seconds(lambda: target.copy_(source))


def fill_bandwidth(device: torch.device) -> float:
    """Bytes written a second into a new allocation, which NumPy backs with huge pages."""
    if device.type == "cpu":
        floats = _PROBE_FLOATS
        duration = _least_seconds(lambda: torch.from_numpy(np.empty(floats, np.float32)).fill_(1))
    else:
        floats = 8 * _PROBE_FLOATS
        duration = _least_seconds(lambda: torch.ones(floats, device=device))
    return 4 * floats / duration


def peak_bytes(run: Callable[[], object], device: torch.device) -> int | None:
    """The most memory that `run` holds beyond what was held before it, where the system can tell."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        run()
        return torch.cuda.max_memory_allocated(device) - before
    if platform.libc_ver()[0] != "glibc":
        return None
    # Resident pages also count what native code allocates. Freed blocks would hide part of that.
    release_memory()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _resident_peak()
    run()
    return max(_resident_peak() - before, 0)


def peak_in(status: str) -> int:
    """The most bytes that were resident, from the text of a process's /proc status."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


def _resident_peak() -> int:
    return peak_in(Path("/proc/self/status").read_text())


def _least_seconds(run: Callable[[], object]) -> float:
    return min(seconds(run) for _ in range(9))
