import numpy as np
import pytest
from PIL import Image, ImageOps

from fastps.errors import InputError
from fastps.io.curves import SRGB
from fastps.io.photos import read_photo
from fastps.io.writers.encoding import write_image

RGBA = np.random.default_rng(0).integers(256, size=(6, 9, 4), dtype=np.uint8)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_photo_and_alpha_are_turned_as_a_viewer_turns_them(tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(RGBA).save(tmp_path / "a.png", exif=exif)
    with Image.open(tmp_path / "a.png") as stored:
        shown = np.asarray(ImageOps.exif_transpose(stored))
    photo = read_photo(tmp_path / "a.png")
    np.testing.assert_array_equal(photo.linear(), SRGB.to_linear(shown[..., :3]))
    np.testing.assert_array_equal(photo.mask, shown[..., 3] > 127)


def test_a_mask_file_replaces_the_alpha_and_must_fit(tmp_path):
    write_image(tmp_path / "a.png", RGBA)
    write_image(tmp_path / "mask.png", np.eye(6, 9, dtype=np.uint8))
    np.testing.assert_array_equal(
        read_photo(tmp_path / "a.png", mask=tmp_path / "mask.png").mask, np.eye(6, 9)
    )
    write_image(tmp_path / "mask.png", np.eye(9, 6, dtype=np.uint8))
    with pytest.raises(InputError, match="the mask is 6 x 9"):
        read_photo(tmp_path / "a.png", mask=tmp_path / "mask.png")


def test_opaque_alpha_is_no_mask_and_a_transparent_photo_is_refused(tmp_path):
    write_image(tmp_path / "a.png", np.full((4, 4, 4), 255, np.uint8))
    assert read_photo(tmp_path / "a.png").mask is None
    write_image(tmp_path / "a.png", np.zeros((4, 4, 4), np.uint8))
    with pytest.raises(InputError, match="transparent"):
        read_photo(tmp_path / "a.png")
