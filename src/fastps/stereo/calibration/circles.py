"""The ball's outline, and the geometry that takes a highlight on it to a light."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from fastps.errors import InputError
from fastps.io.lights.tables import read_table

MIN_RADIUS = 5
_FILM_DIAGONAL = math.hypot(36, 24)


class Circle(NamedTuple):
    """In pixels: x to the right and y down, from the centre of the top left pixel."""

    x: float
    y: float
    radius: float

    def as_stored(self, orientation: int, size: tuple[int, int]) -> "Circle":
        """Where a circle drawn in a viewer lies on stored pixels of this (H, W) and EXIF orientation."""
        height, width = size[::-1] if orientation > 4 else size
        x = width - 1 - self.x if orientation in (2, 3, 6, 7) else self.x
        y = height - 1 - self.y if orientation in (3, 4, 7, 8) else self.y
        return Circle(y, x, self.radius) if orientation > 4 else Circle(x, y, self.radius)

    def fits(self, size: tuple[int, int]) -> bool:
        """Whether it can be a ball in images of this (H, W)."""
        return 0 <= self.x < size[1] and 0 <= self.y < size[0] and MIN_RADIUS <= self.radius <= max(size)


def read_circle(path: Path, height: int) -> Circle:
    """A file with x, y and the radius."""
    table = read_table(path)
    values = [value for row in table.numbers() for value in row]
    if len(values) != 3:
        raise InputError(f"{path}: has {len(values)} numbers; a circle is x, y and the radius")
    x, y, radius = values
    if path.name.lower() == "circle_data.txt":  # PSBox's file, which counts from 1 and from the bottom
        return Circle(x - 1, height - y, radius)
    return Circle(x, y, radius)


def fit_circle(mask: np.ndarray, source: str) -> Circle:
    """The outline of the mask's largest part. A stand, a hole or the image's edge does not move it."""
    if not mask.any():
        raise InputError(f"{source}: the mask is empty")
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    top, left = max(rows[0] - 1, 0), max(columns[0] - 1, 0)
    parts, _ = ndimage.label(mask[top : rows[-1] + 2, left : columns[-1] + 2])
    ball = ndimage.binary_fill_holes(parts == 1 + np.bincount(parts.ravel())[1:].argmax())
    between_rows, between_columns = (
        np.argwhere(ball[1:] != ball[:-1]),
        np.argwhere(ball[:, 1:] != ball[:, :-1]),
    )
    y, x = np.concatenate([between_rows + np.array([0.5, 0]), between_columns + np.array([0, 0.5])]).T
    terms, squares = np.stack([2 * x, 2 * y, np.ones_like(x)], axis=1), x * x + y * y

    def through(points: np.ndarray) -> tuple[Circle, np.ndarray]:
        a, b, c = np.linalg.lstsq(terms[points], squares[points])[0]
        radius = math.sqrt(max(c + a * a + b * b, 0))
        return Circle(float(a + left), float(b + top), radius), np.abs(np.hypot(x - a, y - b) - radius)

    if len(x) >= 4 * MIN_RADIUS:
        triples = np.random.default_rng(0).integers(len(x), size=(60, 3))
        circle, misses = min(map(through, triples), key=lambda fit: np.median(fit[1]))
        for _ in range(3):
            circle, misses = through(misses <= 1 + 4 * np.median(misses))
        if np.mean(misses < 0.7 + 0.03 * circle.radius) > 0.6 and circle.radius**2 < ball.sum():
            return circle
    raise InputError(f"{source}: the mask is not round; give the mirror ball's own mask, or its circle")


def is_twice_too_large(balls: np.ndarray, circle: Circle, highlights: np.ndarray) -> bool:
    """Whether (K, h, w) images and their (k, 2) highlights show that a diameter was given for the radius."""
    if np.quantile(np.hypot(*(highlights - circle[:2]).T), 0.8) > 0.38 * circle.radius:
        return False
    radii = np.linspace(0, 1.1, 45)[:, None] * circle.radius
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    places = [circle.y + radii * np.sin(angles), circle.x + radii * np.cos(angles)]
    rings = ndimage.map_coordinates(
        np.median(balls[:: 1 + len(balls) // 16], axis=0), places, order=1, mode="nearest"
    )
    edges = np.median(np.abs(rings[2:] - rings[:-2]), axis=1)  # those that go all round, at radii[1:-1]
    share = radii[1:-1, 0] / circle.radius
    return bool(edges[abs(share - 0.5) < 0.04].max() > 4 * edges[share > 0.7].max())


def reflected_views(
    highlights: np.ndarray, circle: Circle, size: tuple[int, int], focal_length: float | None
) -> np.ndarray:
    """(K, 3) lights from (K, 2) highlights: the view, reflected about the ball's normal there.

    Without a `focal_length`, in millimetres as on 35 mm film, the camera is far away.
    """
    focal = (focal_length or 1e7) * math.hypot(*size) / _FILM_DIAGONAL
    x, y = np.vstack([circle[:2], highlights]).T
    rays = np.stack([x - (size[1] - 1) / 2, (size[0] - 1) / 2 - y, np.full(len(x), -focal)], axis=1)
    # Off the lens's axis the outline is an ellipse, whose centre lies a little beyond the ball's.
    rays[0, :2] *= 1 - (circle.radius / focal) ** 2
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    centre, rays = rays[0], rays[1:]
    radius = math.sin(math.atan(circle.radius * (-centre[2]) ** 1.5 / focal))  # from the ellipse's area
    sideways = np.cross(rays, np.cross(rays, centre)) / radius  # the part of the normal across its ray
    cosine = np.sqrt((1 - np.square(sideways).sum(axis=1, keepdims=True)).clip(0))
    return rays + 2 * cosine * (sideways - cosine * rays)
