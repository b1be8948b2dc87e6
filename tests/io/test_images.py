import io

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps, PngImagePlugin

from fastps import InputError
from fastps.io.curves import LINEAR, SRGB, encode_srgb, parse_curve
from fastps.io.images import read_image, read_mask, read_normals, upright
from fastps.io.writers.encoding import encode_normals, quantize, write_image

imagecodecs = pytest.importorskip("imagecodecs")


def noise(dtype="uint8", channels=3):
    values = np.random.default_rng(0).random((40, 56, channels))
    return values.astype(dtype) if np.dtype(dtype).kind == "f" else quantize(values, np.dtype(dtype).type)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize(
    ("name", "dtype"), [("a.png", "uint8"), ("ü.PNG", "uint16"), ("a.tif", "uint16"), ("a.tiff", "float32")]
)
def test_pixels_come_back_in_their_stored_type(tmp_path, name, dtype, channels):
    pixels = noise(dtype, channels)[::-1]
    write_image(tmp_path / name, pixels)
    image = read_image(tmp_path / name)
    np.testing.assert_array_equal(image.pixels, pixels[..., :3], strict=True)
    np.testing.assert_array_equal(image.alpha, pixels[..., 3] if channels == 4 else None)


@pytest.mark.parametrize(
    "options", [{"planarconfig": "separate"}, {"byteorder": ">"}, {"compression": "lzw"}]
)
def test_tiff_layouts(tmp_path, options):
    pixels = noise("uint16")
    stored = pixels.transpose(2, 0, 1) if "planarconfig" in options else pixels
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", **options)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").pixels, pixels, strict=True)


@pytest.mark.parametrize(
    ("name", "dtype", "frame", "photo"),
    [("a.jpg", "uint8", SRGB, SRGB), ("a.png", "uint8", LINEAR, SRGB), ("a.png", "uint16", LINEAR, LINEAR)],
)
def test_untagged_curves_follow_the_file_type(tmp_path, name, dtype, frame, photo):
    write_image(tmp_path / name, noise(dtype))
    image = read_image(tmp_path / name)
    assert (image.curve(), image.curve(photo=True)) == (frame, photo)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
@pytest.mark.parametrize(
    ("profile", "middle"), [("srgb", 0.2159), ("linearrgb", 0.502), ("adobergb", 0.2196)]
)
def test_a_profile_sets_the_curve(tmp_path, name, profile, middle):
    Image.fromarray(noise()).save(tmp_path / name, icc_profile=imagecodecs.cms_profile(profile))
    assert read_image(tmp_path / name).curve().to_linear(np.uint8([128])) == pytest.approx(middle, abs=5e-4)


@pytest.mark.parametrize(
    ("chunk", "content", "curve"),
    [
        (b"sRGB", b"\0", "srgb"),
        (b"gAMA", (45455).to_bytes(4), "2.2"),
        (b"gAMA", (100000).to_bytes(4), "linear"),
    ],
)
def test_png_chunks_set_the_curve(tmp_path, chunk, content, curve):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(chunk, content)
    Image.fromarray(noise()).save(tmp_path / "a.png", pnginfo=chunks)
    assert read_image(tmp_path / "a.png").tagged_curve == parse_curve(curve)


def test_srgb_encoding_inverts_the_curve():
    levels = np.arange(256, dtype=np.uint8)
    np.testing.assert_array_equal(quantize(encode_srgb(SRGB.to_linear(levels))), levels)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_orientation_is_reported_and_not_applied(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(noise()).save(tmp_path / name, exif=exif)
    image = read_image(tmp_path / name)
    assert image.pixels.shape == noise().shape
    with Image.open(tmp_path / name) as shown:
        np.testing.assert_allclose(
            upright(image.pixels, image.orientation), ImageOps.exif_transpose(shown), atol=2
        )


@pytest.mark.parametrize("share", [0, 0.002, 0.1, 0.6, 0.97])
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_truncated_files_are_refused(tmp_path, name, share):
    file = tmp_path / name
    write_image(file, noise())
    file.write_bytes(file.read_bytes()[: int(file.stat().st_size * share)])
    with pytest.raises(InputError, match=f"{name}: .*(truncated|empty)"):
        read_image(file)


def test_a_thumbnail_does_not_hide_a_truncated_jpeg(tmp_path):
    thumbnail, whole = io.BytesIO(), io.BytesIO()
    Image.new("RGB", (8, 8)).save(thumbnail, "JPEG")
    Image.fromarray(noise()).save(whole, "JPEG", comment=thumbnail.getvalue())
    (tmp_path / "whole.jpg").write_bytes(whole.getvalue() + b"a trailer, as phones write")
    (tmp_path / "cut.jpg").write_bytes(whole.getvalue()[:-200])
    assert read_image(tmp_path / "whole.jpg").pixels.shape == noise().shape
    with pytest.raises(InputError, match="truncated"):
        read_image(tmp_path / "cut.jpg")


def test_a_jpeg_s_header_may_be_padded_progressive_and_hold_a_long_profile(tmp_path):
    profile = imagecodecs.cms_profile("linearrgb") + bytes(70_000)
    Image.fromarray(noise()).save(tmp_path / "a.jpg", icc_profile=profile, progressive=True)
    data = (tmp_path / "a.jpg").read_bytes()
    (tmp_path / "a.jpg").write_bytes(data.replace(b"\xff\xc2\0", b"\xff\xff\xff\xc2\0", 1))
    image = read_image(tmp_path / "a.jpg")
    assert (image.height, image.width, image.tagged_curve) == (40, 56, LINEAR)


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise())
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength"):
            tiff.pages.first.tags[tag].overwrite(60000)
    with pytest.raises(InputError, match="60000 x 60000 pixels is past the limit"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize(
    "draw",
    [
        lambda m: Image.fromarray(m),
        lambda m: Image.fromarray(m.astype(np.uint8)),
        lambda m: Image.fromarray(m * np.uint16(65535)),
        lambda m: Image.fromarray(np.dstack([m, m & False, m & False]) * np.uint8(255)).quantize(2),
        lambda m: Image.fromarray(np.dstack([noise(), m * np.uint8(255)])),
        lambda m: Image.fromarray(m * np.uint8(255)).convert("RGBA"),
    ],
)
def test_masks_as_editors_save_them(tmp_path, name, draw):
    mask = noise()[..., 0] > 99
    draw(mask).save(tmp_path / name)
    np.testing.assert_array_equal(read_mask(tmp_path / name), mask)


def test_normal_maps_in_integers_and_floats(tmp_path):
    normals = noise("float32") * 2 - 1
    normals[0, 0] = -1, 0, 1
    write_image(tmp_path / "a.png", encode_normals(normals))
    write_image(tmp_path / "a.tif", normals)
    for name in ("a.png", "a.tif"):
        np.testing.assert_allclose(read_normals(tmp_path / name), normals, atol=2e-5)


@pytest.mark.parametrize("corner", [0, 254])
def test_a_trace_of_transparency_does_not_undo_a_drawn_mask(tmp_path, corner):
    drawing = np.full((8, 8, 4), 255, np.uint8)
    drawing[:4, :, :3], drawing[0, 0, 3] = 0, corner
    Image.fromarray(drawing).save(tmp_path / "mask.png")
    np.testing.assert_array_equal(read_mask(tmp_path / "mask.png"), drawing[..., 0] > 0)


def test_every_label_of_a_segmentation_is_inside(tmp_path):
    write_image(tmp_path / "mask.png", np.array([[0, 1, 2, 5]], np.uint8))
    assert read_mask(tmp_path / "mask.png").tolist() == [[False, True, True, True]]
