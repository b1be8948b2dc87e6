"""`extract_tiles` and `stitch_tiles` against loops over the tiles."""

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fastps.ops import extract_tiles, stitch_tiles


def starts(size, tile, stride):
    return [*range(0, size - tile, stride), size - tile]


@st.composite
def axes(draw):
    tile = draw(st.integers(1, 20))
    return draw(st.integers(1, 40)), tile, draw(st.integers(max(tile // 3, 1), tile))


@settings(max_examples=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(rows=axes(), columns=axes())
def test_against_loops(rows, columns, backend):
    size, tile, stride = zip(rows, columns, strict=True)
    if backend == "cuda":  # each tiling is compiled anew
        tile, stride = (6, 8), (4, 4)
    height, width = min(tile[0], size[0]), min(tile[1], size[1])
    places = [
        (..., slice(y, y + height), slice(x, x + width))
        for y in starts(size[0], height, stride[0])
        for x in starts(size[1], width, stride[1])
    ]
    torch.manual_seed(0)
    image = torch.randn(1, 2, *size, device=backend)
    assert torch.equal(extract_tiles(image, tile, stride), torch.stack([image[p] for p in places], 1))

    tiles = torch.randn(1, len(places), 2, height, width, device=backend)
    window = torch.rand(height, width, device=backend) + 0.1
    sums, totals = torch.zeros_like(image), torch.zeros_like(image)
    for n, place in enumerate(places):
        sums[place] += window * tiles[:, n]
        totals[place] += window
    torch.testing.assert_close(stitch_tiles(tiles, size, stride, window=window), sums / totals)


@pytest.mark.parametrize("window", ["uniform", "hann", "gaussian"])
@pytest.mark.parametrize(("tile", "stride"), [(1, 1), (2, 2), (16, 8), (512, 200), (2000, 1500)])
def test_round_trip_reaches_the_corners(window, tile, stride, device):
    image = torch.rand(1, 3, 700, 1024, device=device, requires_grad=True)
    stitched = stitch_tiles(extract_tiles(image, tile, stride), image.shape[2:], stride, window=window)
    torch.testing.assert_close(stitched, image)
    torch.testing.assert_close(torch.autograd.grad(stitched, image, image)[0], image)


def test_named_windows():
    tiles = torch.tensor([1.0, 0.0]).view(1, 2, 1, 1, 1).expand(1, 2, 1, 1, 8).double()
    centres = torch.arange(8).double() + 0.5
    profiles = {
        "hann": torch.hann_window(16).double()[1::2],
        "gaussian": torch.exp(-0.5 * (centres - 4) ** 2),
    }
    for name, weights in profiles.items():
        overlap = stitch_tiles(tiles, (1, 12), 4, window=name)[0, 0, 0, 4:8]
        torch.testing.assert_close(overlap, weights[4:] / (weights[4:] + weights[:4]), atol=1e-6, rtol=0)


def test_pixels_without_weight_are_zero(backend):
    tiles = torch.ones(1, 4, 1, 4, 4, device=backend, requires_grad=True)
    window = torch.nn.functional.pad(torch.ones(2, 2, device=backend), (1, 1, 1, 1))
    image = stitch_tiles(tiles, 6, 2, window=window)
    assert torch.equal(image[0, 0], torch.nn.functional.pad(torch.ones_like(window), (1, 1, 1, 1)))
    assert torch.equal(torch.autograd.grad(image.sum(), tiles)[0], window.expand_as(tiles))


def test_window_first_made_in_inference_mode_can_be_differentiated_through():
    tiles = torch.ones(1, 1, 1, 13, 11, requires_grad=True)
    with torch.inference_mode():
        stitch_tiles(tiles, (13, 11), 2, window="hann")
    stitch_tiles(tiles, (13, 11), 2, window="hann").sum().backward()
    torch.testing.assert_close(tiles.grad, torch.ones_like(tiles))
