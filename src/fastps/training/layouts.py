"""Where the public photometric stereo training sets keep their files.

CyclesPS is by Ikehata (2018); Blobby and Sculpture are as rendered for PS-FCN by Chen et al. (2018).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from fastps.errors import InputError
from fastps.io.images import read_mask, read_normals
from fastps.io.lights.checks import read_lights, unit_lights
from fastps.io.lights.tables import read_lines


@dataclass(frozen=True)
class Scene:
    """One shape in one material. Its frames, which are most of its size, are left on disk."""

    files: list[Path]
    lights: np.ndarray  # (N, 3)
    normals: np.ndarray  # (H, W, 3), unit length inside the mask and zero outside
    mask: np.ndarray  # (H, W)


def find_scenes(folder: Path) -> list[Callable[[], Scene]]:
    """A reader for each scene of the data sets in `folder` or directly below it, in a fixed order."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    scenes: list[Callable[[], Scene]] = []
    for depth in ("", "*/", "*/*/", "*/*/*/"):
        for kind in ("diffuse", "specular", "metallic"):
            scenes += [partial(_read_cycles, path) for path in sorted(folder.glob(f"{depth}images_{kind}"))]
        # The validation split is left out.
        for split in sorted(folder.glob(f"{depth}train_mtrl.txt")):
            scenes += [partial(_read_blobby, split.parent, line) for _, line in read_lines(split)]
        if scenes:
            return scenes
    raise InputError(
        f"{folder}: is neither CyclesPS (PRPS/<object>/images_specular) nor Blobby/Sculpture (train_mtrl.txt)"
    )


def _read_cycles(images: Path) -> Scene:
    shape = images.parent
    lights = read_lights(shape / "light.txt")
    files = sorted(images.glob("[0-9]*.tif"))
    if len(files) != len(lights):
        raise InputError(
            f"{shape / 'light.txt'}: has {len(lights)} lights, but {images} has {len(files)} images"
        )
    return _scene(
        files, lights, shape / "gt_normal.tif", [shape / "inboundary.png", shape / "onboundary.png"]
    )


def _read_blobby(root: Path, entry: str) -> Scene:
    shape, _, material = entry.partition("/")
    images = root / "Images" / shape / material
    listing = images / f"{shape}_{material}.txt"
    files, directions, places = [], [], []
    for number, line in read_lines(listing):
        try:
            name, x, y, z = line.rsplit(maxsplit=3)
            directions.append([float(x), float(y), float(z)])
        except ValueError:
            raise InputError(f"{listing}, line {number}: expected an image's name, then x, y and z") from None
        files.append(images / name)
        places.append(f"line {number}")
    lights = unit_lights(np.array(directions), str(listing), places)
    return _scene(files, lights, images.parent / f"{shape}_normal.png", [])


def _scene(files: list[Path], lights: np.ndarray, normals_file: Path, mask_parts: list[Path]) -> Scene:
    normals = read_normals(normals_file)
    length = np.linalg.norm(normals, axis=2)
    mask = abs(length - 1) < 0.2  # a grey or black background is far from any unit vector
    if mask_parts:
        parts = [read_mask(file) for file in mask_parts]
        for file, part in zip(mask_parts, parts, strict=True):
            if part.shape != mask.shape:
                raise InputError(f"{file}: differs in size from {normals_file.name}")
        mask &= np.any(parts, axis=0)
    if not mask.any():
        raise InputError(f"{normals_file}: has no unit normal inside the mask")
    return Scene(files, lights, normals * (mask / length.clip(0.1))[..., None], mask)
