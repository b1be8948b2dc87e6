import hashlib
import json
import pickle
import resource
import signal
import weakref
from dataclasses import replace

import imagecodecs
import numpy as np
import pytest
from plyfile import PlyData

import fastps
from fastps import InputError, OutputOptions
from fastps.io.decompositions import read_surface
from fastps.io.images import read_normals
from fastps.stereo.outputs.writing import write_reconstruction
from fastps.stereo.screening.suspects import SuspectFrame
from fastps.weights import shipped_weights


@pytest.fixture
def capture(matte):
    return fastps.Capture(matte.lights.astype(np.float32), matte.mask, matte.images.astype(np.float32))


@pytest.fixture
def result(capture):
    return replace(fastps.reconstruct(capture, method="lstsq"), uncertainty=np.float32(5) * capture.mask)


def in_bands(result, step):
    for top in range(0, len(result.normals), step):
        rows = slice(top, top + step)
        maps = {name: getattr(result, name)[rows].copy() for name in ("normals", "albedo", "uncertainty")}
        yield rows, replace(result, **maps)


@pytest.mark.parametrize(("step", "threads"), [(1, 1), (7, 3)])
def test_bands_give_the_files_of_the_whole(tmp_path, monkeypatch, capture, result, step, threads):
    monkeypatch.setattr("fastps.io.preview.PANEL", 8)  # so that the preview skips rows
    options = OutputOptions("all", pixel_size=0.2, unit="mm")
    write_reconstruction(tmp_path / "whole", capture, result, options)
    report = write_reconstruction(
        tmp_path / "bands", capture, in_bands(result, step), options, threads=threads
    )
    assert set(report["files"]) == set(options.files)

    slopes = fastps.gradients(result.normals)
    expected = {
        "normals.tif": result.normals,
        "albedo.tif": result.albedo,
        "uncertainty.tif": result.uncertainty,
        "gradients_x.tif": slopes[..., 0],
        "gradients_y.tif": slopes[..., 1],
        "curvature.tif": fastps.curvature(result.normals, pixel_size=0.2),
        "height.tif": fastps.height_map(result.normals, pixel_size=0.2),
    } | {name: imagecodecs.imread(tmp_path / "whole" / name) for name in ("normals.png", "preview.png")}
    for name, values in expected.items():
        np.testing.assert_array_equal(imagecodecs.imread(tmp_path / "bands" / name), values, name)
    fastps.mesh(result.normals, albedo=result.albedo, pixel_size=0.2).save(tmp_path / "mesh.ply", "mm")
    assert (tmp_path / "bands/mesh.ply").read_bytes() == (tmp_path / "mesh.ply").read_bytes()


def test_a_band_is_let_go_before_the_next_is_made(tmp_path, capture, result):
    def bands():
        for rows, band in in_bands(result, 5):
            assert [normals() for normals in earlier[1:]] == [None] * len(earlier[1:])
            earlier.append(weakref.ref(band.normals))
            yield rows, band

    earlier = []
    write_reconstruction(tmp_path, capture, bands(), OutputOptions("normals preview curvature"), threads=1)
    assert len(earlier) == 5


def test_directx_turns_green_over_in_the_normal_maps_only(tmp_path, capture, result):
    report = write_reconstruction(tmp_path, capture, result, OutputOptions("all", "DirectX"))
    assert (report["convention"], report["unit"]) == ("directx", "pixels")
    for name in "normals.tif", "normals.png":
        np.testing.assert_allclose(read_normals(tmp_path / name), result.normals * [1, -1, 1], atol=2e-5)
    np.testing.assert_array_equal(read_surface(tmp_path)[0], result.normals)
    np.testing.assert_array_equal(
        imagecodecs.imread(tmp_path / "height.tif"), fastps.height_map(result.normals)
    )


def test_the_report_identifies_weights_and_suspect_frames(tmp_path, capture, result):
    result = replace(result, method="refine", suspect_frames=(SuspectFrame(2, "9.png", "is dark"),))
    own = tmp_path / "own.safetensors"
    own.write_bytes(b"weights")
    for weights in None, own:
        write_reconstruction(
            tmp_path / "a", capture, result, report={"seconds": {"read": 9}}, weights=weights
        )
        report = json.loads((tmp_path / "a/report.json").read_text())
        digest = hashlib.sha256((weights or shipped_weights("refine")).read_bytes()).hexdigest()
        assert (report["weights"]["sha256"], report["weights"]["shipped"]) == (digest, weights is None)
    assert report["suspect_frames"] == [{"index": 2, "name": "9.png", "cause": "is dark"}]
    assert report["seconds"].keys() == {"read", "solve", "write"}
    assert min(report["seconds"].values()) >= 0


def test_bands_that_stop_leave_nothing(tmp_path, capture, result):
    def interrupted():
        yield next(in_bands(result, 5))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_reconstruction(tmp_path / "a", capture, interrupted())
    with pytest.raises(ValueError, match="cover 5 of 24 rows"):
        write_reconstruction(tmp_path / "a", capture, [next(in_bands(result, 5))])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("outputs", "room"), [("all", 0), ("all", 5000), ("height", 2000), ("mesh", 5000)])
def test_a_write_that_the_system_refuses_leaves_nothing(tmp_path, capture, result, outputs, room):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(InputError, match="cannot be written: file too large"):
            write_reconstruction(tmp_path / "a", capture, result, OutputOptions(outputs))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert not list(tmp_path.iterdir())


def test_equal_choices_compare_equal():
    options = OutputOptions(["Height, normals"])
    assert (
        options
        == OutputOptions(["normals.png", "normals.tif", "height"])
        == pickle.loads(pickle.dumps(options))
    )
    assert options.files == ("normals.tif", "normals.png", "height.tif")


@pytest.mark.parametrize(
    "mistake",
    [{"outputs": "depth"}, {"outputs": []}, {"convention": "vulkan"}, {"unit": "m\nply"}, {"unit": "mm"}],
)
def test_a_mistaken_option_is_named(mistake):
    with pytest.raises(InputError, match=f"^{next(iter(mistake))}:"):
        OutputOptions(**mistake)


def test_the_command_writes_what_is_asked_in_the_user_s_unit(run, capture_folder, tmp_path):
    options = [
        "--method",
        "lstsq",
        "--outputs",
        "normals.png",
        "--mesh",
        "--pixel-size",
        "0.5",
        "--unit",
        "mm",
    ]
    assert run("reconstruct", capture_folder, "-o", tmp_path / "out", *options)[0] == 0
    folder = tmp_path / "out" / "pot"
    assert {file.name for file in folder.iterdir()} == {"normals.png", "mesh.ply", "report.json"}
    ply = PlyData.read(folder / "mesh.ply")
    assert "unit mm" in ply.comments
    assert set(np.diff(np.unique(ply["vertex"]["x"]))) == {0.5}


def test_a_slight_defect_in_a_flat_surface_shows_in_the_preview(tmp_path):
    capture = fastps.Capture(np.eye(3), np.ones((300, 300), bool), np.ones((3, 300, 300), np.float32))
    normals = np.tile(np.float32([0, 0, 1]), (300, 300, 1))
    normals[150:153, 150:153, 0] = 0.05  # three degrees
    result = fastps.Reconstruction(normals, normals[..., 2], None, None, "lstsq")
    write_reconstruction(tmp_path, capture, result, OutputOptions("preview"))
    assert np.ptp(imagecodecs.imread(tmp_path / "preview.png")[-290:-20, -290:-20]) > 20
