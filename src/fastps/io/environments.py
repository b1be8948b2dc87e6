"""Reading environment maps."""

from pathlib import Path

import numpy as np

from fastps.errors import InputError
from fastps.io.captures.names import PHOTO_SUFFIXES
from fastps.io.files import reading
from fastps.io.photos import read_photo

ENVIRONMENT_SUFFIXES = (".hdr", *PHOTO_SUFFIXES)


def read_environment(path: Path) -> np.ndarray:
    """A latitude-longitude map, from a Radiance file or a photo, as (H, W, 1 or 3) linear float32."""
    if path.suffix.lower() == ".hdr":
        import imagecodecs

        with reading(path, "Radiance picture"):
            radiance = imagecodecs.rgbe_decode(path.read_bytes())
    else:
        radiance = read_photo(path).linear()
    if not np.isfinite(radiance).all():
        raise InputError(f"{path}: the environment map holds NaN or infinite values")
    return radiance
