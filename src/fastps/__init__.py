"""Recover surfaces from photographs, fast."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastps.errors import InputError

if TYPE_CHECKING:
    from fastps.batch.functions import decompose_many, reconstruct_many
    from fastps.batch.outcome import Outcome
    from fastps.intrinsic.decomposition import Decomposition, decompose
    from fastps.intrinsic.relighting import relight
    from fastps.io.captures.capture import Capture, load_capture
    from fastps.io.captures.options import CaptureOptions
    from fastps.io.lights.near import NearLights
    from fastps.stereo.calibration.mirror_ball import Calibration, calibrate
    from fastps.stereo.outputs.options import OutputOptions
    from fastps.stereo.reconstruction import Reconstruction, Reconstructor, reconstruct
    from fastps.stereo.surface.height import height_map
    from fastps.stereo.surface.meshing import Mesh, mesh
    from fastps.stereo.surface.slopes import curvature, gradients

# Importing torch takes a second, so each name loads its module on first use.
_HOMES = {
    "Outcome": "fastps.batch.outcome",
    "decompose_many": "fastps.batch.functions",
    "reconstruct_many": "fastps.batch.functions",
    "Decomposition": "fastps.intrinsic.decomposition",
    "decompose": "fastps.intrinsic.decomposition",
    "relight": "fastps.intrinsic.relighting",
    "Capture": "fastps.io.captures.capture",
    "load_capture": "fastps.io.captures.capture",
    "CaptureOptions": "fastps.io.captures.options",
    "NearLights": "fastps.io.lights.near",
    "Calibration": "fastps.stereo.calibration.mirror_ball",
    "calibrate": "fastps.stereo.calibration.mirror_ball",
    "OutputOptions": "fastps.stereo.outputs.options",
    "Reconstruction": "fastps.stereo.reconstruction",
    "Reconstructor": "fastps.stereo.reconstruction",
    "reconstruct": "fastps.stereo.reconstruction",
    "height_map": "fastps.stereo.surface.height",
    "Mesh": "fastps.stereo.surface.meshing",
    "mesh": "fastps.stereo.surface.meshing",
    "curvature": "fastps.stereo.surface.slopes",
    "gradients": "fastps.stereo.surface.slopes",
}

__all__ = [
    "Calibration",
    "Capture",
    "CaptureOptions",
    "Decomposition",
    "InputError",
    "Mesh",
    "NearLights",
    "Outcome",
    "OutputOptions",
    "Reconstruction",
    "Reconstructor",
    "calibrate",
    "curvature",
    "decompose",
    "decompose_many",
    "gradients",
    "height_map",
    "load_capture",
    "mesh",
    "reconstruct",
    "reconstruct_many",
    "relight",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("fastps")
    if name not in _HOMES:
        raise AttributeError(f"module 'fastps' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
