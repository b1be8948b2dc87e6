"""Near lights, dark frames and flat fields, through `fastps.reconstruct`."""

import numpy as np
import pytest

import fastps
from fastps.evaluation.metrics import angular_error
from fastps.stereo.methods import METHODS
from fastps.synth.card import render_card


def error(scene, images=None, lights=None, **options):
    images, lights = scene.images if images is None else images, scene.lights if lights is None else lights
    result = fastps.reconstruct(images, lights, **options)
    assert result.suspect_frames == ()
    return angular_error(result.normals, scene.normals).mean()


def spotlights(scene):
    """(K, H, W, 1) strengths of beams that are each aimed somewhere else."""
    count, height, width = scene.images.shape[:3]
    y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
    aims = np.random.default_rng(0).uniform(-0.5, 0.5, (count, 3))
    beams = [(1 + gain / 2) * np.exp(-0.4 * ((x - a) ** 2 + (y - b) ** 2)) for a, b, gain in aims]
    return np.float32(beams)[..., None]


@pytest.mark.parametrize(("count", "relief"), [(4, 0), (8, 0), (8, 0.5)])
@pytest.mark.parametrize("method", METHODS)
def test_lights_two_widths_away(method, count, relief):
    scene = render_card(count, relief=relief, distance=2)
    assert error(scene, method=method) < 1
    assert error(scene, lights=scene.lights.directions, method=method, screen=False) > 5


def test_near_lights_have_beams_and_leave_the_albedo_even():
    scene = render_card(5, (150, 301), distance=1.5, falloff=2)
    result = fastps.reconstruct(scene.images, scene.lights, method="lstsq")
    assert angular_error(result.normals, scene.normals).mean() < 0.05
    ratio = result.albedo / scene.albedo
    assert ratio.std() < 0.002 * ratio.mean()


def test_a_capture_brings_its_near_lights_dark_frame_and_white_card():
    scene, card = render_card(5, distance=2), render_card(5, relief=0, distance=2)
    beams, dark = spotlights(scene), np.full((56, 72, 3), 0.2, np.float32)
    white = (card.images / card.albedo * beams).reshape(5, 28, 2, 36, 2, 3).mean((2, 4), np.float32)
    parts = {"near": scene.lights, "dark": dark, "white": white}
    capture = fastps.Capture(
        scene.lights.directions, np.ones((56, 72), bool), scene.images * beams + dark, **parts
    )
    assert angular_error(fastps.reconstruct(capture, method="lstsq").normals, scene.normals).mean() < 0.1


@pytest.mark.parametrize("convert", [lambda dark: dark, lambda dark: dark / 65535, lambda dark: dark[..., 0]])
def test_a_dark_frame_is_subtracted_before_the_intensities(convert):
    scene, intensities = render_card(6), np.linspace(0.8, 1.2, 6)
    dark = np.random.default_rng(0).integers(0, 20_000, (56, 72, 1), np.uint16).repeat(3, 2)
    images = (scene.images * intensities[:, None, None, None] * 50_000).astype(np.uint16) + dark
    assert error(scene, images, dark=convert(dark), intensities=intensities, method="lstsq") < 0.05


@pytest.mark.parametrize("method", METHODS)
def test_a_white_card_undoes_uneven_and_coloured_light(method):
    scene = render_card(6)
    beams = spotlights(scene) * np.float32([1, 0.9, 0.7])
    white = beams * scene.lights[:, 2, None, None, None]
    result = fastps.reconstruct(
        scene.images * beams, scene.lights, white=white, intensities=range(1, 7), method=method
    )
    even = fastps.reconstruct(scene.images, scene.lights, method=method)
    assert angular_error(result.normals, even.normals).mean() < 0.1
    np.testing.assert_allclose(result.albedo, even.albedo, rtol=0.02)


@pytest.mark.parametrize("method", METHODS)
def test_a_surface_declared_flat_keeps_its_dent_and_its_paint(method):
    scene, dented = render_card(4, (96, 128), relief=0), render_card(4, (96, 128))
    dent = np.s_[30:38, 70:78]
    scene.images[:, 30:38, 70:78], scene.normals[dent] = dented.images[:, 30:38, 70:78], dented.normals[dent]
    images = scene.images * spotlights(scene)
    result = fastps.reconstruct(images, scene.lights, flat=True, method=method)
    errors = angular_error(result.normals, scene.normals)
    assert errors.mean() < 1 < 5 < error(scene, images, method=method)
    assert errors[dent].mean() < 0.3 * angular_error(scene.normals, result.normals * [0, 0, 1])[dent].mean()


@pytest.mark.parametrize("size", [(1, 1), (1, 40), (40, 3)])
@pytest.mark.parametrize("value", [0, 1])
def test_tiny_and_black_captures_may_be_flat_under_near_lights(size, value):
    result = fastps.reconstruct(
        np.full((4, *size), value, np.uint8), render_card(4, distance=2).lights, flat=True, method="lstsq"
    )
    np.testing.assert_allclose(result.normals[..., 2], 1, atol=1e-3)


def test_a_pixel_size_in_another_unit_is_refused():
    scene = render_card(4, distance=2)
    lights = fastps.NearLights(scene.lights.positions, 1000 * scene.lights.pixel_size)
    with pytest.raises(fastps.InputError, match="in the unit of their positions"):
        fastps.reconstruct(scene.images, lights, method="lstsq")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dark": np.zeros((8, 9))}, r"dark: has the size \(8, 9\)"),
        ({"dark": np.zeros((4, 8, 8))}, "dark: expected the shape"),
        ({"dark": np.full((8, 8), 12.5)}, "dark: is brighter than white"),
        ({"dark": np.full((8, 8), 25)}, "dark: its type and the images' are int64 and uint"),
        ({"white": np.ones((3, 8, 8))}, "white: holds 3 shots"),
        ({"white": np.ones((8, 8))}, "white: expected the shape"),
        ({"white": np.ones((4, 2, 2)), "dark": np.zeros((8, 8))}, "white: with a dark frame"),
        ({"white": np.ones((4, 8, 8)) * np.reshape([1, 1, 0, 1], (4, 1, 1))}, "white: .* black .* frame 3"),
    ],
)
def test_mistakes_name_the_argument_and_the_cause(options, message):
    with pytest.raises(fastps.InputError, match=message):
        fastps.reconstruct(np.ones((4, 8, 8), np.uint8), render_card(4).lights, method="lstsq", **options)
