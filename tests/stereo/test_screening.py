"""Frames that disagree with the rest."""

import numpy as np
import pytest

import fastps
from fastps.evaluation.metrics import angular_error
from fastps.stereo.methods import METHODS
from fastps.synth.card import render_card
from fastps.synth.demo import demo_capture


def suspects(images, lights, **options):
    result = fastps.reconstruct(images, lights, method="lstsq", **options)
    return {suspect.index: suspect.cause for suspect in result.suspect_frames}


def covered(image):
    image = image.copy()
    image[10:45, :25] = 0.01
    return image


FAULTS = {
    "is dark": lambda image: 0.01 + 0 * image,
    "2.0 times as bright": lambda image: 2 * image,
    "0.4 times as bright": lambda image: 0.4 * image,
    "overexposed": lambda image: np.minimum(20 * image, 1),
    "in the way": covered,
}


@pytest.mark.parametrize("cause", FAULTS)
@pytest.mark.parametrize("rig", [{"count": 8}, {"count": 12, "distance": 2}, {"count": 40}])
def test_each_fault_is_named(cause, rig):
    scene = render_card(**rig, gloss=0.3)
    scene.images[3] = FAULTS[cause](scene.images[3])
    found = suspects(scene.images, scene.lights)
    assert list(found) == [3]
    assert cause in found[3]


def test_swapped_frames_are_both_named():
    scene = render_card(relief=0.8)
    scene.images[[4, 8]] = scene.images[[8, 4]]
    found = suspects(scene.images, scene.lights)
    assert list(found) == [4, 8]
    assert all("does not match its light" in cause for cause in found.values())


def test_many_dead_lights_and_another_fault_are_all_found():
    scene = render_card(20)
    scene.images[::3] = 0
    scene.images[4] *= 2
    assert list(suspects(scene.images, scene.lights)) == sorted([4, *range(0, 20, 3)])


@pytest.mark.parametrize("count", [4, 12])
@pytest.mark.parametrize("method", METHODS)
def test_the_result_is_that_of_the_other_frames(method, count):
    scene = render_card(count)
    scene.images[2] = 0
    names = tuple(f"{index}.png" for index in range(count))
    capture = fastps.Capture(scene.lights, np.ones((56, 72), bool), scene.images, names=names)
    result = fastps.reconstruct(capture, method=method)
    expected = fastps.reconstruct(capture.select(np.delete(range(count), 2)), method=method)
    assert [str(suspect) for suspect in result.suspect_frames] == [
        "2.png is dark: its light may not have fired"
    ]
    assert angular_error(result.normals, expected.normals).mean() < 0.1
    if result.gains is not None:
        np.testing.assert_allclose(result.gains, np.insert(expected.gains, 2, 1), atol=1e-3)


@pytest.mark.parametrize("gain", [0.5, 2])
def test_a_ring_of_four_shows_a_wrong_exposure_but_not_a_tilt(gain):
    lights = np.array([[0.6, 0, 0.8], [0, 0.6, 0.8], [-0.6, 0, 0.8], [0, -0.6, 0.8]])
    card = render_card(relief=0.2)
    images = np.einsum("kn,hwn,hwc->khwc", lights, card.normals, card.albedo)
    assert suspects(images + np.reshape([0.15, 0, -0.15, 0], (4, 1, 1, 1)), lights) == {}
    images[1] *= gain
    assert suspects(images, lights) == {1: f"is {gain:.1f} times as bright as the rest predict"}


def test_too_few_good_frames_are_refused_unless_screening_is_off():
    scene = render_card(3)
    scene.images[1] = 0
    with pytest.raises(
        fastps.InputError, match=r"frame 2 is dark.* other 2 lights cannot determine a normal"
    ):
        suspects(scene.images, scene.lights)
    assert suspects(scene.images, scene.lights, screen=False) == {}


@pytest.mark.parametrize("count", [3, 4, 5, 8, 30])
def test_sound_captures_raise_no_alarm(count):
    rng = np.random.default_rng(count)
    for seed in range(3):
        scene = demo_capture(32, count, seed)
        assert (
            suspects(scene.images, scene.lights)
            == suspects(scene.images, scene.lights, mask=scene.mask)
            == {}
        )
    for _ in range(20):
        lights = rng.normal([0, 0, 1.5], 0.7, (count, 3))
        lights /= np.linalg.norm(lights, axis=1, keepdims=True)
        steep = rng.normal([0, 0, 2], 0.7, 3) + rng.normal(0, 0.02, (20, 20, 3))
        assert suspects(rng.random((count, 20, 20)), lights) == {}
        assert count == 3 or suspects(np.einsum("kn,hwn->khw", lights, steep).clip(0), lights) == {}


@pytest.mark.parametrize("count", [4, 12, 48])
def test_a_small_subject_on_black_is_screened(count):
    scene = render_card(count)
    images = np.pad(scene.images[:, :24, :24], ((0, 0), (100, 130), (70, 160), (0, 0)))
    images += np.random.default_rng(0).normal(0, 0.002, images.shape[:3])[..., None]
    assert suspects(images, scene.lights) == {}
    images[1, 100:124, 70:94] = 0
    assert list(suspects(images, scene.lights)) == [1]


def test_a_dead_light_is_found_above_a_black_level():
    scene = render_card(4)
    scene.images[1] = 0
    assert list(suspects(scene.images + 0.45 * scene.images[0].mean(), scene.lights)) == [1]
