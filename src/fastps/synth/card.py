"""A painted, rippled card whose normals and albedo are known exactly, under distant or near lights."""

from dataclasses import dataclass

import numpy as np

from fastps.io.lights.near import NearLights


@dataclass
class Card:
    images: np.ndarray  # (K, H, W, 3), linear float32
    lights: np.ndarray | NearLights
    normals: np.ndarray  # (H, W, 3)
    albedo: np.ndarray  # (H, W, 3)


def render_card(
    count: int = 12,
    size: tuple[int, int] = (56, 72),
    *,
    relief: float = 0.5,
    gloss: float = 0,
    shadows: bool = False,
    distance: float | None = None,
    falloff: float = 0,
) -> Card:
    """Render it, without noise, under a spiral of lights from 28 to 48 degrees off axis.

    Args:
        count: of the lights.
        size: in pixels.
        relief: the ripples' steepest slope.
        gloss: the strength of white highlights; the paint's albedo is at most 0.5.
        shadows: whether each light leaves a sixth of the card in shadow.
        distance: of near lights from the centre, in widths of the card.
        falloff: their beams' exponent. They point straight down.
    """
    rows, columns = np.indices(size)
    x, y = (columns - (size[1] - 1) / 2) / size[1], ((size[0] - 1) / 2 - rows) / size[1]
    slopes = relief * np.cos(17 * x) * np.sin(13 * y), relief * np.sin(17 * x) * np.cos(13 * y)
    normals = _unit(np.dstack([*slopes, np.ones(size)]))
    albedo = (0.4 + 0.15 * np.sign(np.sin(11 * x + 5 * y)))[..., None] * [0.9, 0.6, 0.3]

    slant, tilt = np.radians(np.linspace(28, 48, count)), 2.4 * np.arange(count)
    directions = np.stack([np.cos(tilt) * np.sin(slant), np.sin(tilt) * np.sin(slant), np.cos(slant)], axis=1)
    toward, strength, near = directions[:, None, None], np.ones((count, *size)), None
    if distance:
        near = NearLights(distance * directions, 1 / size[1], [0, 0, -1], falloff)
        offsets = distance * toward - np.dstack([x, y, 0 * x])
        toward = _unit(offsets)
        strength = distance**2 / np.square(offsets).sum(3) * toward[..., 2] ** falloff
    if shadows:
        strength = strength * np.where((x + np.arange(count)[:, None, None] / count) % 1 < 1 / 6, 0.03, 1)
    highlight = (_unit(toward + np.array([0, 0, 1])) * normals).sum(3).clip(0) ** 150
    shading = strength * (toward * normals).sum(3).clip(0)
    images = shading[..., None] * (albedo + gloss * highlight[..., None])
    return Card(images.astype(np.float32), near or directions, normals, albedo)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
