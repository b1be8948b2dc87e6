"""Reading Wavefront OBJ meshes."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from fastps.errors import InputError
from fastps.io.files import reading
from fastps.io.lights.tables import read_lines


def read_obj(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """(V, 3) float32 vertices and (T, 3) triangles. Polygons become fans; all else is ignored."""
    vertices: list[list[float]] = []
    faces: list[tuple[int, int, int]] = []
    with reading(path, "OBJ mesh"):
        for _, line in read_lines(path):
            keyword, *fields = line.partition("#")[0].split()
            if keyword == "v":
                vertices.append([float(fields[axis]) for axis in range(3)])
            elif keyword == "f":
                numbers = (int(field.partition("/")[0]) for field in fields)
                first, *rim = (n - 1 if n >= 0 else n + len(vertices) for n in numbers)
                faces += [(first, *edge) for edge in pairwise(rim)]
        points, triangles = np.array(vertices, np.float32), np.array(faces, np.int64)
    if not faces:
        raise InputError(f"{path}: the mesh has no faces")
    if triangles.min() < 0 or triangles.max() >= len(points):
        raise InputError(f"{path}: a face names a vertex that does not exist")
    if not np.isfinite(points).all() or not np.ptp(points, axis=0).any():
        raise InputError(f"{path}: the vertices must be finite, and not all in one place")
    return points, triangles
