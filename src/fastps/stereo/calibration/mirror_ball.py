"""Finding the lights from their reflections in a mirror ball."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fastps.errors import InputError
from fastps.io.captures.masks import read_mask_turns
from fastps.io.captures.names import IMAGE_SUFFIXES, some
from fastps.io.curves import parse_curve
from fastps.io.lights.checks import as_rows
from fastps.io.lights.files import MAX_LIGHTS, format_lp
from fastps.stereo.calibration.circles import (
    MIN_RADIUS,
    Circle,
    fit_circle,
    is_twice_too_large,
    read_circle,
    reflected_views,
)
from fastps.stereo.calibration.highlights import Window, find_highlights
from fastps.stereo.calibration.picture import check_picture
from fastps.stereo.calibration.saving import save_lights
from fastps.stereo.calibration.sources import BallShots, shots_in_array, shots_in_files


@dataclass(frozen=True, eq=False)
class Calibration:
    """The lights of K frames."""

    lights: np.ndarray  # (K, 3) float32, unit length; zero where no highlight was found
    found: np.ndarray  # (K,), bool
    names: tuple[str, ...]
    circle: Circle  # the ball's x, y and radius
    picture: np.ndarray = field(repr=False)  # (H, W, 3) uint8: each ball with its outline and highlight
    notes: tuple[str, ...] = ()  # what a user should be told, such as images that were left out

    @property
    def missing(self) -> list[str]:
        """The frames in which no highlight was found."""
        return [name for name, found in zip(self.names, self.found, strict=True) if not found]

    def save(self, path: str | Path) -> None:
        """Write NAME.lp and NAME.check.png. Raises InputError rather than replace a user's file."""
        directions = [light.tolist() if light.any() else None for light in self.lights]
        save_lights(Path(path), format_lp(self.names, directions), self.picture)


def calibrate(
    shots: Any,
    *,
    mask: Any = None,
    circle: Sequence[float] | str | Path | None = None,
    focal_length: float | None = None,
    curve: str | None = None,
    frames: str | None = None,
) -> Calibration:
    """Find each frame's light from its highlight on a mirror ball, alone or beside the subject.

    Args:
        shots: a folder or a stack file, or (K, H, W) or (K, H, W, 3) images.
        mask: the ball, as an image file or an (H, W) array. By default the folder's mask or circle file.
        circle: the ball, as x, y and radius in pixels from the top left, or a file with those.
        focal_length: the lens's, in millimetres as on 35 mm film, to correct for perspective.
        curve: "linear", "srgb" or a gamma such as "2.2", instead of what the images' tags and type say.
        frames: a pattern such as "*.jpg" that tells which files of the folder are the frames.

    Raises:
        InputError: if the ball is not given, or fewer than three frames have a highlight on it.
    """
    if mask is not None and circle is not None:
        raise InputError("give the ball as a mask or as a circle, not both")
    if focal_length is not None and not 5 <= focal_length < math.inf:
        raise InputError(f"focal length: {focal_length} is not 5 millimetres or more")
    given_curve = parse_curve(str(curve)) if curve else None
    mask = Path(mask) if isinstance(mask, str | os.PathLike) else mask
    if isinstance(shots, str | os.PathLike):
        source = shots_in_files(Path(shots), frames, given_curve, mask if isinstance(mask, Path) else None)
    else:
        source = shots_in_array(shots, given_curve)
    if not 3 <= len(source.names) <= MAX_LIGHTS:
        raise InputError(f"{source.source}: has {len(source.names)} frames; a rig has 3 to {MAX_LIGHTS}")

    if mask is None and circle is None:
        mask, circle = _own_outline(source)
    circles = _circles(source, mask, circle)
    windows = [Window.around(each) for each in circles]
    balls = [np.empty((len(source.names), window.side, window.side), np.float32) for window in windows]

    def cut(index: int, pixels: np.ndarray) -> None:
        for stack, window in zip(balls, windows, strict=True):
            stack[index] = window.cut(pixels, source.curve)

    source.for_each(cut)
    searches = [find_highlights(stack, window.circle) for stack, window in zip(balls, windows, strict=True)]
    # Whether the outline was drawn on turned frames shows in where the highlights are.
    scores = [strengths.sum() for _, strengths in searches]
    best = int(np.argmax([1.2 * scores[0], *scores[1:]]))
    ball, window, (highlights, strengths) = circles[best], windows[best], searches[best]
    found = strengths > 0
    if found.sum() < 3:
        missing = [name for name, lit in zip(source.names, found, strict=True) if not lit]
        raise InputError(
            f"{source.source}: no highlight in {some(missing)}, and a rig needs three. "
            f"Is there a mirror ball at x {ball.x:.0f}, y {ball.y:.0f}, with the radius {ball.radius:.0f}?"
        )
    if circle is not None and is_twice_too_large(balls[best], window.circle, highlights[found]):
        raise InputError(
            f"circle: {ball.radius:g} seems to be the ball's diameter. Give its radius, or else a mask"
        )
    lights = reflected_views(window.in_pixels(highlights), ball, source.size, focal_length)
    lights = np.where(found[:, None], lights, 0).astype(np.float32)
    picture = check_picture(balls[best], window.circle, highlights, found, source.names)
    return Calibration(lights, found, tuple(source.names), ball, picture, source.notes)


def _own_outline(shots: BallShots) -> tuple[Path | None, Path | None]:
    """The mask, or else the circle file, that lies among the shots."""
    file = shots.find_outline()
    if file is None:
        raise InputError(f"{shots.source}: give the ball as a mask image, or as a circle x,y,radius")
    return (file, None) if file.name.lower().endswith(IMAGE_SUFFIXES) else (None, file)


def _circles(shots: BallShots, mask: Any, circle: Any) -> list[Circle]:
    """Where the ball is: on the stored pixels, then on each way in which a viewer turns them."""
    if isinstance(mask, Path):
        return [fit_circle(turn, str(mask)) for turn in read_mask_turns(mask, shots.size, shots.orientations)]
    if mask is not None:
        inside = np.atleast_3d(np.asarray(mask) > 0).any(axis=2)
        if inside.shape != shots.size:
            raise InputError(f"mask: has the shape {inside.shape}, but the images are {shots.size}")
        return [fit_circle(inside, "mask")]
    if isinstance(circle, str | os.PathLike):
        drawn = read_circle(Path(circle), shots.size[0])
    elif (values := as_rows(circle, "circle")).shape == (3,):
        drawn = Circle(*values.tolist())
    else:
        raise InputError(f"circle: expected x, y and the radius, not {circle!r}")
    turns = (drawn.as_stored(code, shots.size) for code in sorted({1, *shots.orientations}))
    if circles := [turn for turn in turns if turn.fits(shots.size)]:
        return circles
    raise InputError(
        f"circle: x {drawn.x:g}, y {drawn.y:g} with the radius {drawn.radius:g} is no ball of {MIN_RADIUS} "
        f"pixels or more in images of {shots.size[1]} x {shots.size[0]}"
    )
