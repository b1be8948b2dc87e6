"""A triangle mesh with a vertex at each pixel of the surface."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from fastps.arrays.arguments import as_array
from fastps.errors import InputError
from fastps.io.files import writing
from fastps.io.preview import picture_of_light
from fastps.io.quantities import check_pixel_size
from fastps.io.writers.ply import write_ply
from fastps.io.writers.sinks import Sink
from fastps.stereo.surface.height import Relief, integrate
from fastps.stereo.surface.normal_maps import NormalMap

Array = TypeVar("Array", np.ndarray, Tensor)

_BAND_PIXELS = 1 << 16


@dataclass(frozen=True, eq=False)
class Mesh(Generic[Array]):
    """Triangles that run anticlockwise as the camera sees them. The image's centre is at x = y = 0."""

    vertices: Array  # (V, 3) float32; x right, y up, z toward the camera
    faces: Array  # (F, 3) int32
    colours: Array  # (V, 3) uint8, sRGB

    def save(self, path: str | Path, unit: str = "unstated") -> None:
        """Write a binary PLY file, with `unit` in a comment."""
        if Path(path).suffix.lower() != ".ply":
            raise InputError(f"{path}: the name must end in .ply")
        vertices, faces, colours = (_numpy(part) for part in (self.vertices, self.faces, self.colours))
        with writing(Path(path)), Sink(Path(path)) as sink:
            write_ply(sink, [(vertices, colours)], [faces], len(vertices), len(faces), " ".join(unit.split()))


def mesh(normals: Any, mask: Any = None, *, albedo: Any = None, pixel_size: float = 1.0) -> Mesh[Any]:
    """The surface of `fastps.height_map` as a mesh, which bridges neither holes nor depth steps.

    Args:
        normals: (H, W, 3). NumPy in gives NumPy out, a tensor gives tensors.
        mask: (H, W), positive on the surface; by default wherever the normal is not zero.
        albedo: (H, W) or (H, W, 3) in linear light, for the colours. Its brightest 1% comes out white.
        pixel_size: the width of a pixel on the surface, in the unit wanted.

    Example:
        >>> mesh(np.tile([0.0, 0.0, 1.0], (3, 4, 1))).faces.shape
        (12, 3)
    """
    check_pixel_size(pixel_size)
    source = NormalMap(normals, mask, "cpu")
    size = (source.height, source.width)
    light = np.ones(size, np.float32) if albedo is None else _numpy(as_array(albedo, "albedo"))
    if light.shape not in (size, (*size, 1), (*size, 3)):
        raise InputError(f"albedo: has the shape {light.shape}, but the normals are {size}")
    surface = Triangulation(integrate(source, pixel_size), pixel_size)
    parts = surface.vertices(), surface.faces(), surface.at_vertices(picture_of_light(light))
    return Mesh(*(source.like_given(torch.from_numpy(np.concatenate(list(part)))) for part in parts))


class Triangulation:
    """A relief's mesh in parts, a few rows at a time. Its heights are already in the unit of `pixel_size`.

    A square of pixels  a b  is cut from b to c, or from a to d if that saves a triangle at a rim. A triangle
                        c d  needs both its edges along the grid.
    """

    def __init__(self, relief: Relief, pixel_size: float) -> None:
        self._heights, self._pixel_size = relief.heights.numpy(), pixel_size
        right, down = relief.joined.numpy()
        top, bottom, left, far = right[:-1, :-1], right[1:, :-1], down[:-1, :-1], down[:-1, 1:]
        acb, bcd = top & left, bottom & far
        other = ~(acb | bcd)
        acd, adb = other & left & bottom, other & top & far
        self._triangles = {(0, 2, 1): acb, (1, 2, 3): bcd, (0, 2, 3): acd, (0, 3, 1): adb}
        self._used: np.ndarray = np.zeros(self._heights.shape, bool)
        for corners, present in self._triangles.items():
            for corner in corners:
                _corner(self._used, corner)[...] |= present
        self._first_of_row = np.concatenate([[0], np.count_nonzero(self._used, axis=1).cumsum()])
        self.vertex_count = int(self._first_of_row[-1])
        self.face_count = sum(map(int, map(np.count_nonzero, self._triangles.values())))

    def vertices(self) -> Iterator[np.ndarray]:
        height, width = self._used.shape
        x = (np.arange(width) - (width - 1) / 2) * self._pixel_size
        y = ((height - 1) / 2 - np.arange(height)[:, None]) * self._pixel_size
        for rows in self._bands():
            points = np.empty((*self._used[rows].shape, 3), np.float32)
            points[..., 0], points[..., 1], points[..., 2] = x, y[rows], self._heights[rows]
            yield _chosen(points, self._used[rows])

    def at_vertices(self, image: np.ndarray) -> Iterator[np.ndarray]:
        """The (H, W, 3) image's values, in the same parts as `vertices`."""
        return (_chosen(image[rows], self._used[rows]) for rows in self._bands())

    def faces(self) -> Iterator[np.ndarray]:
        for rows in self._bands():
            used = self._used[rows.start : rows.stop + 1]
            indices = used.cumsum(dtype=np.int32).reshape(used.shape)
            indices += int(self._first_of_row[rows.start]) - 1
            for corners, present in self._triangles.items():
                yield np.stack([_corner(indices, corner)[present[rows]] for corner in corners], axis=1)

    def _bands(self) -> Iterator[slice]:
        height, width = self._used.shape
        step = max(_BAND_PIXELS // width, 1)
        return (slice(top, top + step) for top in range(0, height, step))


def _corner(pixels: np.ndarray, corner: int) -> np.ndarray:
    """A view with one item for each square: its a, b, c or d, counted from 0."""
    return pixels[slice(1, None) if corner // 2 else slice(-1), slice(1, None) if corner % 2 else slice(-1)]


def _chosen(image: np.ndarray, used: np.ndarray) -> np.ndarray:
    return image.reshape(-1, 3).compress(used.ravel(), axis=0)


def _numpy(values: np.ndarray | Tensor) -> np.ndarray:
    if isinstance(values, Tensor):
        return (values.float() if values.is_floating_point() else values).numpy(force=True)
    return values
