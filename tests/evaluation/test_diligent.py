import numpy as np
import pytest
from scipy.io import savemat

from fastps import InputError
from fastps.evaluation import diligent
from fastps.evaluation.metrics import angular_error


@pytest.mark.parametrize("degrees", [0, 0.001, 30, 90, 179])
def test_angular_error(degrees):
    turned = 5 * np.float32([np.sin(np.radians(degrees)), 0, np.cos(np.radians(degrees))])
    assert angular_error(turned, np.float32([0, 0, 1])) == pytest.approx(degrees, rel=1e-5)


def test_scores_are_the_mean_over_seeded_draws(matte, capture_folder):
    # With the intensities withheld each draw has its own error, which NumPy works out here.
    grey = (matte.images * matte.intensities[:, None, None])[:, matte.mask] @ [0.2989, 0.587, 0.114]
    draws = [np.random.default_rng(trial).choice(6, 4, replace=False) for trial in range(3)]
    solved = [np.linalg.lstsq(matte.lights[draw], grey[draw])[0].T for draw in draws]
    expected = np.mean([angular_error(normals, matte.normals[matte.mask]) for normals in solved])
    scores = diligent.evaluate(
        capture_folder, method="lstsq", light_counts=[4], trials=3, withhold_intensities=True
    )
    assert expected > 1
    assert scores.rows == {"pot": [pytest.approx(expected, abs=0.01)]}


def test_draws_in_one_plane_are_passed_over():
    lights = np.array([[0.6, 0, 0.8], [0, 0, 1], [-0.6, 0, 0.8], [0.8, 0, 0.6], [0, 0.6, 0.8]])
    draws = diligent.draw_lights(lights, 3, 10, "rig")
    assert len(draws) == 10
    assert all(4 in draw for draw in draws)


@pytest.mark.parametrize("variables", [{"Normal_gt": np.ones((2, 2, 3))}, {"other": 1}])
def test_unusable_truth_is_named(capture_folder, variables):
    savemat(capture_folder / "Normal_gt.mat", variables)
    with pytest.raises(InputError, match=r"Normal_gt\.mat: "):
        diligent.evaluate(capture_folder, method="lstsq")
