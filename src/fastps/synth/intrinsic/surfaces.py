"""What the camera sees at each pixel of a layout, before paint and light."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fastps.synth.intrinsic.layouts import MATERIALS, Layout
from fastps.synth.intrinsic.planes import apply_matrix, blur, dot, look_up, mean_inside, pixel_centres
from fastps.synth.intrinsic.raster import edge_functions, face_normals, rasterize, transform
from fastps.synth.random import Random
from fastps.vectors import unit


@dataclass(frozen=True)
class Surfaces:
    """Vectors are in the layout's axes."""

    mask: Tensor  # (B, 1, H, W), float
    position: Tensor  # (B, 3, H, W)
    normals: Tensor  # (B, 3, H, W), on the camera's side
    tangents: Tensor  # (B, 2, 3, H, W): the directions in which texture coordinates grow
    material: Tensor  # (B, H, W), counted through the whole batch
    reach: Tensor  # (B, 1, 1, 1): half the width of the view, at its mean depth


def visible_surfaces(random: Random, layout: Layout, size: int) -> Surfaces:
    triangles, camera = layout.triangles, layout.camera
    offsets = triangles.corners - camera.eye[triangles.scene, None]
    projected = transform(camera.projection[triangles.scene], offsets)
    nearest, depth = rasterize(projected, triangles.scene, len(camera.eye), size)
    depth = depth[:, None]
    mask = (depth > 0).float()

    column, row = pixel_centres(size, random.device)
    pixel = torch.stack([column, row, torch.ones_like(row)])[None]
    unproject = camera.projection.mT / camera.projection.square().sum(-1)[:, None]
    position = camera.eye[..., None, None] + apply_matrix(unproject, pixel) * depth

    facing = face_normals(triangles.corners)
    facing = facing * -(facing * offsets[:, 0]).sum(-1, keepdim=True).sign()
    corner_normals = triangles.normals * (triangles.normals.sum(1) * facing).sum(-1).sign()[:, None, None]
    normal_planes = transform(edge_functions(projected).mT, corner_normals.mT)
    normals = unit(apply_matrix(look_up(normal_planes.flatten(1), nearest).unflatten(1, (3, 3)), pixel))

    axes = layout.texture_axes.flatten(0, 1)[triangles.part]
    if layout.indoors:  # each side of a box gets its own projection; on an object, paint runs on across parts
        side = transform(axes, facing[:, None]).abs().argmax(-1)[..., None]
        axes = torch.cat(
            [axes[:, :1].where(side != 0, axes[:, 2:]), axes[:, 1:2].where(side != 1, axes[:, 2:])], 1
        )
    tangents = look_up(axes[:, :2].flatten(1), nearest).unflatten(1, (2, 3))
    material = layout.material.flatten()[triangles.part] + triangles.scene * MATERIALS
    reach = mean_inside(depth, mask).clamp(min=0.1) / camera.focal[:, None, None, None]
    if not layout.indoors:
        normals = _round_joints(random, position, normals, mask, reach)
    return Surfaces(mask, position, normals, tangents, material[nearest], reach)


def _round_joints(random: Random, position: Tensor, normals: Tensor, mask: Tensor, reach: Tensor) -> Tensor:
    """Blend normals where parts touch, as on a moulded figure, but not where one hides another."""
    blurred = blur(
        torch.cat([position, normals, torch.ones_like(mask)], 1) * mask, max(mask.shape[-1] // 96, 1)
    )
    nearby, mean_normal = (blurred[:, :6] / blurred[:, 6:].clamp(min=1e-6)).split(3, 1)
    gap = (nearby - position) / (0.02 * reach)
    amount = random.uniform(len(mask), 1, 1, 1, low=-0.3, high=2.0).clamp(0, 1)
    return unit(normals.lerp(mean_normal, amount * (-dot(gap, gap)).exp()))
