"""What report.json says about a reconstruction."""

import hashlib
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fastps.io.captures.capture import Capture
from fastps.io.files import reading
from fastps.stereo.methods import LEARNED

if TYPE_CHECKING:
    from fastps.stereo.reconstruction import Reconstruction


def describe(capture: Capture, band: "Reconstruction[np.ndarray]", weights: Path | None) -> dict[str, Any]:
    """The method, the capture and what was found out about it, which is the same in every band."""
    near = capture.near
    return {
        "method": band.method,
        "weights": describe_weights(band.method, weights) if band.method in LEARNED else None,
        "width": capture.mask.shape[1],
        "height": capture.mask.shape[0],
        "masked_pixels": int(np.count_nonzero(capture.mask)),
        "curve": str(capture.stored_curve),
        "source": dict(capture.source),
        "notes": list(capture.notes),
        "suspect_frames": [asdict(suspect) for suspect in band.suspect_frames],
        "lights": _rounded(capture.lights),
        "near_lights": near
        and {name: _rounded(getattr(near, name)) for name in ("positions", "axes", "falloff")},
        "intensities": _rounded(capture.stored_intensities),
        "gains": _rounded(band.gains),
    }


def describe_weights(network: str, file: Path | None) -> dict[str, Any]:
    """Which weights a network ran with: the user's `file`, or else the shipped ones."""
    from fastps.weights import shipped_weights

    path = file.resolve() if file else shipped_weights(network)
    with reading(path, "weights file"):
        status = path.stat()
        digest = _sha256(path, status.st_size, status.st_mtime_ns)
    return {"file": str(path) if file else path.name, "shipped": file is None, "sha256": digest}


@lru_cache(maxsize=8)
def _sha256(path: Path, size: int, modified: int) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _rounded(values: np.ndarray | None) -> Any:
    return None if values is None else values.astype(np.float64).round(6).tolist()
