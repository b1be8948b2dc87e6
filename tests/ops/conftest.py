"""Runs a test once on every set of kernels that this machine can execute."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from fastps.ops.native import kernels
from fastps.ops.op import Kernel

sys.path.insert(0, str(Path(__file__).parent))  # for `cases`
pytest.register_assert_rewrite("cases")

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
BACKENDS = kernels.instruction_sets() + DEVICES[1:]
if DEVICES == ["cpu"] and find_spec("triton"):
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is first imported
    BACKENDS.append("interpreter")


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(params=BACKENDS)
def backend(request, monkeypatch):
    """The device to use, with one instruction set, or Triton's interpreter, behind "cpu"."""
    best = kernels.instruction_set()
    if request.param == "interpreter":
        callspec = request.node.callspec
        if callspec.params.get("dtype") == torch.bfloat16:
            pytest.skip("Triton's interpreter does not round to bfloat16 as a GPU does")
        for kernel in Kernel.instances:
            monkeypatch.setattr(kernel, "cpu", lambda *args, kernel=kernel: kernel.triton(*args))
    elif request.param != "cuda":
        kernels.use_instruction_set(request.param)
    yield "cuda" if request.param == "cuda" else "cpu"
    kernels.use_instruction_set(best)
