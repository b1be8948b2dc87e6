"""What the maps mean. The contract matrix compares the kernels with the reference."""

import itertools
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from fastps.ops.observations import observation_maps, reference

MODES = ("nearest", "bilinear")
LAYOUTS = ("mosaic", "pixels")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def capture(count=9, channels=2, height=2, width=3, *, batch=2, near=False, dtype=torch.float64):
    images = torch.rand(batch, count, channels, height, width, dtype=dtype)
    lights = torch.rand(batch, count, 3, *[height, width] * near, dtype=dtype) * 2 - 1
    return images, lights


def one_pixel(values, lights, size, **options):
    """The map and the coverage of one grey pixel, under lights given as (x, y)."""
    images = torch.tensor(values).view(1, -1, 1, 1, 1)
    lights = torch.tensor([[[x, y, 0.5] for x, y in lights]])
    maps, coverage = observation_maps(images, lights, size, return_coverage=True, **options)
    return maps[0, 0], coverage[0, 0]


def by_loops(images, lights, size, mode):
    """The definition, one observation at a time: normalised maps and coverage as (B, H, W, C, size, size)."""
    batch, count, channels, height, width = images.shape
    sums = images.new_zeros(batch, height, width, channels, size, size)
    coverage = images.new_zeros(batch, height, width, 1, size, size)
    for b, k, y, x in itertools.product(*map(range, (batch, count, height, width))):
        light = lights[b, k, :, y, x] if lights.ndim == 5 else lights[b, k]
        u, v = ((light[:2] + 1) / 2 * (size - 1)).tolist()
        for row, column in itertools.product(range(size), repeat=2):
            if mode == "nearest":
                weight = float((row, column) == (math.floor(v), math.floor(u)))
            else:
                weight = max(0, 1 - abs(v - row)) * max(0, 1 - abs(u - column))
            sums[b, y, x, :, row, column] += weight * images[b, k, :, y, x] / images[b, :, :, y, x].max()
            coverage[b, y, x, 0, row, column] += weight
    return (sums / coverage).nan_to_num(), coverage


def laid_out(maps, layout):
    if layout == "pixels":
        return maps.flatten(0, 2)
    return torch.cat([torch.cat(row.unbind(1), -1) for row in maps.unbind(1)], -2)


@pytest.mark.parametrize("near", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_maps_and_coverage_follow_the_definition(mode, near):
    images, lights = capture(near=near)
    maps, coverage = by_loops(images, lights, 4, mode)
    for layout in LAYOUTS:
        found = observation_maps(images, lights, 4, mode=mode, layout=layout, return_coverage=True)
        assert_close(found[0], laid_out(maps, layout))
        assert_close(found[1], laid_out(coverage, layout) if near else coverage[:, 0, 0])


def test_columns_follow_x_and_rows_follow_y():
    maps, _ = one_pixel([1.0, 2.0, 4.0], [(1.0, -1.0), (-1.0, 1.0), (0.0, 0.0)], 32)
    assert maps.nonzero().tolist() == [[0, 31], [15, 15], [31, 0]]
    assert maps[maps > 0].tolist() == [0.25, 1.0, 0.5]


def test_coverage_tells_a_dark_observation_from_none():
    maps, coverage = one_pixel([0.0, 0.0, 0.0], [(0.1, 0.1), (0.2, 0.2), (-0.9, 0.1)], 3)
    assert not maps.any()
    assert coverage.tolist() == [[0, 0, 0], [1, 2, 0], [0, 0, 0]]


@pytest.mark.parametrize("mode", MODES)
def test_stray_lights_are_clamped_and_nan_lights_dropped(mode):
    lights = [(math.inf, -3.0), (-1e30, 1.5), (math.nan, 0.0), (0.0, math.nan)]
    maps, coverage = one_pixel([1.0, 2.0, 3.0, math.inf], lights, 3, mode=mode, normalize=False)
    assert maps.tolist() == [[0, 0, 1], [0, 0, 0], [2, 0, 0]]
    assert coverage.sum() == 2


@pytest.mark.parametrize("mode", MODES)
def test_a_nan_observation_spoils_only_cells_that_depend_on_it(mode):
    values, lights = [math.nan, 1.0], [(0.0, 0.0), (1.0, 1.0)]
    assert one_pixel(values, lights, 3, mode=mode, normalize=False)[0].isnan().nonzero().tolist() == [[1, 1]]
    assert one_pixel(values, lights, 3, mode=mode)[0].isnan().nonzero().tolist() == [[1, 1], [2, 2]]


def test_a_light_within_rounding_error_of_a_cell_fills_that_cell_alone():
    maps, _ = one_pixel([1.0], [(math.cos(math.pi / 2) - 1e-7, 0.0)], 5, mode="bilinear")
    assert maps.nonzero().tolist() == [[2, 2]]


@pytest.mark.parametrize(("values", "expected"), [([1e-42, 2e-42], [0.5, 1.0]), ([-1.0, -2.0], [-1.0, -2.0])])
def test_only_a_positive_peak_divides_however_small(values, expected):
    maps, _ = one_pixel(values, [(-1.0, -1.0), (1.0, -1.0)], 2)
    assert maps[0].tolist() == pytest.approx(expected, rel=1e-2)


@pytest.mark.parametrize("near", [False, True])
def test_a_lone_light_has_no_gradient_however_small_its_weights(near):
    images, lights = capture(1, near=near, dtype=torch.float32)
    lights = (1e-3 * lights).requires_grad_()
    maps = observation_maps(images, lights, 5, mode="bilinear")
    assert not torch.autograd.grad(maps, lights, torch.randn_like(maps))[0].any()


def test_nearest_mode_has_a_zero_gradient_in_the_lights():
    images, lights = capture()
    observation_maps(images, lights.requires_grad_()).sum().backward()
    assert torch.equal(lights.grad, torch.zeros_like(lights))


@pytest.mark.parametrize("near", [False, True])
def test_coverage_is_differentiable_in_the_lights(near):
    images, lights = capture(4, 1, 1, 2, near=near)
    assert torch.autograd.gradcheck(
        lambda lights: observation_maps(images, lights, 3, mode="bilinear", return_coverage=True)[1],
        lights.requires_grad_(),
    )


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    shape=st.tuples(st.integers(1, 40), st.integers(1, 3), st.integers(1, 20), st.integers(1, 20)),
    size=st.integers(1, 20),
    mode=st.sampled_from(MODES),
    layout=st.sampled_from(LAYOUTS),
    near=st.booleans(),
)
def test_unnormalised_maps_are_linear_and_ignore_the_order_of_lights(shape, size, mode, layout, near):
    images, lights = capture(*shape, near=near)
    other, order = torch.randn_like(images), torch.randperm(shape[0])

    def maps(images, lights):
        return observation_maps(images, lights, size, mode=mode, layout=layout, normalize=False)

    mixed = maps((images - 3 * other)[:, order], lights[:, order])
    assert_close(mixed, maps(images, lights) - 3 * maps(other, lights))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("count", "side", "size", "mosaic"), [(3, 97, 32, True), (3, 97, 32, False), (99, 304, 2, True)]
)
def test_outputs_large_enough_to_bypass_the_cache(count, side, size, mosaic, dtype):
    images, lights = capture(count, 1, side, side, batch=1, dtype=torch.float32)
    images = images.to(dtype).requires_grad_()
    found = observation_maps(images, lights, size, layout="mosaic" if mosaic else "pixels", normalize=False)
    expected = reference.observation_maps(images, lights, size, False, mosaic, False)
    assert_close(found, expected)
    grad = torch.rand_like(found)
    assert_close(torch.autograd.grad(found, images, grad), torch.autograd.grad(expected, images, grad))


def test_half_precision_images_keep_float32_lights_exact():
    images, lights = capture(50, dtype=torch.float32)
    images = images.bfloat16()
    with torch.autocast("cpu"):
        maps = observation_maps(images, lights)
    assert_close(maps, observation_maps(images.float(), lights).bfloat16())


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"images": torch.rand(5, 3, 4, 4)}, ValueError, r"\(B, K, C, H, W\)"),
        ({"images": torch.ones(1, 5, 3, 4, 4, dtype=torch.uint8)}, TypeError, "images to be float32"),
        ({"lights": torch.rand(1, 4, 3)}, ValueError, r"\(1, 5, 3\) or \(1, 5, 3, 4, 4\)"),
        ({"lights": torch.rand(1, 5, 3, 2, 2)}, ValueError, "lights of shape"),
        ({"lights": torch.rand(1, 5, 3).double()}, TypeError, "lights to be torch.float32"),
        ({"lights": torch.rand(1, 5, 3, device="meta")}, ValueError, "lights on cpu"),
        ({"size": 0}, ValueError, "from 1 to 1024"),
        ({"size": 1025}, ValueError, "from 1 to 1024"),
        ({"size": 3.0}, TypeError, "integer"),
        ({"mode": "linear"}, ValueError, "'nearest' or 'bilinear'"),
        ({"layout": "grid"}, ValueError, "'mosaic' or 'pixels'"),
    ],
)
def test_wrong_arguments_are_told_what_was_expected(change, error, message):
    with pytest.raises(error, match=message):
        observation_maps(**{"images": torch.rand(1, 5, 3, 4, 4), "lights": torch.rand(1, 5, 3), **change})
