"""`lstsq` and `robust` through `fastps.reconstruct`, beside NumPy finding normals and albedo."""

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


def with_fastps(images, lights, method="lstsq"):
    return fastps.reconstruct(images, lights, method=method)


def with_numpy(solve, images, lights):
    """The textbook solution. Its albedo, unlike fastps's, keeps highlights and shadows."""
    count, height, width = images.shape[:3]
    scaled = solve(lights, images.reshape(count, -1).astype(np.float32, copy=False))
    colour = scaled.reshape(3, height, width, 3) if images.ndim == 4 else None
    grey = scaled.reshape(3, height, width) if colour is None else colour @ LUMA
    albedo = np.sqrt(np.einsum("nhw,nhw->hw", grey, grey))
    grey /= np.maximum(albedo, 1e-20)
    return np.moveaxis(grey, 0, -1), albedo if colour is None else np.einsum("nhw,nhwc->hwc", grey, colour)


def with_numpy_irls(images, lights, rounds=6):
    """Least squares with Cauchy's weights, in as many rounds as `robust` has."""
    values = images.reshape(len(images), -1, 3).astype(np.float32)
    grey = values @ LUMA
    grey /= grey.mean(0)
    products = (lights[:, :, None] * lights[:, None]).reshape(-1, 9).T
    scaled = np.linalg.pinv(lights) @ grey
    for _ in range(rounds):
        weights = 1 / (1 + np.square((grey - lights @ scaled) * 10))
        x, y, z = (products @ weights).reshape(3, 3, -1)
        # Cramer's rule on whole planes is several times as fast as numpy.linalg.solve.
        adjugate = np.stack([np.cross(*pair, axis=0) for pair in ((y, z), (z, x), (x, y))])
        scaled = np.einsum("ijp,jp->ip", adjugate, lights.T @ (weights * grey)) / (adjugate[0] * x).sum(0)
    normals = scaled / np.linalg.norm(scaled, axis=0)
    shading = np.maximum(lights @ normals, 0)
    weights *= shading
    return normals.T, np.einsum("kp,kpc->pc", weights, values) / ((weights * shading).sum(0)[:, None] + 1e-9)


def with_numpy_near(images, rig):
    """Least squares under near lights: each pixel has its own normal equations."""
    rows, columns = np.indices(images.shape[1:], np.float32)
    points = np.stack([columns - columns.mean(), rows.mean() - rows, 0 * rows]) * np.float32(rig.pixel_size)
    toward = rig.positions[..., None, None] - points
    squared = np.einsum("knhw,knhw->khw", toward, toward)
    toward /= np.sqrt(squared)[:, None]
    x, y, z = np.einsum("kihw,kjhw->ijhw", toward, toward)
    adjugate = np.stack([np.cross(*pair, axis=0) for pair in ((y, z), (z, x), (x, y))])
    scaled = np.einsum("ijhw,jhw->ihw", adjugate, np.einsum("knhw,khw->nhw", toward, images * squared))
    length = np.linalg.norm(scaled, axis=0)
    return scaled / length, length / (adjugate[0] * x).sum(0)


def near(run, shape, device):
    images, lights = capture(shape, np.uint8)
    return partial(run, images, fastps.NearLights(2 * lights, 1 / 1000)), shape[1] * shape[2]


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


def robust_case(size, shape, dtype):
    band = (shape[0], 16, *shape[2:])  # which stays in the cache, as NumPy needs
    return FeatureCase(
        "robust",
        size,
        {
            "fastps": partial(setup, partial(with_fastps, method="robust"), shape, dtype),
            "NumPy reweighting": partial(setup, with_numpy_irls, band, dtype),
        },
    )


test_lstsq = feature_benchmark(
    case("4 lights, 5 MP grey float32", (4, 2048, 2448), np.float32),
    case("10 lights, 1 MP RGB uint8", (10, 1000, 1000, 3), np.uint8),
    case("96 lights, 0.3 MP RGB uint16", (96, 512, 612, 3), np.uint16),
    case("3 lights, 1 MP grey float64", (3, 997, 1003), np.float64),
    case("300 lights, 0.1 MP grey uint8", (300, 301, 333), np.uint8),
    case("4 lights, 128² grey uint8", (4, 128, 128), np.uint8),
    FeatureCase(
        "lstsq",
        "8 near lights, 1 MP grey uint8",
        {
            "fastps": partial(near, with_fastps, (8, 1000, 1000)),
            "NumPy normal equations": partial(near, with_numpy_near, (8, 16, 1000)),
        },
    ),
    robust_case("10 lights, 1 MP RGB uint8", (10, 1000, 1000, 3), np.uint8),
    robust_case("96 lights, 0.3 MP RGB uint16", (96, 512, 612, 3), np.uint16),
)
