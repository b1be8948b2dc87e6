import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from fastps import InputError
from fastps.io.images import read_normals
from fastps.io.writers.encoding import encode_normals, quantize, write_image
from fastps.io.writers.png import PngWriter
from fastps.io.writers.sinks import Sink
from fastps.io.writers.tiff import TiffWriter


def half_noise(shape, dtype):
    """Noise above a ramp, so that a PNG has both stored and compressed parts."""
    values = np.random.default_rng(0).random(shape)
    values[len(values) // 2 :] = np.linspace(0, 1, values[0].size).reshape(shape[1:])
    return values.astype(dtype) if np.dtype(dtype).kind == "f" else quantize(values, dtype)


def write_in_bands(writer, path, pixels):
    with Sink(path) as sink:
        file = writer(sink, pixels.shape, pixels.dtype)
        for band in np.split(pixels, [1, 1, 40]):
            file.write(band)
    return sink


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(1, 1), (50, 7), (50, 7, 2), (420, 501, 3), (50, 7, 4)])
def test_png_opens_in_other_libraries(tmp_path, shape, dtype):
    pixels, path = half_noise(shape, dtype), tmp_path / "a.png"
    sink = write_in_bands(PngWriter, path, pixels)
    data = path.read_bytes()
    np.testing.assert_array_equal(imagecodecs.png_decode(data), pixels)
    assert (sink.size, sink.checksum) == (len(data), f"crc32:{zlib.crc32(data):08x}")
    with Image.open(path) as image:
        image.verify()
    if dtype == np.uint8 or len(shape) == 2:  # Pillow has no 16-bit colour
        with Image.open(path) as image:
            np.testing.assert_array_equal(image, pixels)


def test_a_smooth_png_is_compressed(tmp_path):
    pixels = quantize(np.tile(np.linspace(0, 1, 300), (200, 1)), np.uint16)
    write_image(tmp_path / "a.png", pixels)
    assert (tmp_path / "a.png").stat().st_size < pixels.nbytes / 20


@pytest.mark.parametrize("big", [False, True])
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((1, 1), "f4"), ((300, 501), "f4"), ((300, 201, 3), "f4"), ((50, 7, 3), np.uint8), ((50, 7), np.uint16)],
)
def test_tiff_opens_in_other_libraries(tmp_path, monkeypatch, shape, dtype, big):
    if big:
        monkeypatch.setattr("fastps.io.writers.tiff.CLASSIC_LIMIT", 0)
    pixels, path = half_noise(shape, dtype), tmp_path / "a.tif"
    write_in_bands(TiffWriter, path, pixels)
    with tifffile.TiffFile(path) as tiff:
        assert tiff.is_bigtiff == big
    np.testing.assert_array_equal(tifffile.memmap(path, mode="r"), pixels)
    np.testing.assert_array_equal(imagecodecs.tiff_decode(path.read_bytes()), pixels)  # libtiff
    if len(shape) == 2 or dtype == np.uint8:  # Pillow has no float colour
        with Image.open(path) as image:
            np.testing.assert_array_equal(image, pixels)


def test_offsets_past_four_gigabytes(tmp_path):
    with Sink(tmp_path / "a.tif") as sink:
        TiffWriter(sink, (20_000, 20_000, 3), np.dtype("f4"))
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        page = tiff.pages.first
        assert tiff.is_bigtiff
        assert page.dataoffsets[-1] + page.databytecounts[-1] == sink.size + 12 * 20_000**2


@pytest.mark.parametrize("name", ["a.png", "a.TIFF"])
def test_any_layout_is_written(tmp_path, name):
    pixels = half_noise((9, 8, 3), np.uint16).astype(">u2")[::-1, ::2].swapaxes(0, 1)
    write_image(tmp_path / name, pixels)
    np.testing.assert_array_equal(imagecodecs.imread(tmp_path / name), pixels)


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(InputError, match="must end in"):
        write_image(tmp_path / "a.gif", np.zeros((2, 2), np.uint8))
    assert not list(tmp_path.iterdir())


def test_normals_survive_sixteen_bits(tmp_path):
    normals = np.float32([[[1, 0, 0], [0, -1, 0], [0.6, 0, 0.8], [0, 0, 0], [0, 0, 1 + 2e-7]]])
    write_image(tmp_path / "a.png", encode_normals(normals))
    np.testing.assert_allclose(read_normals(tmp_path / "a.png"), normals, atol=1.6e-5)
