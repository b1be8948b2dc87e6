"""Height from normals, beside a plain Poisson solve with pyamg, which keeps no depth steps."""

from functools import partial

import pytest

import fastps
from benchmarks.harness.cases import FeatureCase, feature_benchmark
from benchmarks.surfaces import SMOOTH, STEPPED, poisson, render


def with_pyamg(normals, mask):
    pyamg = pytest.importorskip("pyamg")
    return poisson(normals, mask, lambda a, b: pyamg.ruge_stuben_solver(a).solve(b, tol=1e-5, accel="cg"))


def setup(run, layers, size, noise, device):
    normals, _, mask = render(layers, size, noise=noise)
    return partial(run, normals, mask), size * size


def case(label, layers, size, noise=0.0, peer_size=None, long=False):
    implementations = {
        "fastps": partial(setup, fastps.height_map, layers, size, noise),
        "pyamg Ruge-Stuben with CG": partial(setup, with_pyamg, layers, peer_size or size, noise),
    }
    return FeatureCase("height_map", label, implementations, long=long)


test_height = feature_benchmark(
    case("4 MP masked and smooth; peer at 0.25 MP", SMOOTH["hills with a hole"], 2000, peer_size=500),
    case("0.25 MP noisy with steps", STEPPED["two balls on a floor"], 500, 0.03),
    case("4 MP masked and smooth", SMOOTH["hills with a hole"], 2000, long=True),
)
