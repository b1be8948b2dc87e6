"""Where the shapes, the camera and the lamps stand, for single objects and for rooms."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.linalg import cross
from torch.nn import functional as F

from fastps.synth.intrinsic.raster import Views, expand_runs, transform
from fastps.synth.intrinsic.shapes import Shapes
from fastps.synth.random import Random

LAMPS = 3
MATERIALS = 40  # per scene
_LIMBS = 14
_FURNITURE = 12  # and as many things on the walls, and on the furniture
_WALLS = 4


@dataclass(frozen=True)
class Triangles:
    corners: Tensor  # (T, 3, 3)
    normals: Tensor  # (T, 3, 3)
    scene: Tensor  # (T,)
    part: Tensor  # (T,), counted through the whole batch


@dataclass(frozen=True)
class Layout:
    """B scenes of K parts each. y is up."""

    triangles: Triangles
    material: Tensor  # (B, K), below MATERIALS
    texture_axes: Tensor  # (B, K, 3, 3)
    casts_shadow: Tensor  # (B, K), bool
    camera: Views
    lamps: Views  # B * LAMPS of them
    indoors: bool


def random_rotations(random: Random, *shape: int, spread: Tensor | float = 100.0) -> Tensor:
    """(..., 3, 3), within about `spread` radians of the identity; by default, uniform."""
    identity = torch.eye(3, device=random.device)
    x, y = (identity[:2] + random.normal(*shape, 2, 3) * spread).unbind(-2)
    x = F.normalize(x, dim=-1)
    z = F.normalize(cross(x, y), dim=-1)
    return torch.stack([x, cross(z, x), z], -2)


def objects(random: Random, shapes: Shapes, count: int) -> Layout:
    """A body, bare or with limbs and lumps, that fills the frame. The lamps are distant."""
    bare = random.chance(count, 1, of=0.45)
    plain = shapes.choose(random, count, 1, box=1, rounded=2, blob=1.5, vessel=1.5, sheet=2.5, mesh=1.5)
    body = plain.where(bare, shapes.choose(random, count, 1, rounded=1, blob=4))
    body_size = random.log_uniform(count, 1, 3, low=0.55, high=1.0)
    limbs = shapes.choose(random, count, _LIMBS, rounded=0.7, blob=4, tube=4)
    limb_size = random.log_uniform(count, _LIMBS, 1, low=0.15, high=0.8)
    limb_size = limb_size * random.uniform(count, _LIMBS, 3, low=0.6, high=1.25)
    outward = F.normalize(random.normal(count, _LIMBS, 3), dim=-1)
    limb_centre = outward * body_size * random.uniform(count, _LIMBS, 1, low=0.55, high=0.95)
    limb_centre[:, -4:] = limb_centre[:, :4] + outward[:, -4:] * limb_size[:, :4] * 0.4
    limb_size[:, -4:] *= 0.6
    attached = (random.uniform(count, _LIMBS) < random.uniform(count, 1, low=0.2, high=1.2)) & ~bare
    attached[:, -4:] &= attached[:, :4]

    pose = random_rotations(random, count, 1, spread=random.log_uniform(count, 1, 1, 1, low=0.15, high=0.9))
    limb_axes = random_rotations(random, count, _LIMBS)
    placed = _place(
        shapes,
        torch.cat([body, limbs], 1),
        F.pad(attached, (1, 0), value=True),
        F.pad(transform(pose[:, 0], limb_centre), (0, 0, 1, 0)),
        torch.cat([body_size, limb_size], 1),
        torch.cat([pose, limb_axes], 1),
    )
    index = placed.scene[:, None].expand(-1, 3)
    low = body_size.new_zeros(count, 3).scatter_reduce_(0, index, placed.corners.amin(1), "amin")
    high = body_size.new_zeros(count, 3).scatter_reduce_(0, index, placed.corners.amax(1), "amax")
    centre, extent = (low + high) / 2, (high - low) / 2

    _, up, back = torch.eye(3, device=random.device)[:, None].expand(-1, count, -1)
    distance = random.log_uniform(count, low=6.0, high=25.0)
    focal = distance / extent[:, :2].amax(1) * random.uniform(count, low=0.8, high=1.05)
    to_lamp = random.normal(count, LAMPS, 3) * random.uniform(count, 1, 1, low=0.35, high=1.0)
    to_lamp = F.normalize(to_lamp + (back + 0.3 * up)[:, None], dim=-1)
    lamp_focal = (20 / extent.norm(dim=1, keepdim=True)).expand(-1, LAMPS)
    own_material = random.uniform(count, 1 + _LIMBS) < random.uniform(count, 1, low=-0.8, high=0.6)
    return Layout(
        placed,
        random.integers(count, 1 + _LIMBS, below=MATERIALS) * own_material,
        random_rotations(random, count, 1, spread=0.3).expand(-1, 1 + _LIMBS, -1, -1),
        torch.ones_like(own_material),
        Views.looking(centre + back * distance[:, None], -back, focal, up),
        _lamps(random, centre[:, None] + 20 * to_lamp, centre[:, None], lamp_focal),
        indoors=False,
    )


def rooms(random: Random, shapes: Shapes, count: int) -> Layout:
    """A box in metres, furnished where the camera looks. The first lamp is often the sun."""
    n = _FURNITURE
    up = torch.eye(3, device=random.device)[1]
    half = random.uniform(count, 1, 3, low=1.6, high=4.0) * (1 - up) + up * random.uniform(
        count, 1, 1, low=1.2, high=2.0
    )
    floor = -half * up
    eye = random.uniform(count, 1, 3, low=-0.85, high=0.85) * half * (1 - up)
    eye = eye + floor + up * random.uniform(count, 1, 1, low=0.8, high=2.1)
    ahead = F.normalize((random.normal(count, 1, 3) - eye) * (1 - up), dim=-1)
    pitch = random.normal(count, 1, 1, mean=-0.15, std=0.15) - random.uniform(count, 1, 1) ** 8 * 1.5
    camera = Views.looking(
        eye[:, 0],
        (ahead + up * pitch)[:, 0],
        random.log_uniform(count, low=1.0, high=2.4) * (1 + 2 * random.uniform(count) ** 10),
        up + random.normal(count, 3) * random.uniform(count, 1) ** 4 * 0.25,
    )

    def seen(points: int) -> tuple[Tensor, Tensor]:
        """Random points of the room's sides that are in view, and which axis each side faces."""
        pixel = random.uniform(count, points, 2, low=-1.1, high=1.1) / camera.focal[:, None, None]
        ray = transform(camera.axes.mT, F.pad(pixel, (0, 1), value=-1.0))
        distances = (half * ray.sign() - eye) / ray
        distance = distances.amin(-1, keepdim=True)
        return eye + ray * distance, distances == distance

    size = random.log_uniform(count, n, 1, low=0.25, high=0.75) * random.log_uniform(
        count, n, 3, low=0.6, high=1.5
    )
    stand = (
        eye.lerp(seen(n)[0], random.uniform(count, n, 1, low=0.55, high=1.0)) * (1 - up) + floor + size * up
    )
    clear = ((stand - eye) * (1 - up)).norm(dim=-1) > (size * (1 - up)).norm(dim=-1) + 0.3
    furniture = shapes.choose(random, count, n, box=2, rounded=2.5, blob=0.5, vessel=0.5, frame=2.5, mesh=4)
    turn = random.integers(count, n, below=4) * (math.pi / 2)
    turn = turn + random.normal(count, n) * random.chance(count, n, of=0.35)
    cos, sin, zero = turn.cos(), turn.sin(), torch.zeros_like(turn)
    turned = torch.stack([cos, zero, sin, zero, zero + 1, zero, -sin, zero, cos], -1).view(count, n, 3, 3)

    hung, side = seen(n)
    hung_size = random.log_uniform(count, n, 3, low=0.08, high=0.9)
    hung_size = hung_size.where(~side, random.log_uniform(count, n, 1, low=0.004, high=0.15))
    hangings = shapes.choose(random, count, n, box=6, rounded=1, sheet=2, frame=1.5)

    small = random.log_uniform(count, n, 1, low=0.08, high=0.4) * random.log_uniform(
        count, n, 3, low=0.6, high=1.4
    )
    on_top = stand + size * up * random.uniform(count, n, 1, low=0.4, high=1.1) + small * up * 0.7
    on_top = on_top + random.uniform(count, n, 3, low=-0.7, high=0.7) * size * (1 - up)
    clutter = shapes.choose(random, count, n, box=1, rounded=2, blob=2, vessel=2, tube=2, sheet=1, mesh=1)
    tumbled = random_rotations(random, count, n, spread=random.uniform(count, n, 1, 1) ** 3)

    # Floor, ceiling and two pairs of walls: four boxes, of which only those sides bound the room.
    identity = torch.eye(3, device=random.device)
    wall_size = half + 1 - identity[[1, 1, 0, 2]] * 1.0
    wall_centre = torch.zeros_like(wall_size)
    wall_centre[:, 0, 1], wall_centre[:, 1, 1] = 0.5, -0.5
    wall_size[:, :2, 1] += 0.5
    axes = torch.cat([identity.expand(count, _WALLS + n, 3, 3), turned, tumbled], 1)
    present = random.uniform(count, 3 * n) < random.uniform(count, 1, low=0.25, high=1.1)
    present[:, n:] &= clear.repeat(1, 2)
    material = random.integers(count, _WALLS + 3 * n, below=MATERIALS)
    like_wall = random.chance(count, _WALLS + 3 * n, of=0.12)
    like_wall[:, 1:_WALLS] = random.chance(count, _WALLS - 1, of=0.75)
    placed = _place(
        shapes,
        F.pad(torch.cat([hangings, furniture, clutter], 1), (_WALLS, 0)),
        F.pad(present, (_WALLS, 0), value=True),
        torch.cat([wall_centre, hung, stand, on_top], 1),
        torch.cat([wall_size, hung_size, size, small], 1),
        axes,
    )

    target = eye.lerp(seen(LAMPS)[0], 0.8)
    lamp = random.uniform(count, LAMPS, 3, low=-0.92, high=0.92)
    lamp = half * lamp.lerp(up, up * random.uniform(count, LAMPS, 1, low=0.4, high=0.9))
    lamp_focal = random.uniform(count, LAMPS, low=0.45, high=0.9)
    sunny = F.pad(random.chance(count, 1, of=0.5), (0, LAMPS - 1))
    to_sun = (random.normal(count, 1, 3) - ahead) * (1 - up)
    to_sun = F.normalize(
        F.normalize(to_sun, dim=-1) + up * random.uniform(count, 1, 1, low=0.1, high=1.2), dim=-1
    )
    lamps = _lamps(
        random, lamp.where(~sunny[..., None], target + 30 * to_sun), target, lamp_focal + 8 * sunny
    )
    casts_shadow = F.pad(present, (_WALLS, 0))
    return Layout(placed, material * ~like_wall, axes.mT, casts_shadow, camera, lamps, indoors=True)


def _lamps(random: Random, position: Tensor, target: Tensor, focal: Tensor) -> Views:
    up = random.normal(focal.numel(), 3, std=0.05) + torch.eye(3, device=random.device)[1]
    return Views.looking(position.flatten(0, 1), (target - position).flatten(0, 1), focal.flatten(), up)


def _place(
    shapes: Shapes, shape: Tensor, present: Tensor, centre: Tensor, size: Tensor, axes: Tensor
) -> Triangles:
    """Scale, turn and move the (B, K) shapes that are present."""
    part, index = expand_runs((shapes.lengths[shape] * present).flatten())
    corners, normals = shapes.triangles[shapes.starts[shape].flatten()[part] + index].split(3, -1)
    centre, size, axes = (
        values.flatten(0, 1)[part] for values in (centre[:, :, None], size[:, :, None], axes)
    )
    normals = F.normalize(transform(axes, normals / size), dim=-1)
    return Triangles(transform(axes, corners * size) + centre, normals, part // shape.shape[1], part)
