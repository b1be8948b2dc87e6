"""Each format gives the same stack."""

import gc
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

import fastps
from fastps.io.captures.discovery import find_captures
from fastps.io.captures.stacks import read_frames
from fastps.io.images import open_image, read_image

RIG = {"slants": [40], "tilts": [0, 90, 180, 270]}


def stack(dtype, *channels):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (4, 10, 14, *channels), dtype)


def pnm(kind, white, pixels):
    text = " ".join(map(str, pixels.flat)).encode()
    body = text if kind in (2, 3) else pixels.astype(">u2" if white > 255 else "u1").tobytes()
    return f"P{kind}\n# 3 by a camera\n{pixels.shape[1]} {pixels.shape[0]}\n{white}\n".encode() + body


def by_pillow(path, frame):
    Image.fromarray(frame).save(path)


@pytest.mark.parametrize(
    ("name", "frames", "save"),
    [
        ("BMP", stack(np.uint8), by_pillow),
        ("bmp", stack(np.uint8, 3), by_pillow),
        ("png", stack(np.uint8, 4), by_pillow),
        ("png", stack(np.uint16), by_pillow),
        ("pgm", stack(np.uint8), by_pillow),
        ("pgm", stack(np.uint16), lambda path, frame: path.write_bytes(pnm(2, 65535, frame))),
        ("ppm", stack(np.uint16, 3), lambda path, frame: path.write_bytes(pnm(6, 65535, frame))),
        ("npy", stack(np.uint16, 3), lambda path, frame: np.save(path, frame.astype(">u2"))),
        ("tif", stack(np.uint16), lambda path, frame: tifffile.imwrite(path, frame, byteorder=">")),
        ("tif", stack(np.uint16, 3), lambda path, frame: tifffile.imwrite(path, frame, compression="lzw")),
    ],
)
def test_one_file_a_frame(tmp_path, name, frames, save):
    for index, frame in enumerate(frames):
        save(tmp_path / f"{index}.{name}", frame)
    expected = frames[..., :3] if frames.ndim == 4 else frames
    np.testing.assert_array_equal(fastps.load_capture(tmp_path, **RIG).stored_images, expected, strict=True)


def test_a_pgm_s_maximum_is_white(tmp_path):
    (tmp_path / "a.pgm").write_bytes(pnm(5, 4095, np.array([[0, 1365, 4095]])))
    assert read_image(tmp_path / "a.pgm").pixels.ravel().tolist() == [0, 21845, 65535]


@pytest.mark.parametrize("name", ["a.pgm", "a.bmp", "a.npy"])
@pytest.mark.parametrize("share", [0.02, 0.9])
def test_truncated_files_are_refused(tmp_path, name, share):
    file = tmp_path / name
    (np.save if name == "a.npy" else by_pillow)(file, stack(np.uint8)[0])
    file.write_bytes(file.read_bytes()[: int(file.stat().st_size * share)])
    with pytest.raises(fastps.InputError, match=f"{name}: .*truncated"):
        read_frames([file])


def with_thumbnail(path, frames):
    with tifffile.TiffWriter(path) as tiff:
        for index, frame in enumerate(frames):
            tiff.write(frame)
            if index == 0:
                tiff.write(frame[::2, ::2], subfiletype=1)


@pytest.mark.parametrize(
    ("name", "frames", "save"),
    [
        ("a.tif", stack(np.uint16, 3), with_thumbnail),
        (
            "a.tif",
            stack(np.uint16),
            lambda path, k: tifffile.imwrite(path, k, photometric="rgb", planarconfig="separate"),
        ),
        ("a.tif", stack(np.uint16), lambda path, k: tifffile.imwrite(path, k, imagej=True)),
        ("a.npy", stack(np.uint8).astype(np.float32), np.save),
        ("a.npy", stack(np.uint8), lambda path, k: np.save(path, np.moveaxis(k, 0, -1))),
        ("a.npy", stack(np.uint8, 3), lambda path, k: np.save(path, np.moveaxis(k, 3, 1))),
    ],
)
def test_one_file_a_capture(tmp_path, name, frames, save):
    save(tmp_path / name, frames)
    capture = fastps.load_capture(tmp_path / name, **RIG, skip="2")
    np.testing.assert_array_equal(capture.stored_images, frames[[0, 2, 3]], strict=True)


def test_pickles_are_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.empty((4, 5, 5), object))
    with pytest.raises(fastps.InputError, match=r"a\.npy"):
        fastps.load_capture(tmp_path / "a.npy", **RIG)


def write_dng(path, light, neutral):
    """A Bayer sensor with black at 256 and white at 4095, held on its side."""
    tags = [
        (274, "H", 1, 6),  # Orientation
        (33421, "H", 2, (2, 2)),  # CFARepeatPatternDim
        (33422, "B", 4, (0, 1, 1, 2)),  # CFAPattern
        (50706, "B", 4, (1, 4, 0, 0)),  # DNGVersion
        (50708, "s", 0, "Test camera"),
        (50714, "H", 1, 256),  # BlackLevel
        (50717, "H", 1, 4095),  # WhiteLevel
        (
            50721,
            "2i",
            9,
            [part for value in np.eye(3, dtype=int).flat for part in (value, 1)],
        ),  # ColorMatrix1
        (50728, "2I", 3, (neutral, 10, 1, 1, 1, 1)),  # AsShotNeutral
    ]
    values = np.rint(256 + light * (4095 - 256)).astype(np.uint16)
    tifffile.imwrite(path, values, photometric="cfa", extratags=tags, metadata=None)


def test_raw_frames_share_one_linear_scale(tmp_path):
    pytest.importorskip("rawpy")
    ramp = np.tile(np.linspace(0.1, 0.5, 96), (64, 1))
    gains = np.array([1, 0.25, 0.5, 0.75])
    for index, gain in enumerate(gains):
        light = gain * ramp
        light[:2, :2] = 0.9 if index == 1 else 0  # LibRaw would take this glint for the sensor's white
        write_dng(tmp_path / f"{index}.DNG", light, neutral=5 + index)
        by_pillow(tmp_path / f"{index}.jpg", np.zeros((8, 8), np.uint8))
    capture = fastps.load_capture(tmp_path, **RIG)
    assert capture.stored_images.shape == (4, 64, 96, 3)
    ratios = (capture.images / gains[:, None, None, None] / ramp[..., None])[:, 8:-8, 8:-8]
    np.testing.assert_allclose(ratios, np.broadcast_to(ratios[0, 0, 0], ratios.shape), rtol=0.03)
    assert fastps.load_capture(tmp_path, **RIG, frames="*.jpg").source["format"] == "JPEG"


@pytest.mark.parametrize("rest", [slice(0), slice(204, None)], ids=["cut", "overwritten"])
def test_a_damaged_png_does_not_free_the_array_that_it_was_to_fill(tmp_path, rest):
    file = tmp_path / "a.png"
    by_pillow(file, np.random.default_rng(0).integers(256, size=(30, 40), dtype=np.uint8))
    file.write_bytes(file.read_bytes()[:200] + b"oops" + file.read_bytes()[rest])
    held = [np.empty((30, 40, 1), np.uint8)] * 10
    references = sys.getrefcount(held[0])
    with pytest.raises(fastps.InputError, match="truncated"), open_image(file) as (_, decode):
        decode(0, held[0])
    gc.collect()
    remaining = sys.getrefcount(held[0])
    assert remaining == references


@pytest.mark.parametrize("white", [255, 4095])
def test_a_pgm_s_header_may_end_in_either_line_end(tmp_path, white):
    pixels = np.array([[10, 0, white]])  # the first is a line feed
    header, body = pnm(5, white, pixels).split(b"%d\n" % white)
    for end in (b"\r\n", b"\r"):
        (tmp_path / "a.pgm").write_bytes(header + b"%d" % white + end + body)
        read = read_image(tmp_path / "a.pgm").pixels[..., 0]
        np.testing.assert_allclose(read / read.max(), pixels / white, atol=1e-4)


def test_a_pgm_with_swapped_bytes_is_refused(tmp_path):
    (tmp_path / "a.pgm").write_bytes(pnm(5, 4095, np.array([[0, 1365]], np.uint16).byteswap()))
    with pytest.raises(fastps.InputError, match="bytes may be swapped"):
        read_image(tmp_path / "a.pgm")


def test_four_planes_last_are_frames_unless_one_is_alpha(tmp_path):
    frames = stack(np.uint8)
    for index, frame in enumerate(frames):
        np.save(tmp_path / f"{index}.npy", np.dstack([frame] * 3 + [np.full_like(frame, 255)]))
    np.testing.assert_array_equal(fastps.load_capture(tmp_path, **RIG).stored_images[..., 0], frames)
    for index in range(4):
        np.save(tmp_path / f"{index}.npy", np.dstack(frames))
    assert find_captures(tmp_path) == [tmp_path / f"{index}.npy" for index in range(4)]
    np.testing.assert_array_equal(fastps.load_capture(tmp_path / "0.npy", **RIG).stored_images, frames)


def test_a_grey_tiff_may_have_a_channel_for_each_light(tmp_path):
    frames = stack(np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", np.dstack(frames), photometric="minisblack", planarconfig="contig")
    np.testing.assert_array_equal(fastps.load_capture(tmp_path / "a.tif", **RIG).stored_images, frames)


def test_a_float_capture_s_images_are_finite(tmp_path):
    np.save(tmp_path / "a.npy", np.tile([np.nan, np.inf, 0.5], (4, 5, 2)))
    assert fastps.load_capture(tmp_path / "a.npy", memory="1G", **RIG).images.sum() == 20
