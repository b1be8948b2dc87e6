"""Turn an op case into the call that is timed."""

from collections.abc import Callable
from contextlib import nullcontext

import pytest
import torch

from benchmarks.harness.cases import OpCase
from benchmarks.harness.results import FORWARD


def prepare(
    case: OpCase, direction: str, implementation: str, device: torch.device
) -> tuple[Callable[[], object], int]:
    """The call, checked to give the result that fastps gives, and the fewest bytes that it must move."""
    if device.type != "cpu" and implementation in case.peers and not case.peers[implementation].gpu:
        pytest.skip(f"{implementation} runs on the CPU only")
    op = case.implementation(implementation)
    torch.manual_seed(0)
    with device:
        inputs = [x.detach().requires_grad_(x.requires_grad and direction != FORWARD) for x in case.inputs()]

    expected = case.fastps(*inputs).detach()
    error = torch.dist(op(*inputs).detach().float(), expected.float()) / expected.float().norm()
    assert error < max(1e-3, 4 * torch.finfo(expected.dtype).eps), f"{implementation} computes something else"

    input_bytes = sum(x.nbytes for x in inputs)
    forward_bytes = input_bytes + expected.nbytes
    if direction == FORWARD:
        return lambda: op(*inputs), forward_bytes

    wanted = [x for x in inputs if x.requires_grad]
    upstream = torch.rand_like(expected)
    backward_bytes = upstream.nbytes + sum(x.nbytes for x in wanted) + (0 if case.linear else input_bytes)

    def both_passes():
        # Handing over to autograd's GPU thread takes longer than a small op, and a model pays it only once.
        with torch.autograd.set_multithreading_enabled(False) if upstream.is_cuda else nullcontext():
            return torch.autograd.grad(op(*inputs), wanted, upstream)

    return both_passes, forward_bytes + (case.backward_bytes or backward_bytes)
