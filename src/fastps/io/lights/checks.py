"""The checks that light directions and intensities pass, whether they come from files or arrays."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fastps.errors import InputError
from fastps.io.lights.files import MAX_LIGHTS, read_light_rows

# A ring this flat is under one degree wide. Lights in one plane, rounded to two decimals, stay below it.
_MIN_SPREAD = 0.01


def read_lights(path: Path) -> np.ndarray:
    """Unit directions (K, 3) from a light file, in the order of its rows."""
    rows = read_light_rows(path)
    return unit_lights(np.array(rows.vectors), rows.source, rows.places)


def as_rows(values: Any, name: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """A user's numbers as float64, repeated to fill `shape` if one is given."""
    try:
        array = np.asarray(values, np.float64)
        return array if shape is None else np.broadcast_to(array, shape)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: expected numbers for each light ({error})") from error


def unit_lights(lights: np.ndarray, source: str, places: Sequence[str] = ()) -> np.ndarray:
    """Directions normalised, as float32. Raises InputError, naming `source`, if they are no usable rig."""
    if lights.ndim != 2 or lights.shape[1] != 3:
        raise InputError(
            f"{source}: expected one row of x, y, z for each light, not the shape {lights.shape}"
        )
    if len(lights) < 3:
        raise InputError(f"{source}: {len(lights)} lights cannot determine a normal; at least 3 are needed")
    if len(lights) > MAX_LIGHTS:
        raise InputError(f"{source}: {len(lights)} lights is past the limit of {MAX_LIGHTS}")
    _refuse_rows(~np.isfinite(lights).all(axis=1), source, places, "the light direction is not finite")
    _refuse_rows(~lights.any(axis=1), source, places, "the light direction is zero")
    lights = lights / np.hypot.reduce(lights, axis=1, keepdims=True)
    if not spans_space(lights):
        raise InputError(f"{source}: the lights lie in one plane, so they cannot determine a normal")
    if not (lights[:, 2] > 0).any():
        raise InputError(f"{source}: every light is behind the surface; z must point toward the camera")
    return np.ascontiguousarray(lights, dtype=np.float32)


def chosen_lights(indices: Sequence[int] | np.ndarray | slice, count: int) -> np.ndarray | slice:
    """What picks some of `count` lights from an array. A slice stays one, which copies nothing."""
    if isinstance(indices, slice):
        return indices
    try:
        return np.arange(count)[np.atleast_1d(indices)]
    except IndexError as error:
        raise InputError(f"indices: there are {count} lights, counted from 0 ({error})") from None


def spans_space(lights: np.ndarray) -> bool:
    """Whether three or more unit directions lie far enough from one plane to determine a normal."""
    spread = np.linalg.svd(lights, compute_uv=False)
    return bool(spread[2] > _MIN_SPREAD * spread[0])


def positive_intensities(
    values: np.ndarray, count: int, source: str, places: Sequence[str] = ()
) -> np.ndarray:
    """Intensities as (K, 1) or (K, 3) float32. Raises InputError, naming `source`, if any is unusable."""
    if values.ndim == 0 or values.shape[1:] not in ((), (1,), (3,)):
        raise InputError(
            f"{source}: expected one number, or r, g, b, for each light, not the shape {values.shape}"
        )
    if len(values) != count:
        raise InputError(f"{source}: has {len(values)} intensities, but there are {count} lights")
    values = values.reshape(count, -1)
    usable = ((values > 1e-30) & (values < 1e30)).all(axis=1)  # so that float32 holds them and their inverses
    _refuse_rows(~usable, source, places, "the intensity is not a positive, finite number")
    return np.ascontiguousarray(values, dtype=np.float32)


def _refuse_rows(bad: np.ndarray | np.bool_, source: str, places: Sequence[str], cause: str) -> None:
    if bad.any():
        row = int(bad.argmax())
        raise InputError(f"{source}, {places[row] if places else f'row {row}'}: {cause}")
