"""The kernel behind "lstsq", "robust" and every method's albedo."""

import numpy as np
import pytest
import torch

import fastps
from fastps.arrays.frames import Frames
from fastps.evaluation.metrics import angular_error
from fastps.stereo import lambertian
from fastps.stereo.methods import METHODS
from fastps.stereo.rig import as_rig
from fastps.synth.card import render_card


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("source", ["plain", "robust", "given"])
@pytest.mark.parametrize("distance", [None, 2])
@pytest.mark.parametrize(
    ("count", "size", "channels"), [(3, (1, 1), 1), (4, (9, 5), 3), (9, (13, 67), 3), (6, (13, 20), 1)]
)
def test_the_kernel_equals_its_reference(count, size, channels, distance, source, device):
    rng = np.random.default_rng(1)
    scene = render_card(count, size, gloss=1, distance=distance and distance * max(size) / size[1])
    stored = scene.images[..., :channels] + rng.normal(0, 0.01, (count, *size, channels)).astype(np.float32)
    stored[:, 7:8] = 0
    stored[1, 8:9, ::3] = np.nan
    mask = torch.tensor(rng.random(size) < 0.8)
    mask[0, 0], mask[2:5] = True, False
    normals = torch.tensor(scene.normals * 3).float().permute(2, 0, 1)
    normals[:, 5:6], normals[:, 6:7] = torch.nan, 0
    rows = slice(size[0] // 9, None)

    def run(function, device):
        given = normals[:, rows].to(device) if source == "given" else None
        band = Frames(stored, device=device).crop(rows)
        outputs = function(band, as_rig(scene.lights), mask[rows], given, robust=source == "robust")
        return [output.cpu() for output in outputs]

    torch.testing.assert_close(
        run(lambertian.fit, "cpu"), run(lambertian.reference, device), atol=2e-3, rtol=1e-3
    )


@pytest.fixture
def spoiled():
    return render_card(gloss=3, shadows=True)


@pytest.mark.parametrize("exposure", [1e-30, 1, 1e30])
def test_robust_is_exact_on_a_matte_surface_at_any_exposure(matte, exposure):
    result = fastps.reconstruct(matte.images * exposure, matte.lights, method="robust")
    np.testing.assert_allclose(result.normals, matte.normals, atol=1e-4)
    np.testing.assert_allclose(result.albedo / exposure, matte.albedo, atol=1e-4)


def test_robust_sees_past_highlights_and_shadows(spoiled):
    plain, robust = (
        angular_error(
            fastps.reconstruct(spoiled.images, spoiled.lights, method=name).normals, spoiled.normals
        )
        for name in ("lstsq", "robust")
    )
    assert robust.mean() < 2.5 < 15 < plain.mean()


@pytest.mark.parametrize("method", METHODS)
def test_albedo_is_free_of_highlights_and_shadows(spoiled, method):
    result = fastps.reconstruct(spoiled.images, spoiled.lights, method=method)
    shading = np.einsum("kn,hwn->khw", spoiled.lights, result.normals).clip(0)[..., None]
    unweighted = (shading * spoiled.images).sum(0) / np.square(shading).sum(0)
    found, plain = (np.abs(each / spoiled.albedo - 1).mean() for each in (result.albedo, unweighted))
    assert found < (0.75 if method == "lstsq" else 0.25) * plain
