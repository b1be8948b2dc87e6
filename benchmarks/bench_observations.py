"""`observation_maps` against PyTorch."""

from functools import partial

import torch
import torch.nn.functional as F

from benchmarks.harness.cases import OpCase, op_benchmark
from fastps.ops.observations import observation_maps, reference


def capture(batch, count, channels, side, near=False, learned=False):
    """Random images under lights within 60 degrees of the axis, which if near lie two image widths away."""
    images = torch.rand(batch, count, channels, side, side, requires_grad=True)
    radius, azimuth = 0.866 * torch.rand(batch, count).sqrt(), 2 * torch.pi * torch.rand(batch, count)
    lights = torch.stack([radius * azimuth.cos(), radius * azimuth.sin(), (1 - radius**2).sqrt()], -1)
    if near:
        x, y = torch.meshgrid(*[torch.linspace(-0.25, 0.25, side)] * 2, indexing="xy")
        lights = F.normalize(lights[..., None, None] - torch.stack([x, -y, 0 * x]), dim=2)
        # Maps jump where a light reaches a cell, so among millions of lights any rounding would show.
        lights = (lights * 2**16).round() / 2**16
    return images, lights.requires_grad_(learned)


def scatter_in_place(images, lights, size, bilinear, mosaic, normalize):
    """The reference without its transposed copy of the maps, which the compiler cannot remove."""
    batch, _, channels, height, width = images.shape
    if normalize:
        peak = images.amax((1, 2), keepdim=True)
        images = images / torch.where(peak <= 0, 1, peak)
    rigs = lights.permute(0, 3, 4, 1, 2) if lights.ndim == 5 else lights[:, None, None]
    cells, weights = reference.footprints(rigs, size, bilinear)
    shares = weights / reference.sum_by_cell(weights, cells, size).gather(-1, cells).clamp(min=1e-30)
    # (B, corners, K, 1, H or 1, W or 1)
    cells, shares = (
        t.permute(0, 3, 1, 2).unflatten(1, (4 if bilinear else 1, -1, 1)) for t in (cells, shares)
    )

    arange = partial(torch.arange, device=images.device)
    c, y, x = arange(channels)[:, None, None], arange(height)[:, None], arange(width)
    if mosaic:
        index = (((c * height + y) * size + cells // size) * width + x) * size + cells % size
        shape = batch, channels, height * size, width * size
    else:
        index = ((y * width + x) * channels + c) * size**2 + cells
        shape = batch * height * width, channels, size, size
    maps = images.new_zeros(batch, channels * height * width * size**2)
    return maps.scatter_add_(1, index.flatten(1), (images[:, None] * shares).flatten(1)).view(shape)


def case(
    name,
    shape,
    size=32,
    mode="nearest",
    layout="mosaic",
    normalize=True,
    near=False,
    learned=False,
    **options,
):
    batch, count, channels, side = shape
    flags = {
        "size": size,
        "bilinear": mode == "bilinear",
        "mosaic": layout == "mosaic",
        "normalize": normalize,
    }
    # Of the maps' gradient, only the cells with a light need to be read.
    cells = min(size**2, count * (4 if mode == "bilinear" else 1))
    floats = channels * (cells + count * (2 if normalize else 1)) + count * (2 * near + 3 * learned)
    return OpCase(
        name,
        f"{batch} x {side}², {count} lights",
        partial(capture, *shape, near, learned),
        fastps=partial(observation_maps, size=size, mode=mode, layout=layout, normalize=normalize),
        eager=partial(reference.observation_maps, **flags),
        compiled=partial(scatter_in_place, **flags),
        backward_bytes=4 * floats * batch * side**2,
        **options,
    )


DENSE = {"size": 12, "mode": "bilinear", "layout": "pixels", "normalize": False}

CASES = [
    case("Maps, fixed cost", (1, 3, 1, 2), size=4, small=True, eager_only=True),
    case("Maps, mosaic", (1, 10, 1, 128), small=True),
    case("Maps, mosaic", (1, 96, 1, 256)),
    case("Maps, mosaic, near lights", (1, 96, 1, 256), near=True),
    case("Maps, bilinear 12² per pixel", (16, 48, 3, 48), **DENSE),
    case("Maps, bilinear mosaic", (1, 96, 1, 256), mode="bilinear", long=True),
    case("Maps, bilinear mosaic, near lights", (1, 96, 1, 256), mode="bilinear", near=True, long=True),
    case(
        "Maps, bilinear mosaic, learned near lights",
        (1, 96, 1, 256),
        mode="bilinear",
        near=True,
        learned=True,
        long=True,
    ),
]

test_observations = op_benchmark(*CASES)
