import resource
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fastps
from fastps.io.curves import encode_srgb
from fastps.io.images import upright
from fastps.io.writers.encoding import quantize, write_image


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


def test_a_dark_frame_and_a_white_card_are_read_in_linear_light(lab):
    lab.lp("c/dirs.lp", lab.frames("c/a{}.png"), range(11, -1, -1))
    lab.image("c/dark.png", 4)
    lab.frames("card/w{}.png", range(1, 13))
    capture = lab.load(expected=range(1, 12), white=lab.root / "card", curve="2", skip="a0")
    expected = (np.arange(120, 10, -10) ** 2 - 4**2) / 255**2
    np.testing.assert_allclose(capture.images[:, 0, 0], expected, rtol=1e-5)
    np.testing.assert_allclose(capture.select([3, 1]).white[:, 0, 0, 0], expected[[3, 1]], rtol=1e-5)


def test_a_white_card_s_cells_cover_the_whole_frame(tmp_path):
    ramp = np.tile((np.arange(1000) + 0.5) / 1000, (4, 250, 1))
    np.save(tmp_path / "a.npy", ramp)
    white = fastps.load_capture(
        tmp_path / "a.npy", slants=[9], tilts=[0, 90, 180, 270], white=tmp_path / "a.npy"
    ).white
    assert white.shape == (4, 32, 128, 1)
    np.testing.assert_allclose(white[0, 0, :, 0], (np.arange(128) + 0.5) / 128, atol=5e-4)


def test_near_lights_come_with_their_axes_and_follow_a_subset(lab):
    lab.frames("c/{}.png")
    rows = np.hstack([200 * lab.lights, -3 * lab.lights, np.arange(12)[:, None]])
    np.savetxt(lab.root / "c" / "light_positions.csv", rows, delimiter=",")
    lab.refuses("near lights need --pixel-size")
    near = lab.load(pixel_size=0.1).select([5, 2, 9]).near
    np.testing.assert_allclose(near.positions, 200 * lab.lights[[5, 2, 9]], rtol=1e-6)
    np.testing.assert_allclose(near.axes, -near.directions, atol=1e-6)
    assert (near.pixel_size, near.falloff.tolist()) == (0.1, [5, 2, 9])


@pytest.mark.parametrize(
    ("orientations", "width"),
    [([3] * 4, 48), ([6] * 4, 40), ([8] * 4, 48), ([6, 1, 8, 6], 48), ([5] * 4, 40)],
)
@pytest.mark.parametrize("painted_in_a_viewer", [False, True])
def test_a_mask_lies_on_the_subject_whatever_exif_says(tmp_path, orientations, width, painted_in_a_viewer):
    y, x = np.indices((40, width))
    subject = (np.hypot(x - 24, y - 13) < 9) * np.uint8(200)
    for index, orientation in enumerate(orientations):
        exif = Image.Exif()
        exif[274] = orientation
        Image.fromarray(subject).save(tmp_path / f"{index}.jpg", exif=exif)
    write_image(tmp_path / "mask.png", upright(subject, orientations[0]) if painted_in_a_viewer else subject)
    capture = fastps.load_capture(tmp_path, slants=[40], tilts=[0, 90, 180, 270])
    np.testing.assert_array_equal(capture.mask, subject > 0)
    np.testing.assert_array_equal(capture.stored_images > 100, [subject > 0] * 4)


def resident_bytes_in(folder):
    maps = Path("/proc/self/smaps").read_text().split(str(folder))[1:]
    return sum(1024 * int(entry.partition("Rss:")[2].split()[0]) for entry in maps)


@pytest.mark.skipif(not Path("/proc/self/smaps").exists(), reason="reads Linux's page counts")
def test_frames_past_the_memory_bound_live_in_a_nameless_file(capture_folder, tmp_path):
    scratch = tmp_path / "scratch"
    capture = fastps.load_capture(capture_folder, memory=1000, scratch=scratch)
    assert not list(scratch.iterdir())
    for _ in range(2):
        assert resident_bytes_in(scratch) == 0
        np.testing.assert_array_equal(
            capture.stored_images, fastps.load_capture(capture_folder).stored_images
        )
        assert resident_bytes_in(scratch) >= capture.stored_images.nbytes
        capture.select(slice(1, 5)).release()


def test_a_scratch_disk_that_is_too_small_is_refused(capture_folder, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    with pytest.raises(fastps.InputError, match="GB of scratch space"):
        fastps.load_capture(capture_folder, memory=0, scratch=tmp_path)


def test_a_scratch_disk_that_fills_up_is_named(capture_folder, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(fastps.InputError, match="scratch: cannot be written"):
            fastps.load_capture(capture_folder, memory=0, scratch=tmp_path / "scratch")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_huge_frame_is_refused_before_a_stack_is_allocated(lab):
    lab.text("c/lights.txt", lab.rows())
    for index in range(12):
        lab.text(f"c/{index}.pgm", "P5 900000 900000 255\n")
    lab.refuses(r"0\.pgm: 900000 x 900000 pixels is past the limit")


@pytest.mark.parametrize("name", ["off", "Black", "all_lights_off", "led_off"])
def test_a_dark_frame_goes_by_other_names(lab, name):
    lab.lp("c/lights.lp", lab.frames("c/led_{}.png"))
    lab.image(f"c/{name}.png", 3)
    capture = lab.load()
    assert (capture.dark == 3).all()
    assert capture.notes == (f"subtracting {name}.png as the dark frame",)


def test_a_stack_called_black_is_no_dark_frame(tmp_path):
    for name in ("black.npy", "red.npy"):
        np.save(tmp_path / name, np.ones((4, 6, 8)))
    assert fastps.load_capture(tmp_path / "red.npy", slants=40, tilts=[0, 90, 180, 270]).dark is None


@pytest.mark.parametrize("shows", [True, False])
def test_a_nearly_symmetric_mask_is_turned_back_or_doubted(tmp_path, shows):
    mask = np.zeros((60, 80), bool)
    mask[10:50, 10:70] = True
    mask[10:25, 10:25] = False
    exif = Image.Exif()
    exif[274] = 3
    for index in range(3):
        Image.fromarray(quantize(0.2 + 0.5 * mask * shows)).save(tmp_path / f"{index}.png", exif=exif)
    write_image(tmp_path / "mask.png", quantize(upright(mask, 3)))
    capture = fastps.load_capture(tmp_path, slants=40, tilts=[0, 120, 240])
    assert np.array_equal(capture.mask, mask) == shows
    assert any("EXIF" in note for note in capture.notes) != shows


def test_wrong_arguments_are_named(capture_folder):
    with pytest.raises(fastps.InputError, match="there are 6 lights"):
        fastps.load_capture(capture_folder).select([0, 1, 6])
    with pytest.raises(fastps.InputError, match="pixel size"):
        fastps.load_capture(capture_folder, pixel_size="0.1")


def test_the_whole_rig_s_intensities_serve_when_a_light_is_missing(lab):
    names = lab.frames("c/{}.png")
    kept = [k for k in range(12) if k != 2]
    lab.lp("c/lights.lp", names, kept[::-1])
    lab.text("c/light_intensities.txt", "\n".join(str(k + 1) for k in range(12)))
    np.testing.assert_allclose(lab.load(expected=kept).images, 10 / 255, rtol=1e-5)


def test_a_white_card_s_shots_may_lie_among_the_frames(lab):
    lab.lp("c/lights.lp", lab.frames("c/cat_{}.png"))
    lab.refuses("has 12 lights, but .* has 0 images", white=lab.root / "c")
    for number in range(12):
        lab.image(f"c/white_{number}.png")
    assert (lab.load(white=lab.root / "c").white == 1).all()
    (lab.root / "c/lights.lp").unlink()
    assert not lab.load(white=lab.root / "c", lights=lab.text("rig.txt", lab.rows())).notes


def test_positions_in_metres_are_pointed_out_and_need_a_pixel_size_in_metres(lab):
    lab.frames("c/{}.png")
    np.savetxt(file := lab.root / "c/leds.txt", 0.2 * lab.lights)
    assert "--positions" in lab.load().notes[0]
    assert lab.load(positions=file, pixel_size=0.005).near
    lab.refuses("in the unit of their positions", positions=file, pixel_size=5)
