"""Finding each light's reflection on the ball, among the room's and the subject's."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from fastps.io.curves import Curve
from fastps.stereo.calibration.circles import Circle

_RADIUS = 96  # a larger ball is reduced to between this and twice this many pixels
_SAMPLES = 8  # the most along a cell's side
_MARGIN = 1.12  # so that the check picture shows the outline
_REACH = 0.76  # of the radius; farther out, a light would be well behind the surface


@dataclass(frozen=True)
class Window:
    """A square of cells around the ball, each the mean of `step` x `step` pixels."""

    left: int
    top: int
    step: int
    side: int
    circle: Circle  # in cells

    @classmethod
    def around(cls, circle: Circle) -> "Window":
        step = max(1, int(circle.radius // _RADIUS))
        side = math.ceil(2 * _MARGIN * circle.radius / step)
        left, top = (round(centre - (side * step - 1) / 2) for centre in circle[:2])
        x, y = (circle.x - left + 0.5) / step - 0.5, (circle.y - top + 0.5) / step - 0.5
        return cls(left, top, step, side, Circle(x, y, circle.radius / step))

    def cut(self, pixels: np.ndarray, curve: Curve) -> np.ndarray:
        """(side, side) linear grey from an (H, W, C) frame, whose edge continues outward."""
        samples = min(self.step, _SAMPLES)
        span = ((np.arange(self.side * samples) + 0.5) * self.step / samples).astype(np.intp)
        rows = (self.top + span).clip(0, pixels.shape[0] - 1)
        columns = (self.left + span).clip(0, pixels.shape[1] - 1)
        square = pixels[rows, columns[0] : columns[-1] + 1].take(columns - columns[0], axis=1)
        strips = curve.to_linear(square).reshape(self.side, samples, -1).sum(axis=1)
        cells = np.einsum("yxs->yx", strips.reshape(self.side, self.side, -1)) / (
            samples**2 * pixels.shape[2]
        )
        return np.nan_to_num(cells, copy=False, posinf=0, neginf=0)

    def in_pixels(self, cells: np.ndarray) -> np.ndarray:
        """(..., 2) positions x, y in the window as positions in the frame."""
        return (cells + 0.5) * self.step - 0.5 + np.array([self.left, self.top])


def find_highlights(balls: np.ndarray, circle: Circle) -> tuple[np.ndarray, np.ndarray]:
    """The (K, 2) x, y of the highlight in each of (K, h, w) images, and its (K,) strength: zero for none."""
    radius = circle.radius
    # A highlight is what is small, and what the other frames do not have in the same place.
    broad = ndimage.grey_opening(balls, size=(1, _odd(0.6 * radius), _odd(0.6 * radius)))
    small = balls - broad
    steady = _in_most_frames(small)
    room = 1.25 * ndimage.maximum_filter(steady, 3)  # a window or a lamp may flicker, and the ball tremble
    y, x = np.indices(balls.shape[1:])
    within = np.hypot(x - circle.x, y - circle.y) < _REACH * radius

    positions = np.tile(circle[:2], (len(balls), 1)).astype(float)
    strengths, clutter = np.zeros((2, len(balls)))
    for index, frame in enumerate(small):
        evidence = ndimage.gaussian_filter((frame - room).clip(0), max(0.7, radius / 120)) * within
        peak, clutter[index] = _brightest_spot(evidence), _clutter(evidence, radius)
        # A matte ball's brightest point hardly stands out from its surroundings.
        if evidence[peak] > max(2 * clutter[index], 0.25 * broad[index][peak]):
            positions[index], strengths[index] = _centre((frame - steady).clip(0), peak), evidence[peak]
    if (found := strengths > 0).any():
        # On a mirror, most highlights dwarf all else. These are then the glints of some other surface.
        no_mirror = np.median(clutter[found] / strengths[found]) > 0.25
        strengths[no_mirror | (strengths < 0.004 * np.median(strengths[found]))] = 0
    return positions, strengths


def _odd(size: float) -> int:
    return int(size) | 1


def _in_most_frames(images: np.ndarray) -> np.ndarray:
    """The lower quartile, but never the minimum, which one black frame would spoil."""
    rank = min(max(1, len(images) // 4), (len(images) - 1) // 2)
    return np.partition(images, rank, axis=0)[rank]


def _brightest_spot(evidence: np.ndarray) -> tuple[int, int]:
    """The peak of the largest of the brightest spots, which clipping makes equally bright."""
    spots, _ = ndimage.label(evidence >= 0.85 * evidence.max())
    largest = 1 + np.bincount(spots.ravel(), evidence.ravel())[1:].argmax()
    return divmod(int(np.where(spots == largest, evidence, 0).argmax()), evidence.shape[1])


def _clutter(evidence: np.ndarray, radius: float) -> float:
    """The height of the sixth peak. Noise has many alike; a light has its streaks and a reflection or two."""
    rest, reach = evidence.copy(), math.ceil(0.2 * radius)
    for _ in range(5):
        row, column = divmod(int(rest.argmax()), rest.shape[1])
        rest[max(row - reach, 0) : row + reach + 1, max(column - reach, 0) : column + reach + 1] = 0
    return float(rest.max())


def _centre(light: np.ndarray, peak: tuple[int, int]) -> np.ndarray:
    """The x, y of the spot's core, which the streaks from a scratched or smeared ball do not drag along."""
    nearby = light[max(peak[0] - 1, 0) : peak[0] + 2, max(peak[1] - 1, 0) : peak[1] + 2]
    level = 0.4 * nearby.max()
    spots, _ = ndimage.label(light >= level)
    labels = spots[max(peak[0] - 1, 0) : peak[0] + 2, max(peak[1] - 1, 0) : peak[1] + 2]
    spot = spots == labels.flat[nearby.argmax()]
    rows, columns = np.nonzero(spot)
    box = np.pad(spot[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1], 1)
    depths = ndimage.distance_transform_edt(box)[box]
    points, weights = np.stack([columns, rows], axis=1), light[spot] - 0.75 * level
    centre = points[depths.argmax()]
    for _ in range(12):
        near = weights * np.exp(-np.square((points - centre) / (2 * depths.max())).sum(axis=1))
        centre = near @ points / near.sum()
    return centre
