"""Stored lights, and the surfaces in result folders."""

import io
from pathlib import Path

import numpy as np

from fastps.errors import InputError
from fastps.io.curves import LINEAR
from fastps.io.files import reading
from fastps.io.images import read_image, read_normals
from fastps.io.lights.tables import read_table
from fastps.io.results.reports import read_report
from fastps.io.writers.encoding import flip_green

LIGHTING_VERSION = 1


def encode_lighting(global_sh: np.ndarray, local_sh: np.ndarray) -> bytes:
    """The content of lighting.npz."""
    stream = io.BytesIO()
    np.savez(stream, format_version=LIGHTING_VERSION, global_sh=global_sh, local_sh=local_sh)
    return stream.getvalue()


def read_sh(path: Path) -> np.ndarray:
    """9 or 27 coefficients: a lighting.npz's global light, or a text file's rows of nine or of RGB."""
    if path.suffix.lower() == ".npz":
        with reading(path, "lighting file"), np.load(path) as stored:
            if stored["format_version"] > LIGHTING_VERSION:
                raise InputError(f"{path}: lighting format {stored['format_version']} needs a newer fastps")
            values = stored["global_sh"].astype(np.float64).reshape(1, -1)
    else:
        table = read_table(path).counted()
        values = np.array(table.numbers(table.columns("rgb")))
    if values.shape not in ((9, 1), (1, 9), (9, 3), (3, 9), (27, 1), (1, 27)):
        raise InputError(
            f"{path}: has {values.shape[0]} rows of {values.shape[1]} numbers; "
            "a light has nine coefficients, or nine for each of red, green and blue"
        )
    if not np.isfinite(values).all():
        raise InputError(f"{path}: holds a coefficient that is NaN or infinite")
    return (values.T if values.shape == (9, 3) else values).ravel()


def read_surface(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """The normals and the reflectance or albedo that `fastps decompose` or `fastps reconstruct` wrote."""
    shapes, colours = (
        [path for name in names if (path := folder / name).is_file()]
        for names in (("normals.tif", "normals.png"), ("reflectance.tif", "albedo.tif"))
    )
    if not (shapes and colours):
        raise InputError(
            f"{folder}: not a result folder, which has normals.tif and reflectance.tif or albedo.tif"
        )
    normals, albedo = read_normals(shapes[0]), LINEAR.to_linear(read_image(colours[0]).pixels)
    if normals.shape[:2] != albedo.shape[:2]:
        raise InputError(f"{folder}: {shapes[0].name} and {colours[0].name} differ in size")
    directx = (read_report(folder) or {}).get("convention") == "directx"
    return flip_green(normals) if directx else normals, albedo
