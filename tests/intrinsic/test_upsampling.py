from functools import cache

import pytest
import torch

from fastps.intrinsic.analysis import Analysis
from fastps.intrinsic.network import Level
from fastps.intrinsic.network.estimate import resize
from fastps.intrinsic.upsampling import Upsampler


def test_a_shadows_edge_becomes_sharp_and_a_painted_edge_leaves_no_halo():
    shading, reflectance = torch.ones(2, 1, 3, 400, 400)
    shading[..., 103:, :] = 0.3
    reflectance[..., 303:, :] = 0.2
    small = Level(resize(shading * reflectance, (50, 50)), torch.ones(1, 1, 50, 50))
    small_shading = resize(shading, (50, 50)).log()

    upsample, photo = (
        Upsampler(small, small_shading, torch.ones(1, 3, 50, 50), 400),
        (shading * reflectance)[0],
    )
    result = torch.cat([upsample(rows, photo[:, rows]) for rows in (slice(0, 105), slice(105, 400))], 1)
    assert (resize(small_shading, (400, 400)) - shading.log()).abs().max() > 0.5
    assert (result[:3] - shading.log()).abs().max() < 0.12
    torch.testing.assert_close(result[:3, 200:], shading[0, :, 200:].log(), atol=1e-3, rtol=0)


def test_what_lies_outside_the_mask_does_not_leak_in():
    mask = torch.zeros(1, 1, 10, 10)
    mask[..., :5] = 1
    maps = torch.where(mask > 0, 0.5, 50.0).expand(1, 3, -1, -1)
    upsample = Upsampler(Level(mask.expand(1, 3, -1, -1), mask), maps, maps, 40)
    values = upsample(slice(0, 40), torch.ones(3, 40, 40))
    torch.testing.assert_close(values[..., :20], torch.full((6, 40, 20), 0.5), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("shape", "masked"), [((37, 53, 3), False), ((700, 431), True), ((2, 1, 3), False)])
def test_the_kernel_draws_what_pytorch_does(instruction_set, monkeypatch, shape, masked):
    analysis = _analysed(shape, masked)
    found, expected = (analysis.new_maps(shape[0]) for _ in range(2))
    analysis.draw(slice(0, shape[0]), found)
    monkeypatch.setattr("fastps.intrinsic.analysis._has_kernel", lambda photo: False)
    analysis.draw(slice(0, shape[0]), expected)
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=2e-5)


@cache
def _analysed(shape, masked):
    photo = torch.rand(shape, generator=torch.Generator().manual_seed(0)) ** 3
    mask = torch.zeros(shape[:2])
    mask[100:200, 50:301] = 1
    return Analysis(photo, mask if masked else None, device="cpu")
