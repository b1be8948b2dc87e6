import numpy as np
import pytest

from fastps.io.curves import encode_srgb
from fastps.io.preview import (
    PANEL,
    contact_sheet,
    picture_of_levels,
    picture_of_light,
    picture_of_normals,
    preview_window,
    thinned,
)


def test_light_is_shown_in_srgb():
    linear = np.linspace(0, 1, 3000).reshape(10, 100, 3) ** 3
    np.testing.assert_allclose(picture_of_light(2 * linear, white=2), 255 * encode_srgb(linear), atol=0.7)


def test_white_ignores_highlights_and_values_that_are_not_finite():
    linear = np.full((50, 50), 0.1)
    linear[0, :4] = 50, np.inf, np.nan, -1
    assert picture_of_light(linear)[0, :5, 1].tolist() == [255, 255, 0, 0, 255]
    assert not picture_of_light(np.zeros((3, 3, 1))).any()


def test_absent_pixels_are_black():
    assert picture_of_normals(np.array([[[0, 0, 0], [0, -1, 0.0]]])).tolist() == [[[0, 0, 0], [128, 0, 128]]]
    levels = picture_of_levels(np.array([[0, 9, 9.0]]), np.array([[True, True, False]]), 3)
    assert levels.tolist() == [[[20, 24, 82], [255, 250, 190], [0, 0, 0]]]


@pytest.mark.parametrize("size", [(1, 1), (3, 5000), (1500, 900)])
def test_a_sheet_s_size_is_bounded(size):
    image = np.random.default_rng(0).integers(0, 255, (*size, 3), np.uint8)
    window = preview_window(np.ones(size, bool))
    picture = thinned(image, *window)
    np.testing.assert_array_equal(picture, image[window])
    assert 256 <= max(contact_sheet({"a": picture}).shape) < 1.2 * PANEL
