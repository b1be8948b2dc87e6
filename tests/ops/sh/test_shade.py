"""What the contract matrix leaves open: resampling ratios, wide images, and which gradients are wanted."""

import itertools

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from fastps.ops.sh import reference, sh_shade


def scene(size, cells, device="cpu", channels=2):
    torch.manual_seed(0)
    shapes = (3, *size), (9 * channels,), (9 * channels, *cells), (channels, *size), (channels, *size)
    return [torch.randn(2, *shape).to(device) for shape in shapes]


def differentiate(op, tensors, wanted=(True,) * 4):
    *inputs, upstream = tensors
    inputs = [x.detach().requires_grad_(flag) for x, flag in zip(inputs, wanted, strict=True)]
    shading = op(*inputs[:3], albedo=inputs[3])
    return shading.detach(), *torch.autograd.grad(shading, [x for x in inputs if x.requires_grad], upstream)


def assert_matches_reference(tensors, wanted=(True,) * 4):
    expected = differentiate(reference.sh_shade, [x.double() for x in tensors], wanted)
    for ours, exact in zip(differentiate(sh_shade, tensors, wanted), expected, strict=True):
        torch.testing.assert_close(ours.double(), exact, rtol=0, atol=1e-5 * float(exact.abs().max()))


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(
    size=st.tuples(st.integers(1, 150), st.integers(1, 60)),
    cells=st.tuples(st.integers(1, 40), st.integers(1, 70)),
)
def test_light_at_any_resolution(size, cells):
    assert_matches_reference(scene(size, cells))


@pytest.mark.parametrize(
    ("size", "cells"),
    [((2, 1100), (1, 70)), ((1, 5), (2, 1100)), ((130, 3), (2, 1)), ((40, 70), (1, 1)), ((3, 37), (2, 36))],
    ids=["several strips", "far finer light", "bands of one interval", "one cell", "nearly equal"],
)
def test_extreme_ratios(size, cells, backend):
    assert_matches_reference([x[:1] for x in scene(size, cells, backend, channels=1)])


@pytest.mark.parametrize("cells", [(70, 21), (9, 5)])
def test_any_choice_of_gradients(cells, device):
    for wanted in list(itertools.product((True, False), repeat=4))[:-1]:
        assert_matches_reference(scene((70, 21), cells, device), wanted)


@pytest.mark.parametrize("cells", [(300, 1100), (75, 275), (3, 2)])
def test_large_images_do_not_depend_on_threads(cells):
    tensors, usual, results = scene((300, 1100), cells, channels=1), torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            results.append(differentiate(sh_shade, tensors))
    finally:
        torch.set_num_threads(usual)
    torch.testing.assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize("cells", [(601, 603), (150, 150)])
def test_outputs_written_past_the_cache(cells):
    assert_matches_reference(scene((601, 603), cells, channels=1))


def test_a_nan_spreads_no_further_than_in_the_reference(device):
    tensors = scene((24, 40), (6, 10), device)
    tensors[0][0, :, 10, 17] = torch.nan
    tensors[2][1, 4, 3, 5] = torch.nan
    expected = differentiate(reference.sh_shade, tensors)
    for ours, exact in zip(differentiate(sh_shade, tensors), expected, strict=True):
        assert ours.isnan().any()
        assert not (ours.isnan() & ~exact.isnan()).any()


def test_half_precision_sums_do_not_stall(device):
    ones = [torch.ones_like(x, dtype=torch.bfloat16) for x in scene((200, 300), (2, 2), device)]
    expected = differentiate(reference.sh_shade, [x.double() for x in ones])
    torch.testing.assert_close(differentiate(sh_shade, ones), [x.bfloat16() for x in expected])
