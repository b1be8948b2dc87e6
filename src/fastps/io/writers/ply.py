"""Binary PLY meshes with vertex colours, written part by part."""

from collections.abc import Iterable

import numpy as np

from fastps.io.writers.sinks import MAKER, Sink

_HEADER = """\
ply
format binary_little_endian 1.0
comment {maker}
comment unit {unit}
element vertex {vertices}
property float x
property float y
property float z
property uchar red
property uchar green
property uchar blue
element face {faces}
property list uchar int vertex_indices
end_header
"""


def write_ply(
    sink: Sink,
    vertices: Iterable[tuple[np.ndarray, np.ndarray]],
    faces: Iterable[np.ndarray],
    vertex_count: int,
    face_count: int,
    unit: str,
) -> None:
    """Write parts of (V, 3) positions with their (V, 3) uint8 sRGB colours, then parts of (F, 3) indices."""
    header = _HEADER.format(maker=MAKER.decode(), unit=unit, vertices=vertex_count, faces=face_count)
    sink.write(header.encode("ascii", "backslashreplace"))
    for positions, colours in vertices:
        records = np.empty(len(positions), "V12,V3")
        records["f0"], records["f1"] = _rows(positions, "<f4"), _rows(colours, "u1")
        sink.write(records.view(np.uint8))
    for corners in faces:
        records = np.empty(len(corners), "u1,V12")
        records["f0"], records["f1"] = 3, _rows(corners, "<i4")
        sink.write(records.view(np.uint8))


def _rows(triples: np.ndarray, dtype: str) -> np.ndarray:
    """Each row as one opaque item, which NumPy copies far faster than three fields."""
    return np.ascontiguousarray(triples, dtype).reshape(-1).view(f"V{3 * np.dtype(dtype).itemsize}")
