"""Captures whose frames tell which light they belong to, so that any wrong pairing shows."""

import numpy as np
import pytest

import fastps
from fastps.io.writers.encoding import write_image


class Lab:
    """Frame k is flat, at the level 10 * (k + 1)."""

    def __init__(self, root):
        self.root = root
        tilts = np.arange(12) * 2.4
        self.lights = np.stack([0.6 * np.cos(tilts), 0.6 * np.sin(tilts), np.full(12, 0.8)], axis=1)

    def frames(self, pattern, numbers=range(12)):
        """Writes frames under names made from a pattern, and returns those names."""
        paths = [self.root / pattern.format(number) for number in numbers]
        for index, path in enumerate(paths):
            self.image(path, 10 * (index + 1))
        return [path.name for path in paths]

    def image(self, name, level=255):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        write_image(self.root / name, np.full((6, 8), level, np.uint8))

    def text(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(text.encode())
        return self.root / name

    def rows(self, names=("",) * 12, order=None):
        order = range(len(names)) if order is None else order
        return "".join(f"{names[k]} {' '.join(f'{x:.5f}' for x in self.lights[k])}\n" for k in order)

    def lp(self, name, names, order=None):
        return self.text(name, f"{len(order or names)}\n{self.rows(names, order)}")

    def load(self, path="c", expected=range(12), **options):
        """Loads a capture, and checks that it has the expected frames, each under its own light."""
        capture = fastps.load_capture(self.root / path, **options)
        shown = np.rint(capture.stored_images.mean(axis=(1, 2)) / 10).astype(int) - 1
        assert sorted(shown) == list(expected)
        np.testing.assert_allclose(capture.lights, self.lights[shown], atol=1e-4)
        return capture

    def refuses(self, message, path="c", **options):
        with pytest.raises(fastps.InputError, match=message):
            fastps.load_capture(self.root / path, **options)


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)
