"""What is made from a normal map, and the helpers for light, beside the NumPy that people write for them."""

from functools import partial

import numpy as np
import torch

import fastps
from benchmarks.harness.cases import FeatureCase, feature_benchmark
from benchmarks.surfaces import SMOOTH, render
from fastps.ops import project_environment, sh_basis
from fastps.ops.sh.basis import NORMS

DIRECTION = np.float32([0.48, 0.6, 0.64])


def relit(normals, albedo):
    return albedo * np.maximum(normals @ DIRECTION, 0)[..., None]


def gradients(normals, albedo):
    up = np.maximum(normals[..., 2], 0.05)
    return np.stack([-normals[..., 0] / up, -normals[..., 1] / up], axis=2)


def curvature(normals, albedo):
    """Unlike fastps's, it is wrong beside the mask's edge."""
    return (np.gradient(normals[..., 0], axis=1) - np.gradient(normals[..., 1], axis=0)) / 2


def basis(directions):
    x, y, z = np.moveaxis(directions, -1, 0)
    terms = [np.ones_like(x), y, z, x, x * y, y * z, 3 * z * z - 1, x * z, x * x - y * y]
    return np.stack(terms, axis=-1) * np.float32(NORMS)


def projected(directions, radiance):
    """Given each pixel's direction, and without its solid angle."""
    return basis(directions).reshape(-1, 9).T @ radiance.reshape(-1, 3)


def setup(run, side, device):
    normals = render(SMOOTH["hills with a hole"], side, noise=0.01)[0].astype(np.float32)
    return partial(run, normals, np.abs(normals)), side**2


def case(name, side, ours, peer, peer_name="NumPy"):
    runs = {"fastps": ours, peer_name: peer}
    return FeatureCase(name, f"{side}²", {label: partial(setup, run, side) for label, run in runs.items()})


test_maps = feature_benchmark(
    case("relight", 1401, partial(fastps.relight, direction=DIRECTION), relit),
    case("gradients", 1401, lambda normals, _: fastps.gradients(normals), gradients),
    case("curvature", 1401, lambda normals, _: fastps.curvature(normals), curvature),
    case(
        "mesh",
        501,
        lambda normals, albedo: fastps.mesh(normals, albedo=albedo),
        lambda normals, _: fastps.height_map(normals),
        "its height map alone",
    ),
    case(
        "sh_basis",
        1401,
        lambda normals, _: sh_basis(torch.from_numpy(normals)),
        lambda normals, _: basis(normals),
    ),
    case(
        "project_environment",
        701,
        lambda _, radiance: project_environment(torch.from_numpy(radiance).permute(2, 0, 1)[None]),
        projected,
    ),
)
