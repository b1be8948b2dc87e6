"""Optional material for scenes: folders of textures, environment maps and meshes."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fastps.errors import InputError
from fastps.io.captures.names import PHOTO_SUFFIXES
from fastps.io.environments import ENVIRONMENT_SUFFIXES, read_environment
from fastps.io.meshes import read_obj
from fastps.io.photos import read_photo
from fastps.ops.sh import project_environment
from fastps.synth.intrinsic.shapes import from_mesh

_TEXTURE_SIZE = 128


@dataclass(frozen=True)
class Assets:
    textures: Tensor | None = None  # (N, 3, h, w) reflectances
    environments: Tensor | None = None  # (N, 27) SH radiance
    meshes: tuple[Tensor, ...] = ()  # as `shapes.from_mesh` returns them

    @classmethod
    def load(
        cls, textures: Path | None = None, environments: Path | None = None, meshes: Path | None = None
    ) -> "Assets":
        """Read the folders that are given, and their subfolders."""
        return cls(
            torch.stack(_read_all(textures, PHOTO_SUFFIXES, _texture)) if textures else None,
            torch.stack(_read_all(environments, ENVIRONMENT_SUFFIXES, _light)) if environments else None,
            tuple(_read_all(meshes, [".obj"], _mesh)) if meshes else (),
        )

    def to(self, device: torch.device) -> "Assets":
        textures, environments = (
            t if t is None else t.to(device) for t in (self.textures, self.environments)
        )
        return Assets(textures, environments, self.meshes)


def files_under(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The visible files of these types at any depth, sorted. There must be one."""
    if not folder.is_dir():
        raise InputError(f"{folder}: not a folder")
    paths = sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in suffixes)
    if not paths:
        raise InputError(f"{folder}: holds no {', '.join(sorted(suffixes))} file")
    return paths


def _read_all(folder: Path, suffixes: Collection[str], read: Callable[[Path], Tensor]) -> list[Tensor]:
    return [read(path) for path in files_under(folder, suffixes)]


def _channels_first(linear: np.ndarray) -> Tensor:
    return torch.from_numpy(linear).permute(2, 0, 1).expand(3, -1, -1)[None]


def _texture(path: Path) -> Tensor:
    image = _channels_first(read_photo(path).linear())
    return F.interpolate(image, (_TEXTURE_SIZE, _TEXTURE_SIZE), mode="bilinear", antialias=True)[0].half()


def _light(path: Path) -> Tensor:
    light = project_environment(_channels_first(read_environment(path)))[0]
    if not (light[::9] > 0).all():
        raise InputError(f"{path}: the environment map is black in one of its channels")
    return light


def _mesh(path: Path) -> Tensor:
    vertices, faces = read_obj(path)
    return from_mesh(torch.from_numpy(vertices), torch.from_numpy(faces))
