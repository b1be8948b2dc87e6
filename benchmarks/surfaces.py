"""Surfaces with known heights and exact normals, and the plain Poisson solve that height is compared with.

`python -m benchmarks.surfaces` prints the table of errors in docs/height.md.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

import fastps


def floor(x, y):
    return 0 * x


def ball(cx, cy, cz, radius):
    return lambda x, y: cz + np.sqrt(radius**2 - (x - cx) ** 2 - (y - cy) ** 2)


def only(inside, z):
    return np.where(inside, z, np.nan)


def hills(x, y):
    z = 0.3 * np.exp(-6 * ((x - 0.3) ** 2 + y**2)) + 0.08 * np.sin(5 * x) * np.cos(7 * y) + 0.1 * y
    return only((np.hypot(x, y) < 0.98) & (np.hypot(x + 0.4, y) > 0.15), z)


# Each is layers of z(x, y) over [-1, 1]², NaN where a layer is absent. The nearest is seen.
SMOOTH = {"hills with a hole": [hills], "ball": [ball(0, 0, 0, 0.9)]}
STEPPED = {
    "tear": [lambda x, y: (x > 0.013) * 0.5 * np.maximum(y + 0.3, 0) ** 2 + 0.05 * np.sin(3 * x)],
    "trench": [lambda x, y: (abs(y) < 0.4) * -0.4 * np.maximum(x + 0.3, 0)],
    "tent": [floor, lambda x, y: only(abs(y) < 0.5, 0.6 - abs(x))],
    "ramp": [floor, lambda x, y: only((abs(x) < 0.5) & (abs(y) < 0.4), 0.5 * x + 0.25)],
    "ball in a slope": [lambda x, y: 0.6 * x, ball(0, 0, 0, 0.55)],
    "two balls on a floor": [floor, ball(-0.25, 0, -0.1, 0.6), ball(0.25, 0.1, 0.25, 0.4)],
    "leaning pipe": [floor, lambda x, y: only(y < 0.7, 0.45 * (y + 0.3) + np.sqrt(0.09 - x * x))],
}


def render(layers, size, *, turn=0.0, noise=0.0):
    """Normals, heights in pixels and a mask. `noise` is added to each component of the normals."""
    centres = (np.arange(size) + 0.5) * 2 / size - 1
    x, y, nudge = centres[None], -centres[:, None], 1e-7

    def nearest(x, y):
        turned = x * np.cos(turn) + y * np.sin(turn), y * np.cos(turn) - x * np.sin(turn)
        with np.errstate(invalid="ignore"):
            return np.fmax.reduce([layer(*turned) for layer in layers])

    z = nearest(x, y)
    normals = np.dstack([z - nearest(x + nudge, y), z - nearest(x, y + nudge), np.full_like(z, nudge)])
    mask = np.isfinite(normals).all(axis=2)
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    if noise:
        normals += np.random.default_rng(0).normal(0, noise, normals.shape)
    return np.nan_to_num(normals).astype(np.float32), np.where(mask, z * size / 2, 0), mask


def relative_error(heights, truth, mask):
    """The RMS error after the best shift, as a share of the true range."""
    return float(np.std((heights - truth)[mask]) / np.ptp(truth[mask]))


def poisson(normals, mask, solve=spsolve):
    """Least squares on the mean slope of each two neighbours, over a mask in one piece."""
    slopes = normals[..., :2] / np.maximum(normals[..., 2:], 0.05)
    index = mask.cumsum().reshape(mask.shape).astype(np.int32) - 1
    starts, ends, rises = [], [], []
    for first, second, axis, sign in (np.s_[:, :-1], np.s_[:, 1:], 0, -1), (np.s_[:-1], np.s_[1:], 1, 1):
        both = mask[first] & mask[second]
        starts.append(index[first][both])
        ends.append(index[second][both])
        rises.append(sign / 2 * (slopes[..., axis][first][both] + slopes[..., axis][second][both]))
    columns = np.stack([np.concatenate(starts), np.concatenate(ends)], axis=1).ravel()
    pointers = np.arange(0, len(columns) + 1, 2, dtype=np.int32)
    differences = sparse.csr_array((np.tile([-1.0, 1.0], len(columns) // 2), columns, pointers))
    laplacian = (differences.T @ differences).tocsr()
    laplacian[0, 0] += 1  # fixes the free constant
    heights = np.zeros(mask.shape)
    heights[mask] = solve(laplacian, differences.T @ np.concatenate(rises))
    return heights


if __name__ == "__main__":
    print("| Surface | fastps | Poisson | fastps, noisy | Poisson, noisy |\n|---|---|---|---|---|")
    for name, layers in (SMOOTH | STEPPED).items():
        errors = []
        for noise in 0, 0.03:
            normals, truth, mask = render(layers, 400, turn=0.7, noise=noise)
            errors += [relative_error(f(normals, mask), truth, mask) for f in (fastps.height_map, poisson)]
        print(f"| {name.capitalize()} |", *(f"{100 * error:.2f} |" for error in errors))
