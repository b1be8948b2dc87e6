import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from fastps.io.images import read_image, read_normals
from fastps.io.writers.encoding import write_image


def test_help_starts_without_torch_or_numpy():
    code = "import sys, fastps.cli.app; print(*{'torch', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_files_are_read_and_written_without_torch():
    code = (
        "import sys, fastps.io.captures.capture, fastps.stereo.outputs.writing; print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False"]


def test_reconstruct_writes_every_output(run, matte, capture_folder, tmp_path):
    capture = capture_folder.rename(tmp_path / "[bold]pot v1.2 :smile:")
    for _ in range(2):
        status, out, err = run("reconstruct", capture, "-o", tmp_path / "out", "--method", "lstsq")
        assert (status, err) == (0, "")
    assert f"{capture}: 6 frames of 31 x 24, uint16, read as linear" in out

    folder = tmp_path / "out" / capture.name
    names = {"normals.tif", "normals.png", "albedo.tif", "preview.png", "report.json"}
    assert {file.name for file in folder.iterdir()} == names
    inside = matte.mask[..., None]
    for name in ("normals.tif", "normals.png"):
        np.testing.assert_allclose(read_normals(folder / name), matte.normals * inside, atol=1e-3)
    np.testing.assert_allclose(read_image(folder / "albedo.tif").pixels, matte.albedo * inside, atol=1e-3)
    assert read_image(folder / "preview.png").pixels.std() > 30
    report = json.loads((folder / "report.json").read_text())
    assert (report["method"], report["curve"], len(report["lights"])) == ("lstsq", "linear", 6)


def rewrite(name, change):
    return lambda folder: (folder / name).write_bytes(change((folder / name).read_bytes()))


def without_last_line(text):
    return b"\n".join(text.splitlines()[:-1])


def image(name, *shape, dtype=np.uint16):
    return lambda folder: write_image(folder / name, np.zeros(shape, dtype))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            rewrite("light_directions.txt", without_last_line),
            "light_directions.txt: has 5 lights, but .* 6 images",
        ),
        (rewrite("light_intensities.txt", without_last_line), "light_intensities.txt: has 5 intensities"),
        (
            rewrite("filenames.txt", lambda text: text.replace(b"9", b"8")),
            "filenames.txt, line 3: .* on line 2",
        ),
        (
            rewrite("light_directions.txt", lambda text: b"inf 0 1\n" + text),
            "directions.txt, line 1: .* not finite",
        ),
        (rewrite("light_directions.txt", lambda _: b"0 0 1\n" * 6), "light_directions.txt: .* one plane"),
        (rewrite("10.png", lambda data: data[:-300]), "10.png: .* truncated"),
        (image("10.png", 24, 30, 3), "10.png: is 30 x 24 .* but 7.png is 31 x 24"),
        (image("10.png", 24, 31, 3, dtype=np.uint8), "10.png: is .* uint8.* but 7.png is .* uint16"),
        (image("mask.png", 24, 31), "mask.png: the mask is empty"),
        (
            lambda folder: write_image(folder / "mask.png", np.ones((30, 24), np.uint8)),
            "mask.png: is 24 x 30, but the images are 31 x 24",
        ),
        (lambda folder: (folder / "10.png").unlink(), "filenames.txt, line 4: there is no image '10.png'"),
        (lambda folder: (folder / "light_directions.txt").unlink(), "has no light_directions.txt"),
        (shutil.rmtree, "no such folder"),
    ],
)
def test_bad_input_gets_one_message_and_no_result(run, capture_folder, tmp_path, spoil, message):
    spoil(capture_folder)
    status, out, err = run("reconstruct", capture_folder, "-o", tmp_path / "out")
    assert (status, out) == (1, "")
    assert re.fullmatch(f"error: .*{message}.*\n", err)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["summary.jsonl"]


def test_a_run_shows_its_progress_and_ends_with_its_failures(run, capture_folder, tmp_path):
    options = ("-o", tmp_path / "out", "--method", "lstsq", "--threads", "1")
    status, out, err = run("reconstruct", tmp_path / "gone", capture_folder.parent, *options)
    assert (status, err) == (1, f"error: {tmp_path / 'gone'}: no such folder or file\n")
    assert re.search(r"^\[2/2, [\d.]+ MP/s, 0:00:00 left\] .*pot: 6 frames", out, re.MULTILINE)
    assert out.endswith("2 captures: 1 done, 0 up to date, 1 failed\n")


def test_the_options_of_every_group_reach_the_result(run, capture_folder, tmp_path):
    options = "--method lstsq --skip 1 --curve srgb --outputs normals.png --convention directx --device cpu:1"
    assert run("reconstruct", capture_folder, "-o", tmp_path, *options.split())[0] == 0
    report = json.loads((tmp_path / "pot" / "report.json").read_text())
    assert (len(report["lights"]), report["curve"], report["device"]) == (5, "sRGB", "cpu:1")
    assert (list(report["files"]), report["convention"]) == (["normals.png"], "directx")


def test_the_current_folder_goes_by_its_name(run, capture_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(capture_folder)
    assert run("reconstruct", ".", "-o", tmp_path / "out", "--method", "lstsq")[0] == 0
    assert (tmp_path / "out" / capture_folder.name / "normals.tif").exists()


def test_demo_prints_the_error_and_writes_the_preview(run, tmp_path):
    status, out, _ = run("demo", "-o", tmp_path)
    errors = [float(figure) for figure in re.findall(r"mean angular error ([\d.]+)", out)]
    assert status == 0
    assert 0 < errors[-1] <= errors[0] < 20
    assert (tmp_path / "preview.png").exists()


def test_evaluate_prints_a_table_and_draws_error_maps(run, capture_folder, tmp_path):
    options = ("--method", "lstsq", "--lights", "6,4", "--trials", "2", "-o", tmp_path / "maps")
    status, out, _ = run("evaluate", capture_folder.parent, *options)
    assert status == 0
    assert [line.split() for line in out.splitlines()[1:4]] == [
        ["object", "6", "lights", "4", "lights"],
        ["pot", "0.00", "0.00"],
        ["mean", "0.00", "0.00"],
    ]
    assert {file.name for file in (tmp_path / "maps").iterdir()} == {"pot-6.png", "pot-4.png", "report.json"}


@pytest.mark.parametrize(
    ("lights", "message"), [("7", "3 to 6 lights, not at 7"), ("0", "not at 0"), ("ten", "--lights")]
)
def test_evaluate_refuses_impossible_counts(run, capture_folder, lights, message):
    status, _, err = run("evaluate", capture_folder, "--lights", lights)
    assert status == 1
    assert message in err


def test_a_frame_that_disagrees_is_named_on_the_terminal_and_in_the_summary(run, capture_folder, tmp_path):
    write_image(capture_folder / "9.png", np.zeros((24, 31, 3), np.uint16))
    command = ("reconstruct", capture_folder, "-o", tmp_path, "--method", "lstsq")
    assert "left out: 9.png" in run(*command)[1]
    assert json.loads((tmp_path / "summary.jsonl").read_text())["suspect_frames"][0]["name"] == "9.png"
    assert "left out" not in run(*command, "--keep-all-frames")[1]


def test_repeated_skips_add_up(run, capture_folder, tmp_path):
    skips = "--skip", "1", "--skip", "12.png"
    _, printed, _ = run("reconstruct", capture_folder, "-o", tmp_path, "--method", "lstsq", *skips)
    assert "skipping 7.png, 12.png" in printed


def test_a_result_is_not_replaced_by_an_empty_one(run, capture_folder, tmp_path):
    command = "reconstruct", capture_folder, "-o", tmp_path, "--method", "lstsq", "--outputs"
    run(*command, "normals.png,albedo")
    assert "estimates no uncertainty" in run(*command, "uncertainty")[2]
    assert run("relight", tmp_path / "pot", "--direction", "0,0,1", "-o", tmp_path / "a.png")[0] == 0
