"""The operators behind `observation_maps`: their shapes and autograd. Arguments are as in the reference."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from fastps.ops import memory
from fastps.ops.native import kernels
from fastps.ops.observations import reference
from fastps.ops.op import Op, pull_back

MAX_SIZE = 1024

_ARGUMENTS = (
    "Tensor images, Tensor lights, SymInt size, bool bilinear, bool mosaic, bool normalize, bool average"
)


def check_shapes(images: Tensor, lights: Tensor, size: int) -> None:
    if images.ndim != 5:
        raise ValueError(f"expected images of shape (B, K, C, H, W), got {tuple(images.shape)}")
    batch, count, _, height, width = images.shape
    distant, near = (batch, count, 3), (batch, count, 3, height, width)
    if lights.shape != (near if lights.ndim == 5 else distant):
        raise ValueError(f"expected lights of shape {distant} or {near}, got {tuple(lights.shape)}")
    if lights.device != images.device:
        raise ValueError(f"expected lights on {images.device} like images, got {lights.device}")
    if not 1 <= size <= MAX_SIZE:
        raise ValueError(f"expected a size from 1 to {MAX_SIZE}, got {size}")


def _maps_shape(images: Tensor, lights: Tensor, size: int, mosaic: bool) -> tuple[int, ...]:
    # The kernels trust these shapes, and torch.ops can reach them without the public function.
    check_shapes(images, lights, size)
    batch, _, channels, height, width = images.shape
    if mosaic:
        return batch, channels, height * size, width * size
    return batch * height * width, channels, size, size


def _allocate_maps(
    images: Tensor, lights: Tensor, size: int, bilinear: bool, mosaic: bool, *_: bool
) -> Tensor:
    return memory.empty(images, _maps_shape(images, lights, size, mosaic))


def _allocate_grads(
    grad_maps: Tensor,
    images: Tensor,
    lights: Tensor,
    size: int,
    bilinear: bool,
    mosaic: bool,
    normalize: bool,
    average: bool,
    for_images: bool,
    for_lights: bool,
) -> tuple[Tensor | None, Tensor | None]:
    if grad_maps.shape != (expected := _maps_shape(images, lights, size, mosaic)):
        raise ValueError(f"expected a gradient of shape {expected}, got {tuple(grad_maps.shape)}")
    if for_lights and not bilinear:
        raise ValueError("expected bilinear maps, as no others are differentiable in the lights")
    return (
        memory.empty(images, images.shape) if for_images else None,
        memory.empty(lights, lights.shape) if for_lights else None,
    )


def _reference_grads(grad_maps: Tensor, *args: Any) -> Any:
    return pull_back(reference.observation_maps, args[-2:], [grad_maps], *args[:-2])


def _differentiate(
    needs: Sequence[bool],
    grads: Sequence[Any],
    images: Tensor,
    lights: Tensor,
    size: int,
    bilinear: bool,
    *flags: bool,
) -> tuple[Tensor | None, Tensor | None]:
    grad_images = grad_lights = None
    for_images, for_lights = needs[0], needs[1] and bilinear
    if for_images or for_lights:
        grad_images, grad_lights = backward(
            grads[0], images, lights, size, bilinear, *flags, for_images, for_lights
        )
    # Nearest mode is a step function of the lights, so like floor() it has a zero gradient.
    return grad_images, torch.zeros_like(lights) if needs[1] and not bilinear else grad_lights


forward = Op(
    f"observation_maps({_ARGUMENTS}) -> Tensor",
    reference=reference.observation_maps,
    allocate=_allocate_maps,
    cpu=kernels.observation_maps,
    triton="fastps.ops.observations.triton_launch:forward",
    backward=_differentiate,
)
backward = Op(
    f"observation_maps_backward(Tensor grad_maps, {_ARGUMENTS}, bool for_images, bool for_lights)"
    " -> (Tensor?, Tensor?)",
    reference=_reference_grads,
    allocate=_allocate_grads,
    cpu=kernels.observation_maps_backward,
    triton="fastps.ops.observations.triton_launch:backward",
)
