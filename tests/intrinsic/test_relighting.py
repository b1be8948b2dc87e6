import numpy as np
import pytest
import torch

import fastps
from fastps.intrinsic import relighting

NORMALS = np.array([[[0, 0, 1], [1, 0, 0], [0, 1, 0], [0, -1, 0], [0, 0, 0]]], np.float32)
ALBEDO = np.full((1, 5, 3), [0.2, 0.4, 0.8], np.float32)


def shading(**lights):
    return (fastps.relight(NORMALS, ALBEDO, **lights) / ALBEDO)[0]


def test_a_direction_of_any_length_follows_the_cosine_law():
    np.testing.assert_allclose(
        shading(direction=(0, 3, 4), ambient=0.1)[:, 0], [0.9, 0.1, 0.7, 0.1, 0], atol=1e-6
    )


def test_sh_coefficients_are_radiance_channel_by_channel():
    green = np.zeros(27)
    green[9] = np.sqrt(4 * np.pi)  # an even radiance of one
    np.testing.assert_allclose(shading(sh=green)[:4], [[0, np.pi, 0]] * 4, atol=1e-5)
    np.testing.assert_allclose(shading(sh=green[9:18])[:4], np.pi, atol=1e-5)


def test_a_sky_lights_what_faces_up_and_lights_add():
    sky = np.zeros((32, 64))
    sky[:16] = 1
    np.testing.assert_allclose(shading(environment=sky)[:, 0], [0.5, 0.5, 1, 0, 0], atol=0.01)
    np.testing.assert_allclose(shading(environment=sky, direction=(1, 0, 0))[:2, 0], [0.5, 1.5], atol=0.01)


@pytest.mark.parametrize(("channels", "dtype"), [((3,), np.float64), ((), np.uint8), ((3,), np.int16)])
def test_the_kernel_renders_what_pytorch_does(instruction_set, monkeypatch, channels, dtype):
    rng = np.random.default_rng(0)
    normals = rng.normal(0, 0.6, (13, 62, 3))[:, ::2]
    normals[0, :3] = [0, 0, 0], [np.nan, 0, 1], [0, np.inf, 0]
    albedo = rng.integers(-20, 200, (13, 31, *channels)).astype(dtype)
    lights = {"direction": (1, 2, 3), "sh": rng.normal(0, 1, 27), "ambient": 0.1}
    found = fastps.relight(normals, albedo, **lights)
    monkeypatch.setattr(relighting, "_render", relighting.reference)
    np.testing.assert_allclose(found, fastps.relight(normals, albedo, **lights), atol=1e-6 * found.max())


def test_an_encoded_normal_map_is_refused():
    with pytest.raises(fastps.InputError, match="decode a uint8 map"):
        fastps.relight((NORMALS * 127 + 128).astype(np.uint8), ALBEDO, direction=(0, 0, 1))


def test_tensors_give_a_tensor():
    result = fastps.relight(torch.from_numpy(NORMALS), torch.ones(1, 5), direction=torch.tensor([1, 0, 0]))
    assert result[0, :, 0].tolist() == [0, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("lights", "message"),
    [
        ({}, "needs a light"),
        ({"direction": (0, 0, 0)}, "zero"),
        ({"direction": (0, np.nan, 1)}, "finite"),
        ({"sh": np.ones(10)}, "9 or 27"),
        ({"sh": np.ones(9), "ambient": -1}, "ambient"),
    ],
)
def test_mistakes_are_named(lights, message):
    with pytest.raises(fastps.InputError, match=message):
        shading(**lights)
