import numpy as np
import pytest
import torch
from scipy import ndimage

from fastps import InputError, curvature, gradients


def test_gradients_are_the_slopes_of_the_height(surfaces):
    normals, truth, mask = surfaces.render(surfaces.SMOOTH["hills with a hole"], 300)
    down, right = np.gradient(truth)
    slopes, inner = gradients(normals), ndimage.binary_erosion(mask)
    np.testing.assert_allclose(slopes[inner], np.dstack([right, -down])[inner], atol=1e-3)
    assert not slopes[~mask].any()


def test_gradients_stay_finite_at_grazing_normals():
    slopes = gradients([[[1.0, 0, 0], [0, -1, -1e-3], [np.nan, 0, 1]]])
    np.testing.assert_allclose(slopes, [[[-50, 0], [0, 50], [0, 0]]], rtol=1e-5)


def test_a_ball_s_curvature_holds_up_to_its_outline(surfaces):
    normals, _, mask = surfaces.render(surfaces.SMOOTH["ball"], 300)
    radius = 0.9 * 150 * 0.1
    np.testing.assert_allclose(curvature(normals, pixel_size=0.1) * radius, mask, atol=1e-2)
    np.testing.assert_allclose(
        curvature(normals * [-1, -1, 1], pixel_size=0.1) * radius, -1 * mask, atol=2e-2
    )
    np.testing.assert_allclose(
        curvature(normals, pixel_size=0.1, kind="gaussian") * radius**2, mask, atol=2e-2
    )


def test_a_saddle(surfaces, device):
    normals = torch.tensor(surfaces.render([lambda x, y: x * y], 101)[0], device=device)
    assert curvature(normals)[50, 50].item() == pytest.approx(0, abs=1e-6)
    assert curvature(normals, pixel_size=2 / 101, kind="gaussian")[50, 50].item() == pytest.approx(-1, 1e-3)
    with pytest.raises(InputError, match="kind"):
        curvature(normals, kind="total")
