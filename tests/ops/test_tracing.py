"""Every op under opcheck, torch.compile and torch.export."""

import pytest
import torch
from cases import all_cases, gradients, leading_cases, name_of, rearranged
from torch._dynamo.testing import CompileCounterWithBackend
from torch.utils._python_dispatch import TorchDispatchMode

every_case = pytest.mark.parametrize("case", all_cases(), ids=name_of)
leading_case = pytest.mark.parametrize("case", leading_cases(), ids=name_of)


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


class Calls(TorchDispatchMode):
    """Records the calls to fastps operators."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "fastps":
            self.seen.append((op, args))
        return op(*args, **kwargs or {})


class Model(torch.nn.Module):
    def __init__(self, op):
        super().__init__()
        self.op = op

    def forward(self, inputs):
        return self.op(*inputs)


@leading_case
def test_opcheck_forward_and_backward(case, device):
    inputs = rearranged(case.make((2, 5, 6), torch.float32, device), lambda tensor: tensor.mT.contiguous().mT)
    with Calls() as forward:
        out = case.op(*inputs)
    with Calls() as backward:
        gradients(out, inputs, torch.randn_like(out))
    assert forward.seen
    assert backward.seen
    for calls, differentiated in (forward, True), (backward, False):
        for op, args in calls.seen:
            fresh = [
                a.detach().requires_grad_(differentiated and a.requires_grad) if torch.is_tensor(a) else a
                for a in args
            ]
            torch.library.opcheck(op, fresh)


@every_case
def test_one_graph_serves_all_sizes(case, device):
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(Model(case.op), fullgraph=True, dynamic=True, backend=counter)
    for size in (7, 43, 53), (11, 47, 61):
        case.check(case.make(size, device=device), op=lambda *inputs: compiled(inputs))
    assert counter.frame_count == 1


def test_inductor(device):
    cases = leading_cases()
    inputs = [case.make((2, 7, 19), torch.float32, device) for case in cases]

    def loss(inputs):
        return sum(case.op(*tensors).square().mean() for case, tensors in zip(cases, inputs, strict=True))

    leaves = [tensor for tensors in inputs for tensor in tensors]
    found, expected = torch.compile(loss, fullgraph=True)(inputs), loss(inputs)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(gradients(found, leaves, None), gradients(expected, leaves, None))


@leading_case
def test_compiled_transforms(case, device):
    first, *rest = [tensor.detach() for tensor in case.make((1, 4, 5), device=device)]

    def derivatives(first):
        def f(first):
            return case.op(first, *rest).square().sum()

        return torch.func.grad(f)(first), torch.func.jvp(f, (first,), (first,))[1]

    compiled = torch.compile(derivatives, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(first), derivatives(first))


@leading_case
def test_export(case, device):
    inputs = case.make((7, 43, 53), device=device)
    dynamic = [[[torch.export.Dim.AUTO] * tensor.ndim for tensor in inputs]]
    program = torch.export.export(Model(case.op), (inputs,), dynamic_shapes=dynamic)
    assert "torch.ops.fastps." in program.graph_module.code
    case.check(case.make((11, 47, 61), device=device), op=lambda *tensors: program.module()(list(tensors)))
