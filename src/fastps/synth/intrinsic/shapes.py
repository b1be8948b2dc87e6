"""The shapes that scenes are built from, as triangles with corner normals, (T, 3, 6), within -1 to 1."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.linalg import cross
from torch.nn import functional as F

from fastps.synth.intrinsic.raster import face_normals
from fastps.synth.random import Random

_Box = tuple[tuple[float, ...], tuple[float, ...]]
_CELLS = 28  # along each side of a parametric surface


class Shapes:
    """A library with `variety` random shapes of each kind. Frames stand in where there are no meshes."""

    def __init__(self, random: Random, variety: int, meshes: Sequence[Tensor] = ()) -> None:
        frames = [_frame(random) for _ in range(variety)]
        kinds = {
            "box": [_flat(_unit_box())],
            "rounded": list(_rounded_boxes(random, variety)),
            "blob": list(_blobs(random, variety)),
            "vessel": list(_vessels(random, variety)),
            "tube": list(_tubes(random, variety)),
            "sheet": list(_sheets(random, variety)),
            "frame": frames,
            "mesh": list(meshes) or frames,
        }
        shapes = [shape.to(random.device) for kind in kinds.values() for shape in kind]
        self.triangles = torch.cat(shapes)
        self.lengths = torch.tensor([len(shape) for shape in shapes], device=random.device)
        self.starts = self.lengths.cumsum(0) - self.lengths
        self._counts = {name: len(kind) for name, kind in kinds.items()}

    def choose(self, random: Random, *shape: int, **shares: float) -> Tensor:
        """Indices of random shapes, with each named kind in proportion to its share."""
        weights = torch.cat(
            [
                torch.full((n,), shares.get(name, 0) / n, device=random.device)
                for name, n in self._counts.items()
            ]
        )
        bounds = weights.cumsum(0)
        return torch.searchsorted(bounds, random.uniform(*shape, low=1e-6, high=1 - 1e-6) * bounds[-1])


def from_mesh(vertices: Tensor, faces: Tensor) -> Tensor:
    """Centre and scale a mesh, and give it normals that are smooth except across creases."""
    vertices, merged = vertices.unique(dim=0, return_inverse=True)
    faces = merged[faces]
    low, high = vertices.aminmax(dim=0)
    corners = ((2 * vertices - low - high) / (high - low).max())[faces]
    flat = face_normals(corners)[:, None].expand(-1, 3, -1)
    smooth = torch.zeros_like(vertices).index_add_(0, faces.flatten(), flat.flatten(0, 1))[faces]
    flat, smooth = F.normalize(flat, dim=-1), F.normalize(smooth, dim=-1)
    return torch.cat([corners, smooth.where((smooth * flat).sum(-1, keepdim=True) > 0.8, flat)], -1)


def _unit_box() -> Tensor:
    side = torch.tensor([[[-1.0, -1, 1], [1, -1, 1], [1, 1, 1]], [[-1, -1, 1], [1, 1, 1], [-1, 1, 1]]])
    return torch.cat([face.roll(axis, -1) for face in (side, -side.flip(1)) for axis in range(3)])


def _flat(corners: Tensor) -> Tensor:
    return torch.cat([corners, F.normalize(face_normals(corners), dim=-1)[:, None].expand_as(corners)], -1)


def _frame(random: Random) -> Tensor:
    """Stairs, a railing, a table or shelves: rows of boxes, each (centre, half size)."""
    host = random.host
    count, thin = host.randint(3, 10), host.uniform(0.015, 0.08)
    row = [(2 * index + 1) / count - 1 for index in range(count)]
    stairs = [((0, t, -t / 2 - 0.5), (1, 1 / count, 0.5 - t / 2)) for t in row]
    railing = [((t, 0, 0), (thin, 1, thin)) for t in row] + [((0, y, 0), (1, thin, thin)) for y in (1, -0.6)]
    table: list[_Box] = [((x, 0, z), (thin, 1, thin)) for x in (-0.9, 0.9) for z in (-0.9, 0.9)]
    table.append(((0, 1, 0), (1, thin, 1)))
    shelves: list[_Box] = [((0, t, 0), (1, thin / 2, 1)) for t in row[::2]]
    shelves += [((x, 0, 0), (thin, 1, 1)) for x in (-1, 1)] + [((0, 0, -1), (1, 1, thin))]
    boxes = torch.tensor(host.choice([stairs, railing, table, shelves]))[:, :, None, None]
    return _flat((boxes[:, 0] + boxes[:, 1] * _unit_box()).flatten(0, 1))


def _parameters(random: Random) -> tuple[Tensor, Tensor]:
    """A grid from -1 to 1, with one more cell all round for central differences."""
    line = (torch.arange(_CELLS + 3, device=random.device) - 1) * (2 / _CELLS) - 1
    u, v = torch.meshgrid(line, line, indexing="xy")
    return u, v


def _surface(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    """Triangulate (N, rows, columns) coordinates on the grid of `_parameters`."""
    points = torch.stack(torch.broadcast_tensors(x, y, z), -1)
    normals = cross(points[:, 1:-1, 2:] - points[:, 1:-1, :-2], points[:, 2:, 1:-1] - points[:, :-2, 1:-1])
    points = points[:, 1:-1, 1:-1]
    points = points / points.abs().amax((1, 2, 3), keepdim=True)
    grid = torch.cat([points, F.normalize(normals, dim=-1, eps=1e-20)], -1)
    a, b, c, d = grid[:, :-1, :-1], grid[:, :-1, 1:], grid[:, 1:, 1:], grid[:, 1:, :-1]
    return torch.cat([torch.stack([a, b, c], -2), torch.stack([a, c, d], -2)], 1).flatten(1, 2)


def _waves(
    random: Random, count: int, coordinates: Sequence[Tensor], frequency: float, terms: int = 4
) -> Tensor:
    """(terms, count, rows, columns) sinusoids with random directions and phases."""
    phase = random.uniform(terms, count, 1, 1, high=2 * math.pi)
    for coordinate in coordinates:
        phase = phase + random.normal(terms, count, 1, 1, std=frequency) * coordinate
    return phase.sin()


def _sphere(random: Random) -> tuple[Tensor, Tensor, Tensor]:
    u, v = _parameters(random)
    longitude, latitude = u * math.pi, v * (0.499 * math.pi)
    return latitude.cos() * longitude.cos(), latitude.sin(), latitude.cos() * longitude.sin()


def _blobs(random: Random, count: int) -> Tensor:
    x, y, z = sphere = _sphere(random)
    swell = _waves(random, count, sphere, 1.5).sum(0) * random.uniform(count, 1, 1, high=0.16)
    lumps = _waves(random, count, sphere, 3.5, 8).sum(0) * random.uniform(count, 1, 1, high=0.22) ** 2
    radius = (swell + lumps).exp()
    return _surface(radius * x, radius * y, radius * z)


def _rounded_boxes(random: Random, count: int) -> Tensor:
    """Superquadrics, from cushions to cylinders and boxes with worn edges."""
    u, v = _parameters(random)
    around, along = random.log_uniform(2, count, 1, 1, low=0.08, high=0.9)
    around = around.where(random.chance(count, 1, 1, of=0.7), 1)

    def circle(angle: Tensor, power: Tensor) -> list[Tensor]:
        return [t.sign() * t.abs() ** power for t in (angle.cos(), angle.sin())]

    # Half a cell's turn keeps vertices off the axes, where the powers are singular.
    (x, z), (ring, y) = circle((u + 1 / _CELLS) * math.pi, around), circle(v * math.pi / 2, along)
    ring = ring.where(v.abs() < 0.999, 1e-3)
    return _surface(ring * x, y, ring * z)


def _vessels(random: Random, count: int) -> Tensor:
    """Open surfaces of revolution: cups, vases and lampshades."""
    u, v = _parameters(random)
    profile = _waves(random, count, [v], 3.0).sum(0) * random.uniform(count, 1, 1, high=0.55) ** 2
    radius = 0.7 * (profile + random.normal(count, 1, 1, std=0.2) * v).exp()
    return _surface(radius * (u * math.pi).cos(), v, radius * (u * math.pi).sin())


def _tubes(random: Random, count: int) -> Tensor:
    """Bent, tapering tubes with closed ends: limbs, handles and rails."""
    u, v = _parameters(random)
    along = (v * (0.49 * math.pi)).sin()
    bend = random.uniform(count, 1, 1, low=0.05, high=1.4) ** 2
    taper = (_waves(random, count, [along], 2.0).sum(0) * 0.15).exp()
    radius = random.log_uniform(count, 1, 1, low=0.08, high=0.4) * taper * (1 - along**8).sqrt()
    angle, outward = along * bend, radius * (u * math.pi).cos()
    x = (angle.cos() - 1) / bend + outward * angle.cos()
    return _surface(x, (1 / bend + outward) * angle.sin(), radius * (u * math.pi).sin())


def _sheets(random: Random, count: int) -> Tensor:
    """Curtains and, with flat facets, crumpled paper."""
    u, v = _parameters(random)
    folds = _waves(random, count, [u, v * random.uniform(count, 1, 1) ** 2], 6.0).sum(0)
    smooth = _surface(u, v, folds * random.log_uniform(count, 1, 1, low=0.01, high=0.08))
    creases = _waves(random, count, [u, v], 2.0, 10).asin().sum(0)
    x, y, z = (random.normal(count, *u.shape, std=std) for std in (0.015, 0.015, 0.003))
    ragged = 1 + 0.03 * _waves(random, count, [u, v], 2.0).sum(0)
    crumpled = _surface(u * ragged + x, v * ragged + y, creases * random.uniform(count, 1, 1, high=0.07) + z)
    faceted = _flat(crumpled[..., :3].flatten(0, 1)).view_as(crumpled)
    crumpled = crumpled.lerp(faceted, random.uniform(count, 1, 1, 1))
    return smooth.where(random.chance(count, 1, 1, 1, of=0.45), crumpled)
