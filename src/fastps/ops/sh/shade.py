"""`sh_shade`: its checks, shapes and derivatives."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from fastps.ops.checks import matching_floats, sum_dtype
from fastps.ops.memory import empty
from fastps.ops.native import kernels
from fastps.ops.op import Op, pull_back
from fastps.ops.sh import reference
from fastps.ops.sh.basis import LAMBERT


def sh_shade(
    normals: Tensor,
    global_sh: Tensor | None = None,
    local_sh: Tensor | None = None,
    *,
    albedo: Tensor | None = None,
    bands: Sequence[float] = LAMBERT,
) -> Tensor:
    """Shade normals with second-order spherical-harmonic light.

    Coefficient ``channel * 9 + k`` belongs to function k of `sh_basis`. Give one light, or two to add.

    Args:
        normals: (B, 3, H, W) with x right, y up and z toward the camera. They are not normalised.
        global_sh: (B, 9C), one light for each image.
        local_sh: (B, 9C, h, w) at any resolution, sampled as ``F.interpolate(mode="bilinear",
            align_corners=False)`` would. The upsampled light is never stored.
        albedo: (B, C, H, W), which multiplies the shading.
        bands: One weight for each order: `LAMBERT`, `CONVOLUTION`, `RADIANCE` or your own three numbers.

    Returns:
        (B, C, H, W), differentiable in all four tensors. It is not clamped, so it can be negative.

    >>> import torch
    >>> sh_shade(torch.randn(2, 3, 64, 64), torch.randn(2, 27), torch.randn(2, 27, 16, 16)).shape
    torch.Size([2, 3, 64, 64])
    """
    tensors = matching_floats(normals=normals, global_sh=global_sh, local_sh=local_sh, albedo=albedo)
    if isinstance(bands, Tensor):
        raise TypeError("expected bands to be three numbers, got a tensor; to learn them, scale the light")
    if len(bands) != 3:
        raise ValueError(f"expected bands to hold one weight for each of three orders, got {len(bands)}")
    return _shade(*tensors, float(bands[0]), float(bands[1]), float(bands[2]))


def _output_shape(
    normals: Tensor, global_sh: Tensor | None, local_sh: Tensor | None, albedo: Tensor | None
) -> tuple[int, int, int, int]:
    if normals.ndim != 4 or normals.shape[1] != 3:
        raise ValueError(f"expected normals of shape (B, 3, H, W), got {tuple(normals.shape)}")
    batch, _, height, width = normals.shape
    coefficients = None
    if global_sh is not None:
        shape = global_sh.shape
        if len(shape) != 2 or shape[0] != batch or shape[1] % 9:
            raise ValueError(f"expected global_sh of shape (B, 9C) with B = {batch}, got {tuple(shape)}")
        coefficients = shape[1]
    if local_sh is not None:
        shape = local_sh.shape
        if len(shape) != 4 or shape[0] != batch or shape[1] % 9:
            raise ValueError(f"expected local_sh of shape (B, 9C, h, w) with B = {batch}, got {tuple(shape)}")
        if coefficients is not None and shape[1] != coefficients:
            raise ValueError(
                f"expected {coefficients} coefficients in local_sh like global_sh, got {shape[1]}"
            )
        if shape[2] * shape[3] == 0 and height * width != 0:
            raise ValueError(f"expected local_sh of at least 1 x 1 cells, got {tuple(shape)}")
        coefficients = shape[1]
    if coefficients is None:
        raise ValueError(
            "expected a light: global_sh of shape (B, 9C), local_sh of shape (B, 9C, h, w) or both"
        )
    output = batch, coefficients // 9, height, width
    if albedo is not None and albedo.shape != output:
        raise ValueError(f"expected albedo of shape (B, C, H, W) = {output}, got {tuple(albedo.shape)}")
    return output


def _allocate(normals: Tensor, *args: Any) -> Tensor:
    return empty(normals, _output_shape(normals, *args[:3]))


def _reference(normals: Tensor, global_sh: Any, local_sh: Any, albedo: Any, *bands: float) -> Tensor:
    _output_shape(normals, global_sh, local_sh, albedo)
    return reference.sh_shade(normals, global_sh, local_sh, albedo=albedo, bands=bands)


def _backward(needs: Sequence[bool], grads: Sequence[Tensor], *args: Any) -> Sequence[Tensor | None]:
    return _shade_backward(grads[0], *args, *needs[:4])


def _allocate_gradients(grad: Tensor, *args: Any) -> tuple[Tensor | None, ...]:
    if grad.shape != (shape := _output_shape(*args[:4])):
        raise ValueError(f"expected a gradient of shape {shape}, got {tuple(grad.shape)}")
    return tuple([empty(x, x.shape) if need else None for x, need in zip(args[:4], args[7:], strict=True)])


def _cpu_gradients(grad_normals: Any, grad_global: Any, grad_local: Tensor | None, *args: Any) -> None:
    normals = args[2]
    if grad_local is None or grad_local.itemsize > 2 or grad_local.shape[2:] == normals.shape[2:]:
        kernels.sh_shade_backward(grad_normals, grad_global, grad_local, *args)
    else:  # a coarse light's gradient is summed in place, which takes full precision
        sums = empty(grad_local, grad_local.shape, sum_dtype(grad_local.dtype))
        kernels.sh_shade_backward(grad_normals, grad_global, sums, *args)
        grad_local.copy_(sums)


def _reference_gradients(grad: Tensor, *args: Any) -> tuple[Tensor | None, ...]:
    return pull_back(_reference, args[7:], [grad], *args[:7])


_ARGUMENTS = (
    "Tensor normals, Tensor? global_sh, Tensor? local_sh, Tensor? albedo, "
    "float band0, float band1, float band2"
)

_shade = Op(
    f"sh_shade({_ARGUMENTS}) -> Tensor",
    reference=_reference,
    allocate=_allocate,
    cpu=kernels.sh_shade,
    triton="fastps.ops.sh.triton_launch:sh_shade",
    backward=_backward,
)

_shade_backward = Op(
    f"sh_shade_backward(Tensor grad, {_ARGUMENTS}, bool for_normals, bool for_global, bool for_local, "
    "bool for_albedo) -> (Tensor?, Tensor?, Tensor?, Tensor?)",
    reference=_reference_gradients,
    allocate=_allocate_gradients,
    cpu=_cpu_gradients,
    triton="fastps.ops.sh.triton_launch:sh_shade_backward",
)
