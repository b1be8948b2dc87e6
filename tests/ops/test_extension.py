"""The compiled extension, and what `fastps.ops` loads."""

import subprocess
import sys

import pytest
import torch

from fastps.ops import stitch_tiles
from fastps.ops.native import kernels


def test_missing_extension_is_an_error_and_imports_stay_light():
    script = """
import sys
sys.modules["fastps.ops._native"] = None
try:
    import fastps.ops
except ImportError as error:
    print(error)
del sys.modules["fastps.ops._native"]
import fastps.ops, torch
image = torch.ones(1, 1, 4, 4, requires_grad=True)
fastps.ops.extract_tiles(image, 2, 1).sum().backward()
print([name for name in ("triton", "torch._dynamo", "scipy", "fastps.io") if name in sys.modules])
"""
    message, loaded = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert "needs its compiled extension" in message
    assert loaded == "[]"


def test_the_newest_instruction_set_is_the_default():
    assert kernels.instruction_set() == kernels.instruction_sets()[-1]
    with pytest.raises(ValueError, match="instruction_sets"):
        kernels.use_instruction_set("sve")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("backend", kernels.instruction_sets(), indirect=True)
def test_every_half_precision_value_converts_and_rounds_as_in_torch(dtype, backend):
    values = torch.arange(1 << 16, dtype=torch.int32).to(torch.int16).view(dtype)
    for others in values, values.roll(1), values.roll(1234):
        # Two tiles, one pixel apart, of which the middle row of the image is the mean.
        tiles = torch.stack([values, values, others, others]).view(1, 2, 1, 2, -1)
        found = stitch_tiles(tiles, (3, 1 << 16), 1)[0, 0, 1]
        expected = ((values.float() + others.float()) / 2).to(dtype)
        torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)
