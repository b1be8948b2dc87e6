"""The Triton kernels compile for real GPUs, with everything in registers."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from fastps.ops.op import Kernel

pytest.importorskip("triton")


@pytest.mark.parametrize(("capability", "dtype"), [(80, "bfloat16"), (90, "float32")])
def test_compiles_without_spills(capability, dtype):
    command = [sys.executable, Path(__file__).with_name("compile_triton.py"), str(capability), dtype]
    run = subprocess.run(command, env={**os.environ, "TRITON_INTERPRET": "0"}, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    compiled = [json.loads(line) for line in run.stdout.splitlines()]
    assert [kernel for kernel in compiled if kernel["stack"]] == []
    packages = {kernel.triton.__module__.rpartition(".")[0] for kernel in Kernel.instances}
    assert {kernel["kernel"].rsplit(".", 2)[0] for kernel in compiled} >= {
        p for p in packages if ".ops." in p
    }
