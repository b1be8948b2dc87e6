import numpy as np
import pytest
import torch

import fastps
from fastps.evaluation.intrinsic_metrics import lmse, local_error
from fastps.evaluation.metrics import angular_error
from fastps.intrinsic import analysis
from fastps.intrinsic.arrays import channels_last, planar
from fastps.ops.sh import sh_shade
from fastps.synth.intrinsic.scenes import SceneGenerator
from fastps.synth.random import Random


def painted_ball(size):
    """Reflectance, shading, normals and mask of a striped ball, lit from the top left."""
    y, x = np.meshgrid(
        *(np.linspace(-1.1, 1.1, size, dtype=np.float32) * sign for sign in (-1, 1)), indexing="ij"
    )
    mask = x * x + y * y < 1
    normals = np.dstack([x, y, np.sqrt(np.maximum(1 - x * x - y * y, 0))]) * mask[..., None]
    shading = np.dstack([np.maximum(normals @ [-0.4, 0.4, 0.82], 0) + 0.05] * 3)
    reflectance = np.where((np.sin(9 * x + 4 * y) > 0.3)[..., None], [0.1, 0.15, 0.4], [0.8, 0.7, 0.5])
    return reflectance, shading, normals, mask


def check_invariants(parts, image, mask=True):
    inside = np.broadcast_to(mask, image.shape[:2])
    for values in (*vars(parts).values(), parts.sh_shading):
        assert values.dtype == np.float32
        assert np.isfinite(values).all()
    np.testing.assert_allclose(parts.reflectance * parts.shading, image * inside[..., None], rtol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(parts.normals, axis=2), inside, atol=1e-5)
    assert not parts.sh_shading[~inside].any()


@pytest.mark.parametrize("size", [201, 900])
def test_paint_goes_to_the_reflectance_and_the_ball_is_round(size):
    reflectance, shading, normals, mask = painted_ball(size)
    parts = fastps.decompose(reflectance * shading, mask)
    check_invariants(parts, reflectance * shading, mask)
    assert lmse((parts.reflectance, parts.shading), (reflectance, shading), mask) < 0.006
    assert angular_error(parts.normals, normals)[mask].mean() < 15
    assert 0.7 < np.quantile(parts.reflectance[mask], 0.99) < 1.1
    _, up, _, right = parts.global_sh[9:13]
    assert up > 0 > right


def test_unseen_rooms_beat_constant_shading_and_local_light_beats_global():
    random = Random(2**61)
    rooms = SceneGenerator(random, variety=4).rooms(random, 4, 192)
    ours, constant, both_lights, global_light = np.zeros(4)
    for truth in zip(
        *(maps.permute(0, 2, 3, 1).numpy() for maps in (rooms.reflectance, rooms.shading)), strict=True
    ):
        image, mask = truth[0] * truth[1], np.ones((192, 192), bool)
        parts = fastps.decompose(image)
        ours += lmse((parts.reflectance, parts.shading), truth, mask)
        constant += lmse((image, np.ones_like(image)), truth, mask)
        both_lights += local_error(parts.sh_shading, truth[1], mask)
        rendered = sh_shade(planar(parts.normals), torch.tensor(parts.global_sh)[None])
        global_light += local_error(channels_last(rendered).numpy(), truth[1], mask)
    assert ours < 0.5 * constant
    assert both_lights < 0.75 * global_light


@pytest.mark.parametrize("shape", [(1, 1), (8, 8), (3, 700), (5000, 2)])
def test_any_shape_works(shape):
    image = np.random.default_rng(0).random((*shape, 3))
    check_invariants(fastps.decompose(image), image)


@pytest.mark.parametrize("value", [0, 1, 1e-20, 1e20])
def test_black_clipped_and_extreme_photos_give_finite_parts(value):
    image = np.full((16, 16, 3), value, np.float32)
    check_invariants(fastps.decompose(image), image)


def test_one_lit_pixel_and_values_that_are_no_light():
    image = np.zeros((40, 40, 3), np.float32)
    image[5, 5] = 1e6
    dirty = image.copy()
    dirty[9, 9] = np.nan, np.inf, -1
    check_invariants(fastps.decompose(dirty), image)


def test_exposure_and_integer_types_change_only_the_shading():
    reflectance, shading, _, mask = painted_ball(64)
    stored = (reflectance * shading * 60000).astype(np.uint16)
    plain, bright = fastps.decompose(stored, mask), fastps.decompose(stored / 65535 * 100, mask)
    np.testing.assert_allclose(bright.reflectance, plain.reflectance, rtol=2e-3)
    np.testing.assert_allclose(bright.shading, 100 * plain.shading, rtol=2e-3)
    np.testing.assert_allclose(bright.global_sh, 100 * plain.global_sh, atol=0.05)


def test_a_grey_photo_has_grey_parts():
    reflectance, shading, *_ = painted_ball(64)
    grey = (reflectance * shading).mean(axis=2)
    parts = fastps.decompose(grey)
    check_invariants(parts, np.dstack([grey] * 3))
    for maps in (parts.reflectance, parts.shading, parts.sh_shading):
        assert np.ptp(maps, axis=2).max() < 1e-5


def test_an_objects_place_in_the_photo_and_its_background_do_not_matter():
    reflectance, shading, _, mask = painted_ball(200)
    image, padding = reflectance * shading, ((30, 300), (410, 20))
    wide_mask = np.pad(mask, padding)
    wide = np.where(wide_mask[..., None], np.pad(image, (*padding, (0, 0))), 5.0)
    alone, placed = fastps.decompose(image, mask), fastps.decompose(wide, wide_mask)
    check_invariants(placed, wide, wide_mask)
    assert angular_error(placed.normals[wide_mask], alone.normals[mask]).mean() < 2
    assert np.abs(placed.sh_shading[wide_mask] - alone.sh_shading[mask]).mean() < 0.02


def test_a_tensor_gives_tensors_and_is_left_alone(device):
    image = torch.rand(30, 20, 3, generator=torch.Generator().manual_seed(0)).to(device) - 0.1
    before = image.clone()
    parts = fastps.decompose(image.requires_grad_(), image[..., 0] > 0)
    assert all(part.device == image.device for part in (*vars(parts).values(), parts.sh_shading))
    assert torch.equal(image, before)
    expected = fastps.decompose(before.cpu().numpy(), before.cpu().numpy()[..., 0] > 0, device="cpu")
    np.testing.assert_allclose(parts.shading.cpu(), expected.shading, rtol=0.02)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"image": np.ones((3, 8, 8))}, "expected the shape"),
        ({"image": "photo.jpg"}, "expected an array"),
        ({"image": np.broadcast_to(1.0, (analysis.MAX_PIXELS, 2))}, "past the limit"),
        ({"mask": np.zeros((8, 8))}, "mask is empty"),
        ({"mask": np.ones((8, 9))}, "has the shape"),
        ({"weights": "absent.safetensors"}, "absent.safetensors"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(fastps.InputError, match=message):
        fastps.decompose(**{"image": np.ones((8, 8, 3)), **arguments})
