import doctest
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import fastps
from fastps.evaluation.metrics import angular_error
from fastps.stereo import reconstruction
from fastps.stereo.masks import spread_over


def lstsq(*arguments, **options):
    return fastps.reconstruct(*arguments, method="lstsq", **options)


def test_least_squares_recovers_a_matte_surface(matte, device):
    result = lstsq(matte.images, matte.lights, mask=matte.mask, device=device)
    np.testing.assert_allclose(result.normals, matte.normals * matte.mask[..., None], atol=1e-5)
    np.testing.assert_allclose(result.albedo, matte.albedo * matte.mask[..., None], atol=1e-5)
    assert result.normals.dtype == result.albedo.dtype == np.float32
    assert result.uncertainty is None


def test_least_squares_agrees_with_numpy_on_noise(matte):
    images = np.random.default_rng(0).random((len(matte.lights), 9, 11))
    scaled = np.linalg.lstsq(matte.lights, images.reshape(len(images), -1))[0].T.reshape(9, 11, 3)
    result = lstsq(images, matte.lights)
    assert angular_error(result.normals, scaled).max() < 1e-2
    assert result.albedo.shape == (9, 11)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("convert", "degrees"),
    [
        (lambda a: (a * 255).round().astype(np.uint8), 1.5),
        (lambda a: (a * 65535).round().astype(np.uint16), 0.01),
        (lambda a: (a * 65535).round().astype(np.int64), 0.01),
        (lambda a: a.astype(np.float16), 0.2),
        (lambda a: a.astype(np.longdouble), 0.01),
        (lambda a: a * 1e-30, 0.01),
        (lambda a: a * 1e30, 0.01),
        (lambda a: a[:, ::-1].copy()[:, ::-1], 0.01),
        (lambda a: a[..., 1], 0.01),
        (lambda a: a[..., :1], 0.01),
        (lambda a: torch.tensor(a, requires_grad=True), 0.01),
        (lambda a: torch.tensor(a).bfloat16(), 1.5),
        (lambda a: list(torch.tensor(a)), 0.01),
        (np.asfortranarray, 0.01),
        (read_only, 0.01),
        (list, 0.01),
    ],
)
def test_images_as_users_hold_them(matte, convert, degrees):
    result = lstsq(convert(matte.images), (matte.lights * 7).tolist())
    assert angular_error(np.array(result.normals.tolist()), matte.normals).max() < degrees


def test_tensors_come_back_as_tensors_on_their_device(matte, device):
    images, lights, mask = (torch.tensor(a, device=device) for a in (matte.images, matte.lights, matte.mask))
    result = lstsq(images, lights, mask=mask)
    assert result.normals.device == result.albedo.device == images.device
    assert result.normals.shape == images.shape[1:]


@pytest.mark.parametrize("shape", [(-1,), (-1, 1), (-1, 3)])
def test_intensities_are_divided_out(matte, shape):
    count = len(matte.lights)
    intensities = np.linspace(0.5, 2, count * 3 if shape == (-1, 3) else count).reshape(shape)
    images = matte.images * intensities.reshape(count, 1, 1, -1)
    for result in (
        lstsq(images, matte.lights, intensities=intensities),
        fastps.Reconstructor(matte.lights, method="lstsq")(images, intensities=intensities),
    ):
        np.testing.assert_allclose(result.albedo, matte.albedo, atol=1e-5)


def test_dead_pixels_stay_finite_and_spare_their_neighbours(matte):
    images = matte.images.copy()
    images[:, 0, 0], images[:, 0, 1], images[2, 0, 2], images[3, 0, 3] = 0, np.nan, np.inf, -np.inf
    result = lstsq(images, matte.lights)
    np.testing.assert_allclose(np.linalg.norm(result.normals, axis=2), 1, atol=1e-6)
    assert np.isfinite(result.albedo).all()
    assert result.normals[0, :2].tolist() == [[0, 0, 1]] * 2
    np.testing.assert_allclose(result.normals[:, 4:], matte.normals[:, 4:], atol=1e-5)


@pytest.mark.parametrize(
    "convert", [lambda m: m * np.uint8(255), lambda m: np.dstack([m] * 3) * 1.0, np.ndarray.tolist]
)
def test_masks_as_users_hold_them(matte, convert):
    result = lstsq(matte.images, matte.lights, mask=convert(matte.mask))
    np.testing.assert_array_equal(result.normals.any(axis=2), matte.mask)


def test_results_of_one_reconstructor_do_not_share_memory(matte):
    solve = fastps.Reconstructor(matte.lights, method="lstsq")
    images = np.tile(matte.images[..., 0], (1, 20, 20))  # large enough for recycled output memory
    first = solve(images).normals
    kept = first.copy()
    solve(images[::-1])
    np.testing.assert_array_equal(first, kept)


def test_a_network_s_estimate_is_cleaned_and_its_gains_reach_the_albedo(matte, monkeypatch):
    gains = torch.linspace(0.7, 1.3, len(matte.lights))
    estimate = torch.tensor(np.dstack([3 * matte.normals, np.full(matte.mask.shape, np.radians(4))])).float()
    estimate[~matte.mask] = torch.nan
    solver = "fastps.stereo.learned.LearnedSolver"
    monkeypatch.setattr(f"{solver}.survey", lambda *_: SimpleNamespace(log_gains=gains.log()[None]))
    monkeypatch.setattr(f"{solver}.estimate", lambda *_: [(slice(0, 24), estimate.permute(2, 0, 1)[None])])
    images = matte.images * gains.numpy()[:, None, None, None]
    result = fastps.reconstruct(images, matte.lights, mask=matte.mask, method="refine", device="cpu")
    np.testing.assert_allclose(result.normals, matte.normals * matte.mask[..., None], atol=1e-5)
    np.testing.assert_allclose(result.albedo, matte.albedo * matte.mask[..., None], atol=1e-5)
    np.testing.assert_allclose(result.uncertainty, 4 * matte.mask, atol=1e-5)


@pytest.mark.usefixtures("instruction_set")
def test_samples_are_spread_evenly_over_a_mask():
    mask = np.random.default_rng(0).random((37, 51)) < 0.3
    mask[5:20] = False
    rows, columns = spread_over(torch.from_numpy(mask), mask.shape, int(mask.sum()))
    np.testing.assert_array_equal([rows, columns], mask.nonzero())


def with_row(array, row):
    return np.vstack([array[:2], [row], array[3:]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: {"images": s.images[1:]}, "images: .* 5 images, but there are 6 lights"),
        (lambda s: {"images": s.images.transpose(0, 3, 1, 2)}, r"images: expected the shape \(K, H, W\)"),
        (lambda s: {"images": s.images[:, :0]}, "images: expected the shape"),
        (lambda s: {"images": [*s.images[1:], s.images[0, 1:]]}, "images: the items differ in size"),
        (lambda s: {"images": "a/folder"}, "images: expected an array"),
        (lambda s: {"images": s.images > 0}, "images: .* not booleans"),
        (lambda s: {"lights": None}, "lights: give the light directions"),
        (lambda s: {"lights": s.lights.T}, "lights: expected one row of x, y, z"),
        (lambda s: {"lights": s.lights[:2]}, "lights: 2 lights cannot determine a normal"),
        (lambda s: {"lights": np.tile(s.lights, (700, 1))}, "lights: .* past the limit"),
        (lambda s: {"lights": with_row(s.lights, [0, np.nan, 1])}, "lights, row 2: .* not finite"),
        (lambda s: {"lights": with_row(s.lights, [0, 0, 0])}, "lights, row 2: .* zero"),
        (lambda s: {"lights": s.lights * [1, 0, 1]}, "lights: .* one plane"),
        (lambda s: {"lights": -s.lights}, "lights: every light is behind"),
        (lambda s: {"intensities": [1, 1, 0, 1, 1, 1]}, "intensities, row 2: .* not a positive"),
        (lambda s: {"intensities": [1, 1]}, "intensities: has 2 intensities, but there are 6"),
        (lambda s: {"mask": s.mask.T}, "mask: has the shape"),
        (lambda s: {"mask": s.mask & False}, "mask: the mask is empty"),
        (lambda s: {"method": "magic"}, "method: 'magic' is not one of"),
        (lambda s: {"weights": "w.safetensors"}, "lstsq takes no weights"),
        (lambda s: {"device": "cuda:99"}, "device 'cuda:99' cannot be used"),
        (lambda s: {"device": "gpu"}, "device 'gpu' cannot be used: expected cpu, cuda"),
    ],
)
def test_mistakes_name_the_argument_and_the_cause(matte, change, message):
    with pytest.raises(fastps.InputError, match=message):
        fastps.reconstruct(
            **{"images": matte.images, "lights": matte.lights, "method": "lstsq", **change(matte)}
        )


def test_the_docstrings_examples_run():
    outcome = doctest.testmod(reconstruction)
    assert outcome.attempted
    assert not outcome.failed
