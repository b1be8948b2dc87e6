"""Error measures for normal maps."""

import numpy as np


def angular_error(normals: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Degrees between (..., 3) vectors of any length."""
    # The arc cosine of a dot product would lose small angles to rounding.
    sine = np.linalg.norm(np.cross(normals, truth), axis=-1)
    return np.degrees(np.arctan2(sine, (normals * truth).sum(axis=-1)))
