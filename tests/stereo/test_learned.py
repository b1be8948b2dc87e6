"""The shipped networks, through `fastps.reconstruct`."""

import numpy as np
import pytest
import torch

import fastps
from fastps.evaluation.metrics import angular_error
from fastps.stereo import learned
from fastps.stereo.masks import spread_over
from fastps.stereo.networks import build_network
from fastps.synth.demo import demo_capture
from fastps.weights import Record, save_weights


@pytest.fixture(params=["mosaic", "refine"])
def method(request):
    return request.param


@pytest.fixture(scope="module")
def scene():
    return demo_capture(96)


def solve(scene, method, images=None, lights=None):
    images, lights = scene.images if images is None else images, scene.lights if lights is None else lights
    return fastps.reconstruct(images, lights, mask=scene.mask, method=method)


def apart(scene, one, other):
    return angular_error(one.normals, other.normals)[scene.mask].mean()


def solve_with(scene, method, **settings):
    reconstructor = fastps.Reconstructor(scene.lights, method=method)
    vars(reconstructor._solver).update(settings)
    return reconstructor(scene.images, mask=scene.mask).normals


@pytest.mark.parametrize(("lights", "share"), [(3, 1.0), (12, 0.7), (300, 0.6)])
def test_beats_least_squares_on_any_rig(method, lights, share):
    scene = demo_capture(48, lights)
    assert apart(scene, solve(scene, method), scene) < share * apart(scene, solve(scene, "lstsq"), scene)


def test_the_order_of_the_lights_does_not_matter(scene, method):
    order = np.random.default_rng(0).permutation(len(scene.lights))
    assert (
        apart(scene, solve(scene, method), solve(scene, method, scene.images[order], scene.lights[order]))
        < 0.1
    )


@pytest.mark.parametrize("exposure", [1e-9, 0.37, 1e9])
def test_exposure_does_not_matter(scene, method, exposure):
    assert apart(scene, solve(scene, method), solve(scene, method, scene.images * np.float32(exposure))) < 0.1


def test_a_grey_capture_equals_its_colourless_rgb(scene, method):
    grey = scene.images.mean(3)
    assert apart(scene, solve(scene, method, grey), solve(scene, method, np.stack([grey] * 3, 3))) < 0.1


def test_a_wild_pixel_spoils_only_its_neighbourhood(scene, method):
    images = scene.images.copy()
    row, column = spread_over(torch.from_numpy(scene.mask), scene.mask.shape, learned.SAMPLES)[:, 100]
    images[0, row, column] = 3e38
    change = angular_error(solve(scene, method).normals, solve(scene, method, images).normals)
    assert np.median(change[scene.mask]) < 0.2


def test_wrong_gains_are_found(scene, method):
    gains = np.ones(len(scene.lights), np.float32)
    gains[[2, 7]] = 1.3
    found = solve(scene, method, scene.images * gains[:, None, None, None]).gains / solve(scene, method).gains
    assert found[[2, 7]].min() > 1.12 * np.median(found)


def test_windows_leave_no_seams(scene, method):
    whole = solve_with(scene, method)
    overlapped, abutting = (
        angular_error(whole, solve_with(scene, method, tile=48, **overlap))[scene.mask]
        for overlap in ({}, {"overlap": 0})
    )
    assert overlapped.mean() < 0.1
    assert np.quantile(overlapped, 0.99) < np.quantile(abutting, 0.99) / 3


def test_windows_off_the_mask_are_not_computed(method, matte):
    mask = torch.zeros(1500, 1500, dtype=torch.bool)
    mask[0, 0] = mask[-1, -1] = True
    shares = []
    images = torch.ones(6, 1, 1).expand(-1, 1500, 1500)
    fastps.reconstruct(images, matte.lights, mask=mask, method=method, progress=shares.append)
    assert len(shares) == 2 + 1  # one report a window, and one at the end
    assert shares == sorted(shares)


@pytest.mark.parametrize("size", [(1, 1), (2, 301), (37, 5)])
@pytest.mark.parametrize("value", [0, 1])
def test_tiny_and_black_captures_give_unit_normals(method, matte, size, value):
    result = fastps.reconstruct(np.full((6, *size), value, np.uint8), matte.lights, method=method)
    np.testing.assert_allclose(np.linalg.norm(result.normals, axis=2), np.ones(size), atol=1e-5)
    assert np.isfinite(result.albedo).all()


def test_the_callers_random_numbers_are_left_alone(method, matte):
    state = torch.get_rng_state()
    fastps.reconstruct(matte.images, matte.lights, method=method)
    assert torch.equal(state, torch.get_rng_state())


def test_uncertainty_ranks_the_errors_and_has_their_size(scene):
    result = solve(scene, "refine")
    errors, expected = (
        angular_error(result.normals, scene.normals)[scene.mask],
        result.uncertainty[scene.mask],
    )
    assert errors[expected >= np.quantile(expected, 0.9)].mean() > 2 * errors.mean()
    assert 0.5 < expected.mean() / errors.mean() < 2


def test_the_paper_configuration_reconstructs_from_users_weights(tmp_path, matte):
    record = Record("mosaic", {"configuration": "paper"})
    save_weights(tmp_path / "w", build_network("mosaic", "paper").state_dict(), record)
    result = fastps.reconstruct(
        matte.images[:, :3, :18], matte.lights, method="mosaic", weights=tmp_path / "w"
    )
    np.testing.assert_allclose(np.linalg.norm(result.normals, axis=2), np.ones((3, 18)), atol=1e-5)


def test_the_callers_torch_settings_do_not_matter(scene, method):
    expected = solve(scene, method)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            found = solve(scene, method)
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_array_equal(found.normals, expected.normals)
