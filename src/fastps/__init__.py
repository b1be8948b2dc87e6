"""Recover surfaces from photographs, fast."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastps.errors import InputError

if TYPE_CHECKING:
    from fastps.intrinsic.decomposition import Decomposition, decompose
    from fastps.intrinsic.relighting import relight
    from fastps.io.capture import Capture, load_capture
    from fastps.stereo.reconstruction import Reconstruction, Reconstructor, reconstruct

# Importing torch takes a second, so each name loads its module on first use.
_HOMES = {
    "Decomposition": "fastps.intrinsic.decomposition",
    "decompose": "fastps.intrinsic.decomposition",
    "relight": "fastps.intrinsic.relighting",
    "Capture": "fastps.io.capture",
    "load_capture": "fastps.io.capture",
    "Reconstruction": "fastps.stereo.reconstruction",
    "Reconstructor": "fastps.stereo.reconstruction",
    "reconstruct": "fastps.stereo.reconstruction",
}

__all__ = [
    "Capture",
    "Decomposition",
    "InputError",
    "Reconstruction",
    "Reconstructor",
    "decompose",
    "load_capture",
    "reconstruct",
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
