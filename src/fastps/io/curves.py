"""Transfer curves: how the numbers stored in an image stand for light."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial

import numpy as np

from fastps.errors import InputError


@dataclass(frozen=True)
class Curve:
    """A transfer curve. `decode` takes values in [0, 1] to linear light."""

    name: str
    decode: Callable[[np.ndarray], np.ndarray] = field(compare=False, repr=False)

    def __str__(self) -> str:
        return self.name

    def table(self, dtype: np.dtype) -> np.ndarray:
        """The linear light of every value of an 8 or 16-bit unsigned type."""
        return self.decode(np.linspace(0, 1, np.iinfo(dtype).max + 1)).astype(np.float32)

    def to_linear(self, pixels: np.ndarray) -> np.ndarray:
        """Stored pixels as float32 linear light. Integers are scaled by their type's range."""
        if self != LINEAR and has_table(pixels.dtype):
            return self.table(pixels.dtype)[pixels]
        scaled = np.divide(pixels, full_scale(pixels.dtype), dtype=np.float32)
        return self.decode(scaled).astype(np.float32, copy=False)


def full_scale(dtype: np.dtype) -> int:
    """The stored value that stands for 1."""
    return int(np.iinfo(dtype).max) if dtype.kind in "iu" else 1


def has_table(dtype: np.dtype) -> bool:
    """Whether a type has few enough values to decode by look-up."""
    return dtype.kind == "u" and dtype.itemsize <= 2


def _decode_srgb(values: np.ndarray) -> np.ndarray:
    return np.where(values <= 0.04045, values / 12.92, ((np.maximum(values, 0) + 0.055) / 1.055) ** 2.4)


def _decode_power(values: np.ndarray, exponent: float) -> np.ndarray:
    return np.maximum(values, 0) ** exponent


def _decode_samples(values: np.ndarray, light: np.ndarray) -> np.ndarray:
    return np.interp(values, np.linspace(0, 1, len(light)), light)


LINEAR = Curve("linear", np.asarray)
SRGB = Curve("sRGB", _decode_srgb)


def encode_srgb(linear: np.ndarray) -> np.ndarray:
    """Linear light as sRGB values in [0, 1], for pictures that people look at."""
    linear = np.clip(linear, 0, 1)
    return np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)


def power_curve(exponent: float) -> Curve:
    """light = value ** exponent."""
    exponent = round(exponent, 3)  # PNG stores 1 / 2.2 as 0.45455
    return (
        LINEAR if exponent == 1 else Curve(f"gamma {exponent:g}", partial(_decode_power, exponent=exponent))
    )


def parse_curve(text: str) -> Curve:
    """The curve that a user names: "linear", "srgb" or a gamma such as "2.2"."""
    for curve in (LINEAR, SRGB):
        if text.lower() == curve.name.lower():
            return curve
    try:
        exponent = float(text)
    except ValueError:
        exponent = math.nan
    if not 0.1 <= exponent <= 10:
        raise InputError(f"curve: {text!r} is not 'linear', 'srgb' or a gamma from 0.1 to 10")
    return power_curve(exponent)


@lru_cache(maxsize=16)
def profile_curve(profile: bytes) -> Curve:
    """The curve that an ICC profile gives to greys. Its primaries are left alone."""
    import imagecodecs

    levels = np.linspace(0, 1, 1024, dtype=np.float32)
    grey = profile[16:20] == b"GRAY"
    luminance = imagecodecs.cms_transform(
        levels[None] if grey else np.repeat(levels[None, :, None], 3, axis=2),
        profile,
        imagecodecs.cms_profile("xyz"),
        colorspace="gray" if grey else "rgb",
        outcolorspace="xyz",
        outdtype=np.float32,
        intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
    )[0, :, 1]
    for curve in (LINEAR, SRGB):
        if np.allclose(luminance, curve.decode(levels), atol=1e-3):
            return curve
    return Curve(
        f"ICC profile {zlib.crc32(luminance.tobytes()):08x}", partial(_decode_samples, light=luminance)
    )
