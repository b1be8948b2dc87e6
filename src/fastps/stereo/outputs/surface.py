"""The files that are derived from a reconstruction's normals."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastps.io.preview import picture_of_light, white_level
from fastps.io.results.folders import Draft
from fastps.io.writers.ply import write_ply
from fastps.io.writers.tiff import TiffWriter
from fastps.stereo.outputs.options import OutputOptions
from fastps.stereo.surface.height import Relief, integrate
from fastps.stereo.surface.meshing import Triangulation
from fastps.stereo.surface.normal_maps import NormalMap
from fastps.stereo.surface.slopes import curvature, gradients

if TYPE_CHECKING:
    from fastps.stereo.reconstruction import Reconstruction

_GRADIENTS = ("gradients_x.tif", "gradients_y.tif")


class SurfaceFiles:
    """Gradients and curvature follow the bands. A height map or mesh keeps them, for `finish`."""

    def __init__(
        self, draft: Draft, options: OutputOptions, size: tuple[int, int], pixel_size: float, unit: str
    ) -> None:
        self._draft, self._options, self._size = draft, options, size
        self._pixel_size, self._unit = pixel_size, unit
        self._writers = {
            file: TiffWriter(draft.open(file), size, np.dtype(np.float32))
            for file in (*_GRADIENTS, "curvature.tif")
            if file in options.files
        }
        self._last_rows = np.zeros((1, size[1], 3), np.float32)  # at first, the absent row above the image
        self._kept: dict[str, np.ndarray] = {}

    def add(self, rows: slice, band: "Reconstruction[np.ndarray]") -> None:
        if self._writers.keys() & _GRADIENTS:
            slopes = gradients(band.normals)
            for axis, file in enumerate(_GRADIENTS):
                if file in self._writers:
                    self._writers[file].write(slopes[..., axis])
        if "curvature.tif" in self._writers:
            # A row's curvature needs the row below it, so the last one waits for the next band.
            normals = np.concatenate([self._last_rows, band.normals])
            curved = curvature(normals, pixel_size=self._pixel_size)
            self._writers["curvature.tif"].write(curved[1:] if rows.stop == self._size[0] else curved[1:-1])
            self._last_rows = normals[-2:].copy()
        if self._options.needs_height:
            self._keep("normals", rows, band.normals)
        if "mesh.ply" in self._options.files:
            self._keep("albedo", rows, band.albedo)

    def finish(self) -> tuple[np.ndarray, dict[str, Any]]:
        """Write the height map and the mesh. Returns the heights, and what the report says of them."""
        colours = self._colours() if "mesh.ply" in self._options.files else None
        relief = integrate(NormalMap(self._kept.pop("normals")), self._pixel_size)
        heights = relief.heights.numpy()
        facts: dict[str, Any] = {"height_range": float(f"{heights.max():.6g}"), "islands": relief.islands}
        if "height.tif" in self._options.files:
            self._draft.add({"height.tif": heights})
        if colours is not None:
            facts |= self._write_mesh(relief, colours)
        return heights, facts

    def _keep(self, name: str, rows: slice, values: np.ndarray) -> None:
        if name not in self._kept:
            self._kept[name] = np.empty((self._size[0], *values.shape[1:]), np.float32)
        self._kept[name][rows] = values

    def _colours(self) -> np.ndarray:
        albedo = self._kept.pop("albedo")
        colours, white = np.empty((*self._size, 3), np.uint8), white_level(albedo)
        for top in range(0, len(albedo), 64):
            colours[top : top + 64] = picture_of_light(albedo[top : top + 64], white)
        return colours

    def _write_mesh(self, relief: Relief, colours: np.ndarray) -> dict[str, int]:
        mesh, sink = Triangulation(relief, self._pixel_size), self._draft.open("mesh.ply")
        counts = mesh.vertex_count, mesh.face_count
        vertices = zip(mesh.vertices(), mesh.at_vertices(colours), strict=True)
        self._draft.run([lambda: write_ply(sink, vertices, mesh.faces(), *counts, self._unit)])
        return {"vertices": mesh.vertex_count, "faces": mesh.face_count}
