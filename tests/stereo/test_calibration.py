import numpy as np
import pytest
from PIL import Image

import fastps
from fastps.evaluation.metrics import angular_error
from fastps.io.curves import encode_srgb
from fastps.io.images import upright
from fastps.io.writers.encoding import quantize, write_image
from fastps.stereo.calibration.mirror_ball import calibrate

TILTS, SLANTS = np.arange(8) * 2.4, np.radians(np.linspace(8, 75, 8))
LIGHTS = np.stack([np.sin(SLANTS) * np.cos(TILTS), np.sin(SLANTS) * np.sin(TILTS), np.cos(SLANTS)], axis=1)
BALL = X, Y, RADIUS = 130.4, 60.7, 48.0
ROWS, COLUMNS = np.indices((150, 200))
DISC = np.hypot(COLUMNS - X, ROWS - Y) < RADIUS


def glow(reflected, direction, degrees):
    return np.exp(-np.square(angular_error(reflected, np.array(direction, float)) / degrees))


def render(brightness=(20,) * 8):
    """A ball that also mirrors a window, and the subject, which each light brightens differently."""
    x, y = (COLUMNS - X) / RADIUS, (Y - ROWS) / RADIUS
    normals = np.dstack([x, y, np.sqrt((1 - x * x - y * y).clip(0))])
    reflected = 2 * normals[..., 2:] * normals - [0, 0, 1]
    room = 0.02 + 3 * glow(reflected, [-0.8, 0.5, 0.35], 7)
    subject = glow(reflected, [0.9, -0.6, 0.1], 14)
    frames = [
        np.where(DISC, room + power * (glow(reflected, light, 3) + 0.01 * (1 + light[0]) * subject), 0.9)
        for light, power in zip(LIGHTS, brightness, strict=True)
    ]
    return (frames + np.random.default_rng(0).normal(0, 0.003, (8, *DISC.shape))).clip(0, 1)


def saved(folder, frames, orientation=1):
    folder.mkdir()
    exif = Image.Exif()
    exif[274] = orientation
    for index, frame in enumerate(frames):
        Image.fromarray(quantize(encode_srgb(frame))).save(
            folder / f"ball {index + 5}.jpg", quality=90, exif=exif
        )
    return folder


@pytest.mark.parametrize("brightness", [[20] * 8, [0.1] * 8, [20, 0.06] * 4])
def test_lights_are_found_beside_brighter_reflections(brightness):
    assert angular_error(calibrate(render(brightness), circle=BALL).lights, LIGHTS).max() < 0.5


def test_a_mask_may_have_a_stand_a_hole_and_a_cut_edge():
    mask = DISC | ((abs(COLUMNS - X) < 8) & (ROWS > Y) & (ROWS < Y + 60))
    mask[55:60, 120:125] = False
    found = calibrate(render()[:, :, :172], mask=mask[:, :172])
    np.testing.assert_allclose(found.circle, BALL, atol=0.15)
    assert angular_error(found.lights, LIGHTS).max() < 0.5


def test_a_focal_length_corrects_a_ball_near_the_edge():
    focal, centre, radius = 50 * 1000 / np.hypot(36, 24), np.array([0.25, 0.15, -1]), 0.05
    rows, columns = np.indices((600, 800))[:, 40:210, 605:775]
    rays = np.dstack([columns - 399.5, 299.5 - rows, np.full(rows.shape, -focal)])
    rays /= np.linalg.norm(rays, axis=2, keepdims=True)
    along = rays @ centre
    depth = along**2 - centre @ centre + radius**2
    normals = ((along - np.sqrt(depth.clip(0)))[..., None] * rays - centre) / radius
    reflected = rays - 2 * (rays * normals).sum(axis=2, keepdims=True) * normals
    window = ((0, 0), (40, 390), (605, 25))
    frames = np.pad([glow(reflected, light, 3) * (depth > 0) for light in LIGHTS[:4]], window)
    mask = np.pad(depth > 0, window[1:])
    assert angular_error(calibrate(frames, mask=mask).lights, LIGHTS[:4]).min() > 10
    assert angular_error(calibrate(frames, mask=mask, focal_length=50).lights, LIGHTS[:4]).max() < 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give the ball"),
        ({"mask": (ROWS > 9) & (ROWS < 50) & (abs(COLUMNS - X) < 50)}, "not round"),
        ({"circle": (500, 60, 48)}, "is no ball"),
        ({"circle": (1, 2)}, "expected x, y and the radius"),
        ({"circle": (40, 100, 30)}, "no highlight in frame_1"),
    ],
)
def test_a_wrong_ball_is_refused(options, message):
    with pytest.raises(fastps.InputError, match=message):
        calibrate(render(), **options)


def test_a_matte_ball_is_refused():
    x, y = (COLUMNS - X) / RADIUS, (Y - ROWS) / RADIUS
    frames = np.einsum("kn,nhw->khw", LIGHTS, [x, y, np.sqrt((1 - x * x - y * y).clip(0))]).clip(0) * DISC
    with pytest.raises(fastps.InputError, match="Is there a mirror ball"):
        calibrate(frames, mask=DISC)


@pytest.mark.parametrize("orientation", [3, 6])
def test_the_ball_may_be_outlined_in_a_viewer_that_turned_the_frames(tmp_path, orientation):
    folder = saved(tmp_path / "shots", render(), orientation)
    shown = upright(DISC, orientation)
    write_image(tmp_path / "outline.png", quantize(shown))
    y, x = np.argwhere(shown).mean(axis=0)
    for ball in ({"mask": tmp_path / "outline.png"}, {"circle": (x, y, RADIUS)}, {"circle": BALL}):
        assert angular_error(calibrate(folder, **ball).lights, LIGHTS).max() < 1


@pytest.mark.parametrize(
    ("name", "text"),
    [("circle.txt", f"{X}, {Y}, {RADIUS}"), ("circle_data.txt", f"{X + 1}\n{150 - Y}\n{RADIUS}")],
)
def test_a_circle_file_among_the_shots_is_used(tmp_path, name, text):
    folder = saved(tmp_path / "shots", render())
    (folder / name).write_text(text)
    write_image(folder / "setup.jpg", np.zeros((9, 9), np.uint8))
    np.testing.assert_allclose(calibrate(folder).circle, BALL)


def test_a_frame_without_a_highlight_is_named_and_keeps_its_place(run, tmp_path):
    folder = saved(tmp_path / "coin and sphere", render([20, 20, 0, 20, 20, 20, 20, 20]))
    write_image(folder / "sphere_mask.png", quantize(DISC))
    status, out, _ = run("calibrate", folder)
    assert status == 0
    assert "no highlight in ball 7.jpg" in out
    (tmp_path / "coin").mkdir()
    for index in range(8):
        write_image(tmp_path / "coin" / f"IMG_{340 + index}.png", np.full((4, 4), index, np.uint8))
    own, other = (
        fastps.load_capture(folder),
        fastps.load_capture(tmp_path / "coin", lights=folder / "lights.lp"),
    )
    kept = [0, 1, 3, 4, 5, 6, 7]
    assert own.mask.all()
    assert other.stored_images[:, 0, 0].tolist() == kept
    for capture in (own, other):
        assert angular_error(capture.lights, LIGHTS[kept]).max() < 1


@pytest.mark.parametrize("name", ["rig.lp", "rig.check.png"])
def test_only_an_unedited_calibration_is_replaced(run, tmp_path, name):
    command = (
        "calibrate",
        saved(tmp_path / "shots", render()),
        "-o",
        tmp_path / "out" / "rig.lp",
        "--circle",
    )
    assert [run(*command, circle)[0] for circle in ("130,60,50", "130,61,48")] == [0, 0]
    assert {file.name for file in (tmp_path / "out").iterdir()} == {"rig.lp", "rig.check.png"}
    (tmp_path / "out" / name).write_text("mine")
    status, _, err = run(*command, "130,61,48")
    assert status == 1
    assert "fastps did not write this file" in err
    assert (tmp_path / "out" / name).read_text() == "mine"


def test_a_diameter_is_not_taken_for_the_radius():
    with pytest.raises(fastps.InputError, match="diameter"):
        calibrate(render(), circle=(X, Y, 2 * RADIUS))
    assert calibrate(render()[:4], circle=BALL).found.all()  # whose highlights are as near the centre
