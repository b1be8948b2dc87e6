import json

import numpy as np
import tifffile
import torch

import fastps
from fastps.intrinsic.preview import preview
from fastps.io.curves import LINEAR, SRGB
from fastps.io.images import read_image
from fastps.io.writers.encoding import quantize, write_image
from fastps.ops.sh import sh_shade

PHOTO = np.random.default_rng(0).uniform(0.1, 0.9, (21, 34, 3)).astype(np.float32)


def product(folder):
    return tifffile.imread(folder / "reflectance.tif") * tifffile.imread(folder / "shading.tif")


def test_a_folder_of_every_format_finishes_around_an_unreadable_photo(run, tmp_path):
    files = {
        "a.JPG": (quantize(PHOTO), SRGB),
        "c.png": (quantize(PHOTO, np.uint16), LINEAR),
        "d.png": (quantize(PHOTO[..., 0]), SRGB),
        "e.tif": (PHOTO * 40, LINEAR),
    }
    for name, (pixels, _) in files.items():
        write_image(tmp_path / name, pixels)
    (tmp_path / "b.jpg").write_bytes((tmp_path / "a.JPG").read_bytes()[:700])
    (tmp_path / "notes.txt").write_text("not a photo")

    status, _, err = run("decompose", tmp_path, "-o", tmp_path / "out")
    (message,) = err.splitlines()
    assert status == 1
    assert "b.jpg" in message
    assert sorted(path.name for path in (tmp_path / "out").glob("*/")) == ["a", "c", "d", "e"]
    for name, (_, curve) in files.items():
        linear = curve.to_linear(read_image(tmp_path / name).pixels)
        np.testing.assert_allclose(product(tmp_path / "out" / name[0]), linear * np.ones(3), rtol=1e-5)


def test_the_stored_lights_render_the_stored_sh_shading(run, tmp_path):
    mask = np.pad(np.ones((11, 14), np.uint8), ((2, 8), (15, 5)))
    write_image(tmp_path / "a.png", quantize(PHOTO))
    write_image(tmp_path / "mask.png", mask)
    assert (
        run(
            "decompose",
            tmp_path,
            "--mask",
            tmp_path / "mask.png",
            "--curve",
            "linear",
            "-o",
            tmp_path / "out",
        )[0]
        == 0
    )
    (folder,) = (tmp_path / "out").glob("*/")
    np.testing.assert_allclose(product(folder), quantize(PHOTO) / 255 * mask[..., None], rtol=1e-5)
    assert json.loads((folder / "report.json").read_text())["curve"] == "linear"
    assert read_image(folder / "preview.png").pixels.std() > 30

    with np.load(folder / "lighting.npz") as lights:
        maps = tifffile.imread(folder / "normals.tif"), lights["local_sh"]
        normals, local_sh = (torch.from_numpy(values).permute(2, 0, 1)[None] for values in maps)
        rendered = sh_shade(normals, torch.from_numpy(lights["global_sh"])[None], local_sh)[0].permute(
            1, 2, 0
        )
    np.testing.assert_allclose(
        tifffile.imread(folder / "sh_shading.tif"), rendered.numpy() * mask[..., None], atol=1e-5
    )


def test_an_empty_folder_and_a_missing_file_are_both_reported(run, tmp_path):
    status, _, err = run("decompose", tmp_path, tmp_path / "absent.jpg", "-o", tmp_path / "out")
    missing, empty = sorted(err.splitlines(), key=lambda line: "absent" not in line)
    assert status == 1
    assert "holds no JPEG" in empty
    assert "absent.jpg: no such file" in missing


def test_photos_are_found_at_any_depth_but_not_among_the_results(run, tmp_path):
    (tmp_path / "trip").mkdir()
    for name in ("a.png", "trip/a.png", "trip/a.jpg"):
        write_image(tmp_path / name, quantize(PHOTO))
    for tally in ("3 done, 0 up to date", "0 done, 3 up to date"):
        assert tally in run("decompose", tmp_path, "-o", tmp_path, "--outputs", "normals,preview")[1]
    assert len(list(tmp_path.rglob("normals.tif"))) == 3
    assert not list(tmp_path.rglob("shading.tif"))


def test_a_photo_written_by_strips_equals_the_whole(run, tmp_path, monkeypatch):
    photo, mask = np.tile(PHOTO, (30, 18, 1)), np.pad(np.ones((400, 500), np.uint8), ((150, 80), (12, 100)))
    write_image(tmp_path / "a.tif", photo)
    write_image(tmp_path / "mask.png", mask)
    whole = fastps.decompose(photo, mask)
    monkeypatch.setattr("fastps.intrinsic.upsampling._STRIP_ROWS", 37)
    assert run("decompose", tmp_path / "a.tif", "--mask", tmp_path / "mask.png", "-o", tmp_path)[0] == 0
    for name in ("reflectance", "shading", "sh_shading", "normals"):
        np.testing.assert_allclose(
            tifffile.imread(tmp_path / "a" / f"{name}.tif"), getattr(whole, name), atol=1e-4
        )
    assert np.abs(read_image(tmp_path / "a" / "preview.png").pixels - preview(whole).astype(int)).mean() < 0.1
