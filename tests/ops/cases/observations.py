"""`observation_maps` in the contract matrix."""

from functools import partial

import torch

from cases import Case
from fastps.ops.observations import observation_maps, reference


def capture(count, channels, size, near, batch, height, width):
    """Images, and lights that keep clear of the cells' borders.

    At a border the maps jump, so that neither rounding nor finite differences would be harmless there.
    """
    images = torch.randn(batch, count, channels, height, width, dtype=torch.float64).abs() + 0.1
    shape = batch, count, 3, *[height, width] * near
    position = torch.randint(size - 1, shape) + 0.2 + 0.6 * torch.rand(shape, dtype=torch.float64)
    return images, position * 2 / (size - 1) - 1


def case(name, count, channels, size, mode, layout, *, normalize=True, near=False):
    flags = {"size": size, "bilinear": mode == "bilinear", "mosaic": layout == "mosaic"}
    return Case(
        name,
        op=partial(observation_maps, size=size, mode=mode, layout=layout, normalize=normalize),
        reference=partial(reference.observation_maps, normalize=normalize, **flags),
        inputs=partial(capture, count, channels, size, near),
        constant=() if mode == "bilinear" else (1,),
        exact=(1,),
    )


CASES = [
    case("maps-bilinear-mosaic", 5, 2, 3, "bilinear", "mosaic"),
    case("maps-nearest-pixels", 6, 1, 5, "nearest", "pixels", normalize=False),
    case("maps-near-bilinear-pixels", 3, 2, 3, "bilinear", "pixels", near=True),
    case("maps-near-nearest-mosaic", 5, 1, 4, "nearest", "mosaic", near=True),
]


def huge(device):
    images = torch.rand(1, 2, 1, 1025, 2048, dtype=torch.bfloat16, device=device, requires_grad=True)
    lights = torch.tensor([[[-1.0, -1.0, 0.0], [1.0, 1.0, 0.0]]], device=device)
    maps = observation_maps(images, lights, normalize=False)
    assert maps.numel() > 2**31
    assert torch.equal(maps[0, 0, -64::32, ::32], images[0, 0, 0, -2:])
    assert torch.equal(maps[0, 0, -33::32, 31::32], images[0, 1, 0, -2:])
    assert torch.equal(torch.autograd.grad(maps, images, maps.detach())[0], images)
