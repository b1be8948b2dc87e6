"""Compiles every Triton kernel that the cases launch, for GPUs that need not be present.

Prints a line of JSON per kernel. It needs a process of its own, in which Triton is not interpreting.
"""

import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import torch
import triton
from cases import families, gradients
from triton.backends.compiler import GPUTarget

from fastps.ops import sliding_window
from fastps.ops.op import Kernel


def stack_bytes(cubin):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        return int(re.search(r"STACK:(\d+)", subprocess.check_output(command, text=True))[1])


def compile_instead_of_launching(capability):
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", capability, 32),
        )
    )
    run, seen = triton.JITFunction.run, set()

    def warm_up(function, *args, warmup, **options):
        compiled = run(function, *args, warmup=True, **options)
        if compiled.hash not in seen:
            seen.add(compiled.hash)
            name = f"{function.fn.__module__}.{compiled.name}"
            print(json.dumps({"kernel": name, "stack": stack_bytes(compiled.asm["cubin"])}), flush=True)
        return compiled

    triton.JITFunction.run = warm_up
    for kernel in Kernel.instances:
        # The C++ kernel runs second, so that whatever follows sees real values.
        kernel.cpu = lambda *args, kernel=kernel, cpu=kernel.cpu: (kernel.triton(*args), cpu(*args))


def main(capability, dtypes):
    compile_instead_of_launching(capability)
    for dtype in dtypes:
        for case in [case for family in families() for case in family.CASES]:
            inputs = case.make((2, 32, 48), dtype)
            out = case.op(*inputs)
            gradients(out, inputs, torch.ones_like(out))
        sliding_window(torch.neg, torch.ones(1, 3, 40, 48, dtype=dtype), 16, 8)


if __name__ == "__main__":
    main(int(sys.argv[1]), [getattr(torch, name) for name in sys.argv[2:]])
