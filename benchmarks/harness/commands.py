"""Run the `fastps` command as users do, in a process of its own, and tell what it took."""

import os
import resource
import subprocess
import sys
import time
from dataclasses import dataclass

from benchmarks.harness.machine import peak_in

# The process reports its own peak, because the one that its parent is told includes the parent's.
_COMMAND = """
import atexit, os, sys
if os.path.exists("/proc/self/status"):
    atexit.register(lambda: sys.stderr.write(open("/proc/self/status").read()))
from fastps.cli.app import main
{probe}
main()
"""


@dataclass(frozen=True)
class Usage:
    """From starting Python to its exit."""

    seconds: float
    processor_seconds: float
    peak_bytes: int | None
    printed: str


def run_fastps(*arguments: object, probe: str = "") -> Usage:
    """`probe` is code to run in the process first."""
    # An installed package has its bytecode.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    line = [sys.executable, "-c", _COMMAND.format(probe=probe), *map(str, arguments)]
    before, start = _processor_seconds(), time.perf_counter()
    process = subprocess.run(line, env=environment, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    assert process.returncode == 0, process.stderr
    peak = peak_in(process.stderr) if "VmHWM" in process.stderr else None
    return Usage(seconds, _processor_seconds() - before, peak, process.stdout)


def _processor_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return children.ru_utime + children.ru_stime
