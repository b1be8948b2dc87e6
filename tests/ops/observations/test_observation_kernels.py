"""Every kernel on the inputs that the contract matrix keeps clear of."""

import math

import pytest
import torch
from torch.testing import assert_close

from fastps.ops.observations import observation_maps, reference

# Triton's interpreter computes with NumPy, which warns about the NaN that these inputs hold.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def compare(images, lights, size, mode, device):
    """Maps, coverage and gradients, from the kernels and from the reference."""
    images, lights = images.to(device).requires_grad_(), lights.to(device).requires_grad_()
    flags = size, mode == "bilinear", True
    ones = images.new_ones(*lights.shape[:2], 1, *(lights.shape[3:] or (1, 1)))
    found = observation_maps(images, lights, size, mode=mode, return_coverage=True)
    expected = (
        reference.observation_maps(images, lights, *flags, normalize=True),
        reference.observation_maps(ones, lights, *flags, normalize=False, average=False),
    )
    assert_close(found, expected, equal_nan=True)
    if images.isfinite().all():
        grads = [torch.randn_like(output) for output in found]
        losses = [sum((a * b).sum() for a, b in zip(x, grads, strict=True)) for x in (found, expected)]
        assert_close(
            *[torch.autograd.grad(loss, (images, lights), materialize_grads=True) for loss in losses]
        )


def random_capture(count, channels, width, near):
    torch.manual_seed(0)
    images = torch.rand(1, count, channels, 1, width, dtype=torch.float64)
    return images, torch.rand(1, count, 3, *[1, width] * near, dtype=torch.float64) * 2 - 1


@pytest.mark.parametrize("near", [False, True])
@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_stray_lights_on_saturated_dark_and_negative_pixels(backend, mode, near):
    images, lights = random_capture(8, 2, 4, near)
    images[..., 0] = (2 * images[..., 0]).clamp(max=1)
    images[..., 1] = 0
    images[..., 2] -= 1
    for k, stray in enumerate([math.nan, math.inf, -math.inf, 1.0, -1.0, 0.0]):
        lights[0, k, k % 2] = stray
    compare(images, lights, 3, mode, backend)


@pytest.mark.parametrize("near", [False, True])
def test_non_finite_observations(backend, near):
    images, lights = random_capture(3, 1, 3, near)
    images[0, 0, 0, 0] = torch.tensor([math.nan, math.inf, -math.inf])
    compare(images, lights, 4, "nearest", backend)


@pytest.mark.parametrize(
    ("count", "size", "mode", "near"),
    [
        (130, 4, "nearest", False),
        (3, 17, "bilinear", False),
        (34, 33, "nearest", True),
        (2, 1, "bilinear", False),
    ],
)
def test_more_lights_or_cells_than_a_tile_holds(backend, count, size, mode, near):
    compare(*random_capture(count, 1, 2, near), size, mode, backend)


@pytest.mark.parametrize("near", [False, True])
@pytest.mark.parametrize(("count", "channels"), [(0, 2), (2, 0)])
def test_no_lights_or_no_channels(backend, count, channels, near):
    compare(*random_capture(count, channels, 2, near), 2, "bilinear", backend)


@pytest.mark.parametrize("near", [False, True])
def test_the_largest_size(device, near):
    images, lights = (tensor.float().to(device) for tensor in random_capture(500, 1, 1, near))
    found = observation_maps(images.requires_grad_(), lights, 1024)
    expected = reference.observation_maps(images, lights, 1024, False, True, True)
    assert_close(found, expected)
    grad = torch.rand_like(found)
    assert_close(
        *[torch.autograd.grad(maps, images, grad) for maps in (found, expected)], rtol=1e-4, atol=1e-4
    )
