"""The public `observation_maps`."""

from operator import index
from typing import Literal, overload

import torch
from torch import Tensor

from fastps.ops.checks import check_float, is_autocasting, sum_dtype
from fastps.ops.observations.operators import check_shapes, forward

Mode = Literal["nearest", "bilinear"]
Layout = Literal["mosaic", "pixels"]


@overload
def observation_maps(
    images: Tensor,
    lights: Tensor,
    size: int = ...,
    *,
    mode: Mode = ...,
    layout: Layout = ...,
    normalize: bool = ...,
    return_coverage: Literal[False] = ...,
) -> Tensor: ...
@overload
def observation_maps(
    images: Tensor,
    lights: Tensor,
    size: int = ...,
    *,
    mode: Mode = ...,
    layout: Layout = ...,
    normalize: bool = ...,
    return_coverage: Literal[True],
) -> tuple[Tensor, Tensor]: ...
def observation_maps(
    images: Tensor,
    lights: Tensor,
    size: int = 32,
    *,
    mode: Mode = "nearest",
    layout: Layout = "mosaic",
    normalize: bool = True,
    return_coverage: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """Scatter each pixel's K observations into a `size` x `size` map indexed by light direction.

    A light l lands at u = (l + 1) / 2 * (size - 1), clamped to the map: the column comes from x and the
    row from y, so rows grow with +y. A cell holds the weighted mean of its lights, or zero if it has none.
    A light whose x or y is NaN lands nowhere.

    Args:
        images: (B, K, C, H, W), one image per light.
        lights: (B, K, 3) unit vectors toward distant lights, or (B, K, 3, H, W) for near ones. Keep them in
            float32 beside half-precision images.
        size: Cells along each side of a map, at most 1024.
        mode: "nearest" puts a light in cell floor(u), as CNN-PS does. "bilinear" spreads it over four cells,
            ignoring weights under 1e-6, and is differentiable in the lights too.
        layout: "mosaic" gives (B, C, H * size, W * size), and "pixels" gives (B * H * W, C, size, size).
        normalize: Divide each pixel by its maximum over lights and channels, where that is positive.
        return_coverage: Also return each cell's summed light weight, which tells a dark observation from
            none: (B, 1, size, size) for distant lights, and one channel in the maps' layout for near ones.

    Example:
        >>> images, lights = torch.rand(1, 10, 3, 4, 6), torch.randn(1, 10, 3)
        >>> observation_maps(images, lights / lights.norm(dim=-1, keepdim=True)).shape
        torch.Size([1, 3, 128, 192])
    """
    check_float("images", images)
    check_float("lights", lights)
    dtype = sum_dtype(images.dtype)
    if lights.dtype != dtype:
        if lights.dtype != images.dtype and not is_autocasting(images):
            expected = dtype if dtype == images.dtype else f"{images.dtype} or {dtype}"
            raise TypeError(f"expected lights to be {expected} for these images, got {lights.dtype}")
        lights = lights.to(dtype)
    if mode not in ("nearest", "bilinear"):
        raise ValueError(f"expected mode 'nearest' or 'bilinear', got {mode!r}")
    if layout not in ("mosaic", "pixels"):
        raise ValueError(f"expected layout 'mosaic' or 'pixels', got {layout!r}")
    if not isinstance(size, int | torch.SymInt):
        size = index(size)
    check_shapes(images, lights, size)

    bilinear, mosaic = mode == "bilinear", layout == "mosaic"
    maps = forward(images, lights, size, bilinear, mosaic, bool(normalize), True)
    if not return_coverage:
        return maps
    pixels = lights.shape[3:] or (1, 1)
    ones = images.new_ones(()).expand(*lights.shape[:2], 1, *pixels)
    return maps, forward(ones, lights, size, bilinear, mosaic, False, False)
