"""Reading a capture and calibrating its lights, beside the loops that people write for them."""

import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fastps
from benchmarks.harness.cases import FeatureCase, feature_benchmark
from fastps.io.lights.files import format_lp
from fastps.io.writers.encoding import quantize, write_image

imagecodecs = pytest.importorskip("imagecodecs")


def ball(height, width):
    return width / 4, height / 4, height / 10


@cache
def capture(count, height, width, suffix, dtype):
    """A folder of grainy frames with a mirror ball in them; it lasts until the process ends."""
    folder = tempfile.TemporaryDirectory()
    rows, columns = np.ogrid[:height, :width]
    x, y, radius = ball(height, width)
    grain = np.random.default_rng(0).normal(0.4, 0.02, (height, width, 1)).astype(np.float32)
    scene = quantize(
        grain * np.float32([1, 0.8, 0.6]) * (np.hypot(columns - x, rows - y) > radius)[..., None], dtype
    )
    tilts = np.arange(count) * 2 * np.pi / count
    names = [f"{index:03}{suffix}" for index in range(count)]
    for name, tilt in zip(names, tilts, strict=True):
        frame, size = scene.copy(), int(radius / 15)
        row, column = int(y - 0.4 * radius * np.sin(tilt)), int(x + 0.4 * radius * np.cos(tilt))
        frame[row - size : row + size, column - size : column + size] = np.iinfo(dtype).max
        write_image(Path(folder.name, name), frame)
    Path(folder.name, "lights.lp").write_text(format_lp(names, [[np.cos(t), np.sin(t), 1] for t in tilts]))
    return folder


def read_in_a_loop(decode, folder):
    rows = np.loadtxt(folder / "lights.lp", str, skiprows=1)
    return np.stack([decode(folder / name) for name in rows[:, 0]]), rows[:, 1:].astype(np.float32)


def with_imagecodecs(path):
    decoders = {".png": imagecodecs.png_decode, ".tif": imagecodecs.tiff_decode}
    return decoders.get(path.suffix, imagecodecs.jpeg8_decode)(path.read_bytes())


def with_pillow(path):
    with Image.open(path) as image:
        return np.asarray(image)


def brightest_pixels(folder, circle):
    """The usual script: the centroid of the brightest pixels around the ball, with no other checks."""
    x, y, radius = map(int, circle)
    spots = []
    for path in sorted(folder.glob("*.jpg")):
        grey = with_imagecodecs(path)[y - radius : y + radius, x - radius : x + radius].mean(axis=2)
        spots.append(np.argwhere(grey > 0.9 * grey.max()).mean(axis=0) / radius - 1)
    down, right = np.transpose(spots)
    toward = np.sqrt(1 - down**2 - right**2)
    return 2 * toward[:, None] * np.stack([right, -down, toward], axis=1) - [0, 0, 1]


def case(name, size, files, runs):
    def setup(run, device):
        return partial(run, Path(capture(*files).name)), np.prod(files[:3]).item()

    return FeatureCase(name, size, {label: partial(setup, run) for label, run in runs.items()})


def reading(size, *files):
    runs = {"fastps": fastps.load_capture, "imagecodecs loop": partial(read_in_a_loop, with_imagecodecs)}
    if files[-1] == np.uint8:  # Pillow would reduce 16-bit colour to 8 bits
        runs["Pillow loop"] = partial(read_in_a_loop, with_pillow)
    return case("load_capture", size, files, runs)


def calibrating(size, *files):
    runs = {"fastps": fastps.calibrate, "imagecodecs and NumPy loop": brightest_pixels}
    circle = ball(*files[1:3])
    return case("calibrate", size, files, {label: partial(run, circle=circle) for label, run in runs.items()})


test_captures = feature_benchmark(
    reading("12 JPEGs of 0.3 MP", 12, 480, 640, ".jpg", np.uint8),
    reading("12 JPEGs of 6 MP", 12, 2000, 3000, ".jpg", np.uint8),
    reading("24 16-bit PNGs of 0.3 MP", 24, 512, 612, ".png", np.uint16),
    reading("12 16-bit TIFFs of 2 MP", 12, 1201, 1603, ".tif", np.uint16),
    calibrating("12 JPEGs of 6 MP", 12, 2000, 3000, ".jpg", np.uint8),
)
