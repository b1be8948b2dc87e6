"""Error measures for reflectance and shading."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

WINDOW = 20
WHDR_THRESHOLD = 0.10


def local_error(estimate: np.ndarray, truth: np.ndarray, mask: np.ndarray) -> float:
    """The share of the squared truth that the estimate misses, if each window may rescale it.

    Maps are (H, W, C) and compared in grey, in windows of 20x20 pixels that overlap by half (Grosse et al.,
    2009).
    """
    estimate, truth = (maps.mean(axis=2, dtype=np.float64) * mask for maps in (estimate, truth))
    own, shared, true = (
        sliding_window_view(product, (WINDOW, WINDOW))[:: WINDOW // 2, :: WINDOW // 2].sum(axis=(2, 3))
        for product in (estimate * estimate, estimate * truth, truth * truth)
    )
    explained = np.divide(shared * shared, own, out=np.zeros_like(own), where=own > 0)
    return float(1 - explained.sum() / true.sum())


def lmse(
    estimate: tuple[np.ndarray, np.ndarray], truth: tuple[np.ndarray, np.ndarray], mask: np.ndarray
) -> float:
    """The mean local error of a (reflectance, shading) pair."""
    return sum(local_error(*maps, mask) for maps in zip(estimate, truth, strict=True)) / 2


def whdr(reflectance: np.ndarray, judgements: Mapping[str, Any]) -> float | None:
    """The share, by weight, of people's "which point is darker" that a linear reflectance contradicts.

    `judgements` is the content of an Intrinsic Images in the Wild file (Bell et al., 2014). Returns None if
    it has no usable comparison.
    """
    height, width = reflectance.shape[:2]
    brightness = {}
    for point in judgements["intrinsic_points"]:
        if not (0 <= point["x"] <= 1 and 0 <= point["y"] <= 1):
            raise ValueError(f"point {point['id']} lies outside the photo")
        row, column = min(int(point["y"] * height), height - 1), min(int(point["x"] * width), width - 1)
        brightness[point["id"]] = (
            max(float(reflectance[row, column].mean()), 1e-10) if point["opaque"] else None
        )

    wrong = total = 0.0
    for comparison in judgements["intrinsic_comparisons"]:
        first, second = brightness[comparison["point1"]], brightness[comparison["point2"]]
        weight = comparison["darker_score"] or 0
        if first is None or second is None or comparison["darker"] not in ("1", "2", "E") or weight <= 0:
            continue
        ratio = 1 + WHDR_THRESHOLD
        darker = "1" if second > first * ratio else "2" if first > second * ratio else "E"
        wrong += weight * (darker != comparison["darker"])
        total += weight
    return wrong / total if total else None
