import numpy as np

import fastps
from fastps.io.curves import encode_srgb
from fastps.io.encoding import quantize, write_image


def test_a_capture_s_three_fields_suffice(matte, capture_folder):
    capture = fastps.load_capture(capture_folder)
    np.testing.assert_allclose(capture.images, matte.images, atol=1e-4)
    np.testing.assert_allclose(capture.lights, matte.lights, atol=1e-6)
    np.testing.assert_array_equal(capture.mask, matte.mask)
    assert capture.stored_images.dtype == np.uint16


def test_a_subset_keeps_frames_lights_and_intensities_together(matte, capture_folder):
    subset = fastps.load_capture(capture_folder).select([4, 0, 2])
    np.testing.assert_allclose(subset.images, matte.images[[4, 0, 2]], atol=1e-4)
    np.testing.assert_allclose(subset.lights, matte.lights[[4, 0, 2]], atol=1e-6)


def test_the_list_of_names_sets_the_order(capture_folder):
    before = fastps.load_capture(capture_folder).stored_images
    names = capture_folder / "filenames.txt"
    names.write_bytes(("\ufeff" + "\r\n\r\n".join(names.read_text().split()[::-1])).encode())
    np.testing.assert_array_equal(fastps.load_capture(capture_folder).stored_images, before[::-1])


def test_without_a_list_frames_count_in_natural_order(capture_folder):
    before = fastps.load_capture(capture_folder).stored_images
    (capture_folder / "filenames.txt").unlink()
    (capture_folder / "10.png").rename(capture_folder / "10.PNG")
    (capture_folder / "mask.png").rename(capture_folder / "outline.png")
    for name in ("Normal_gt.png", "._7.png", "normals.tif", "preview.png"):
        (capture_folder / name).write_bytes(b"not a frame")
    capture = fastps.load_capture(capture_folder, mask=capture_folder / "outline.png")
    np.testing.assert_array_equal(capture.stored_images, before)


def test_grey_jpegs_are_read_as_srgb_unless_told(matte, tmp_path):
    for index, frame in enumerate(matte.images[..., 0]):
        write_image(tmp_path / f"{index}.jpg", quantize(encode_srgb(frame)))
    np.savetxt(tmp_path / "rig.csv", matte.lights, delimiter=",")
    capture = fastps.load_capture(tmp_path, lights=tmp_path / "rig.csv")
    np.testing.assert_allclose(capture.images, matte.images[..., 0], atol=0.02)
    np.testing.assert_allclose(fastps.reconstruct(capture, method="lstsq").normals, matte.normals, atol=0.05)
    as_linear = fastps.load_capture(tmp_path, lights=tmp_path / "rig.csv", curve="linear")
    np.testing.assert_allclose(as_linear.images, encode_srgb(matte.images[..., 0]), atol=0.02)
