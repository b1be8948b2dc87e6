"""Least squares through `fastps.reconstruct`, beside NumPy finding normals and albedo in the same arrays."""

from functools import partial

import numpy as np

import fastps
from benchmarks.harness.cases import FeatureCase, feature_benchmark

LUMA = np.float32([0.2989, 0.587, 0.114])


def capture(shape, dtype):
    rng = np.random.default_rng(0)
    lights = rng.normal([0, 0, 2], 0.7, (shape[0], 3))
    lights /= np.linalg.norm(lights, axis=1, keepdims=True)
    return rng.integers(1, 256, shape, np.uint8).astype(dtype), lights.astype(np.float32)


def with_fastps(images, lights):
    return fastps.reconstruct(images, lights, method="lstsq")


def with_numpy(solve, images, lights):
    """The textbook solution. Its albedo, unlike fastps's, skips the second pass that leaves out shadows."""
    count, height, width = images.shape[:3]
    scaled = solve(lights, images.reshape(count, -1).astype(np.float32, copy=False))
    colour = scaled.reshape(3, height, width, 3) if images.ndim == 4 else None
    grey = scaled.reshape(3, height, width) if colour is None else colour @ LUMA
    albedo = np.sqrt(np.einsum("nhw,nhw->hw", grey, grey))
    grey /= np.maximum(albedo, 1e-20)
    return np.moveaxis(grey, 0, -1), albedo if colour is None else np.einsum("nhw,nhwc->hwc", grey, colour)


def setup(run, shape, dtype, device):
    return partial(run, *capture(shape, dtype)), shape[1] * shape[2]


def prepared(shape, dtype, device):
    images, lights = capture(shape, dtype)
    return partial(fastps.Reconstructor(lights, method="lstsq"), images), shape[1] * shape[2]


def case(size, shape, dtype):
    pinv = partial(with_numpy, lambda lights, values: np.linalg.pinv(lights) @ values)
    lstsq = partial(with_numpy, lambda lights, values: np.linalg.lstsq(lights, values)[0])
    band = (shape[0], 64, *shape[2:])
    return FeatureCase(
        "lstsq",
        size,
        {
            "fastps": partial(setup, with_fastps, shape, dtype),
            "fastps.Reconstructor": partial(prepared, shape, dtype),
            "NumPy pseudo-inverse": partial(setup, pinv, shape, dtype),
            "numpy.linalg.lstsq": partial(setup, lstsq, band, dtype),
        },
    )


test_lstsq = feature_benchmark(
    case("4 lights, 5 MP grey float32", (4, 2048, 2448), np.float32),
    case("10 lights, 1 MP RGB uint8", (10, 1000, 1000, 3), np.uint8),
    case("96 lights, 0.3 MP RGB uint16", (96, 512, 612, 3), np.uint16),
    case("4 lights, 128² grey uint8", (4, 128, 128), np.uint8),
)
