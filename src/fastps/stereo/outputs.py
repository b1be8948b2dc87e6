"""The files of a reconstruction."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fastps.io.capture import Capture
from fastps.io.encoding import encode_normals
from fastps.io.preview import (
    contact_sheet,
    picture_of_errors,
    picture_of_light,
    picture_of_normals,
    preview_window,
)
from fastps.io.results import write_result

if TYPE_CHECKING:
    from fastps.stereo.reconstruction import Reconstruction

FILES = ("normals.tif", "normals.png", "albedo.tif", "uncertainty.tif", "preview.png")
_ERROR_LIMIT = 30  # degrees, the top of the colour scale
_RAKING_LIGHT = np.array([-0.55, 0.55, 0.63], np.float32)  # the eye reads relief as lit from the top left


def write_reconstruction(
    folder: Path,
    capture: Capture,
    result: "Reconstruction[np.ndarray]",
    report: Mapping[str, Any],
    errors: np.ndarray | None = None,
) -> None:
    """Write a result folder. `report` adds to report.json, and measured `errors` (H, W) to the preview."""
    files = {
        "normals.tif": result.normals,
        "normals.png": encode_normals(result.normals),
        "albedo.tif": result.albedo,
        "preview.png": _preview(capture, result, errors),
    }
    if result.uncertainty is not None:
        files["uncertainty.tif"] = result.uncertainty
    facts = {
        "method": result.method,
        **report,
        "width": capture.mask.shape[1],
        "height": capture.mask.shape[0],
        "masked_pixels": int(np.count_nonzero(capture.mask)),
        "curve": str(capture.stored_curve),
        "lights": _rounded(capture.lights),
        "intensities": _rounded(capture.stored_intensities),
        "gains": _rounded(result.gains),
    }
    write_result(folder, files, facts)


def error_panel(name: str, degrees: np.ndarray, mask: np.ndarray) -> dict[str, np.ndarray]:
    """A picture of angles, on the one scale that all previews share, under a caption that states it."""
    return {
        f"{name}: blue 0°, red {_ERROR_LIMIT // 2}°, yellow {_ERROR_LIMIT}°": picture_of_errors(
            degrees, mask, _ERROR_LIMIT
        )
    }


def _preview(capture: Capture, result: "Reconstruction[np.ndarray]", errors: np.ndarray | None) -> np.ndarray:
    window = preview_window(capture.mask)
    mask, normals = capture.mask[window], result.normals[window]
    frontal = int(capture.lights[:, 2].argmax())
    frame = capture.stored_curve.to_linear(capture.stored_images[frontal][window])
    panels = {
        f"frame {frontal + 1} of {len(capture.lights)}": picture_of_light(frame),
        "normals": picture_of_normals(normals),
        "albedo": picture_of_light(result.albedo[window]),
        "shape, lit from the top left": picture_of_light(
            (mask * (1 + normals @ _RAKING_LIGHT) / 2) ** 4, white=1
        ),
    }
    for name, degrees in (("expected error", result.uncertainty), ("error", errors)):
        if degrees is not None:
            panels |= error_panel(name, degrees[window], mask)
    return contact_sheet(panels)


def _rounded(values: np.ndarray | None) -> Any:
    return None if values is None else values.astype(np.float64).round(6).tolist()
