"""Every op under finite differences and torch.func."""

import pytest
import torch
from cases import all_cases, assert_rounds_to, name_of
from torch import func
from torch.utils.checkpoint import checkpoint

from fastps.ops.op import Kernel

pytestmark = pytest.mark.parametrize("case", all_cases(), ids=name_of)
SIZE = (2, 4, 5)


def variables(inputs):
    return tuple(i for i, tensor in enumerate(inputs) if tensor.requires_grad)


def assert_same(transform, case, inputs):
    """`transform(f)(*inputs)` is the same for the op as for its reference."""
    inputs = [tensor.detach() for tensor in inputs]
    torch.testing.assert_close(transform(case.op)(*inputs), transform(case.reference)(*inputs))


def test_gradcheck(case, device):
    inputs = case.make(SIZE, device=device)
    assert torch.autograd.gradcheck(
        case.op, inputs, fast_mode=True, check_forward_ad=True, check_batched_grad=True
    )


def test_gradgradcheck(case, device):
    inputs = case.make(SIZE, device=device)
    # Second derivatives come from the references, whose sums on a GPU are in no fixed order.
    assert torch.autograd.gradgradcheck(
        case.op, inputs, fast_mode=True, check_fwd_over_rev=True, nondet_tol=1e-12
    )


def test_grad_and_its_grad(case, device):
    inputs = case.make(SIZE, device=device)

    def grad(f):
        return func.grad(lambda *args: f(*args).sin().sum(), variables(inputs))

    assert_same(grad, case, inputs)
    assert_same(lambda f: grad(lambda *args: grad(f)(*args)[0]), case, inputs)


@pytest.mark.parametrize("jacobian", [func.jacrev, func.jacfwd])
def test_jacobian(case, jacobian, device):
    inputs = case.make((1, 2, 3), device=device)
    assert_same(lambda f: jacobian(f, variables(inputs)), case, inputs)


def test_vmap_over_each_input_and_over_all(case, device):
    samples = [case.make(SIZE, device=device, seed=seed) for seed in range(3)]
    everything = range(len(samples[0]))
    for mapped in [everything, *[[i] for i in everything]]:
        calls = [[sample[i] if i in mapped else samples[0][i] for i in everything] for sample in samples]
        args = [
            torch.stack([call[i] for call in calls], 1) if i in mapped else calls[0][i] for i in everything
        ]
        if mapped is everything or any(samples[0][i].requires_grad for i in mapped):
            found = torch.vmap(case.op, tuple(1 if i in mapped else None for i in everything))(*args)
            assert_rounds_to(found, torch.stack([case.reference(*call) for call in calls]))


def test_per_sample_gradients(case, device):
    first, *rest = case.make(SIZE, device=device)

    def per_sample(f):
        return torch.vmap(func.grad(lambda *args: f(*args).square().sum()), (0, *[None] * len(rest)))

    assert_same(per_sample, case, [torch.stack([first, first * 2]), *rest])


def test_gradient_of_a_vmap(case, device):
    samples = [case.make(SIZE, device=device, seed=seed) for seed in range(2)]

    def grad(f):
        return func.grad(lambda *args: torch.vmap(f)(*args).sin().sum(), variables(samples[0]))

    assert_same(grad, case, [torch.stack(tensors) for tensors in zip(*samples, strict=True)])


def test_transforms_run_on_kernels(case, monkeypatch):
    launches = []
    for kernel in Kernel.instances:
        monkeypatch.setattr(kernel, "cpu", lambda *args, cpu=kernel.cpu: launches.append(cpu(*args)))
    first, *rest = [tensor.detach() for tensor in case.make(SIZE)]
    for recording in True, False:
        with torch.set_grad_enabled(recording):
            torch.vmap(lambda first: case.op(first, *rest))(first.expand(3, *first.shape))
    assert len(launches) == 2
    func.grad(lambda first: case.op(first, *rest).sum())(first)
    assert len(launches) == 4


def test_checkpointed(case, device):
    case.check(
        case.make(SIZE, device=device), op=lambda *args: checkpoint(case.op, *args, use_reentrant=False)
    )
