"""The public `observation_maps`: its checks, shapes and autograd."""

from typing import Literal, overload

from torch import Tensor

from fastps.ops.observations import reference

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

    A light l lands at u = (l + 1) / 2 * (size - 1), clamped to the map: the column comes from x and the row
    from y, so rows grow with +y. A cell holds the weighted mean of its lights, or zero if it has none. A light
    whose x or y is NaN lands nowhere.

    Args:
        images: (B, K, C, H, W), one image per light.
        lights: (B, K, 3) unit vectors toward distant lights, or (B, K, 3, H, W) for near ones.
        size: Cells along each side of a map.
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
    _check(images, lights, size, mode, layout)
    maps, coverage = reference.observation_maps(
        images, lights, size, mode == "bilinear", layout == "mosaic", normalize
    )
    return (maps, coverage) if return_coverage else maps


def _check(images: Tensor, lights: Tensor, size: int, mode: str, layout: str) -> None:
    if images.ndim != 5:
        raise ValueError(f"expected images of shape (B, K, C, H, W), got {tuple(images.shape)}")
    batch, count, _, height, width = images.shape
    if lights.shape != (batch, count, 3, height, width)[: 5 if lights.ndim == 5 else 3]:
        raise ValueError(
            f"expected lights of shape {(batch, count, 3)} or {(batch, count, 3, height, width)}, "
            f"got {tuple(lights.shape)}"
        )
    if size < 1:
        raise ValueError(f"expected size of at least 1, got {size}")
    if mode not in ("nearest", "bilinear"):
        raise ValueError(f"expected mode 'nearest' or 'bilinear', got {mode!r}")
    if layout not in ("mosaic", "pixels"):
        raise ValueError(f"expected layout 'mosaic' or 'pixels', got {layout!r}")
