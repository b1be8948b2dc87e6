"""Every op against its float64 reference, on every set of kernels."""

import pytest
import torch
from cases import LAYOUTS, all_cases, assert_rounds_to, families, name_of, rearranged

from fastps.ops import release_memory
from fastps.ops.checks import FLOATS

every_case = pytest.mark.parametrize("case", all_cases(), ids=name_of)
ODD, EVEN = (2, 7, 19), (1, 24, 32)


@every_case
@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
def test_dtypes(case, dtype, backend):
    case.check(case.make(ODD, dtype, backend))


@every_case
@pytest.mark.parametrize("size", [(1, 1, 1), EVEN, (0, 4, 5), (2, 0, 5), (2, 4, 0)], ids=name_of)
def test_sizes(case, size, backend):
    case.check(case.make(size, torch.float32, backend))


@every_case
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=name_of)
def test_large_enough_to_be_blocked_and_streamed(case, dtype, device):
    case.check(case.make((2, 131, 272), dtype, device))


@every_case
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(case, layout, backend):
    inputs = rearranged(case.make((2, 5, 18), torch.float32, backend), LAYOUTS[layout])
    case.check(inputs, layout=LAYOUTS[layout])


@every_case
def test_each_gradient_alone(case, backend):
    inputs = case.make((1, 4, 5), torch.float32, backend)
    for wanted in [tensor for tensor in inputs if tensor.requires_grad]:
        case.check([tensor if tensor is wanted else tensor.detach() for tensor in inputs])


@every_case
def test_autocast_promotes_and_never_narrows(case, device):
    inputs = case.make(ODD, torch.float32, device)
    plain = case.op(*inputs)
    narrow = [inputs[0].bfloat16(), *inputs[1:]]
    with torch.autocast(device, torch.bfloat16):
        case.check(inputs)
        assert torch.equal(case.op(*inputs), plain)
        mixed = case.op(*narrow)
    assert_rounds_to(mixed, case.op(narrow[0].float(), *inputs[1:]))


@every_case
def test_lazily_negated_input(case, device):
    first, *rest = case.make(ODD, torch.float32, device)
    assert torch.equal(case.op(torch._neg_view(-first), *rest), case.op(first, *rest))


@every_case
def test_result_can_be_changed_in_place(case, device):
    inputs = case.make((1, 4, 5), torch.float32, device)
    case.check(inputs, op=lambda *tensors: case.op(*tensors).neg_().neg_())


@every_case
def test_device_without_kernels_uses_the_reference(case):
    expected = case.op(*case.make(ODD))
    inputs = case.make(ODD, device="meta")
    out = case.op(*inputs)
    assert out.shape == expected.shape
    assert type(out.grad_fn) is not type(expected.grad_fn)
    out.sum().backward()
    assert inputs[0].grad.shape == inputs[0].shape


@pytest.mark.parametrize(
    ("call", "error", "message"), [bad for family in families() for bad in getattr(family, "BAD_CALLS", [])]
)
def test_mistakes_say_what_was_expected(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("family", [f for f in families() if hasattr(f, "huge")], ids=lambda f: f.__name__)
def test_more_than_2_to_the_31_elements(family, device):
    family.huge(device)
    release_memory()
    torch.cuda.empty_cache()
