import errno
import itertools
import json
import os
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fastps import InputError
from fastps.io.results.folders import check_destination, write_result
from fastps.io.results.reports import finished_report, read_report

FILES = {"a.tif": np.ones((20, 20), np.float32), "b.png": np.eye(20, dtype=np.uint8)}


def contents(folder):
    return {str(file.relative_to(folder)): file.is_file() and file.read_bytes() for file in folder.rglob("*")}


def test_a_rerun_replaces_our_files_and_keeps_the_user_s(tmp_path):
    folder = tmp_path / "out" / "cat"
    write_result(folder, {"a.bin": b"old", "stale.tif": np.ones((2, 2), np.float32)}, {"run": 1})
    (folder / "notes.txt").write_bytes(b"mine")
    write_result(folder, {"a.bin": b"new"}, {"run": 2})
    found = contents(folder)
    assert json.loads(found.pop("report.json"))["run"] == 2
    assert found == {"a.bin": b"new", "notes.txt": b"mine"}


@pytest.mark.parametrize("earlier_result", [False, True])
@pytest.mark.parametrize("name", ["a.bin", "report.json"])
def test_a_foreign_or_edited_file_is_never_overwritten(tmp_path, name, earlier_result):
    if earlier_result:
        write_result(tmp_path, {"a.bin": b"old"}, {})
    (tmp_path / name).write_bytes(b'{"files": {}}')
    before = contents(tmp_path)
    with pytest.raises(InputError, match="fastps did not write this file"):
        write_result(tmp_path, {"a.bin": b"new"}, {})
    assert contents(tmp_path) == before


@pytest.mark.parametrize("earlier_result", [False, True])
def test_a_full_disk_changes_nothing(tmp_path, monkeypatch, earlier_result):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    if earlier_result:
        write_result(tmp_path / "cat", {"a.bin": b"old"}, {})
    before = contents(tmp_path)
    monkeypatch.setattr("fastps.io.writers.sinks.Sink.write", fail)
    with pytest.raises(InputError, match="cat: cannot be written: no space left"):
        write_result(tmp_path / "cat", {"a.bin": b"new", "b.tif": np.ones((2, 2))}, {})
    assert contents(tmp_path) == before


def test_a_file_in_the_folder_s_place_is_refused(tmp_path):
    (tmp_path / "cat").write_bytes(b"mine")
    for folder in (tmp_path / "cat", tmp_path / "cat" / "below"):
        with pytest.raises(InputError, match="cat"):
            write_result(folder, {"a.bin": b"new"}, {})
    assert contents(tmp_path) == {"cat": b"mine"}


def test_the_report_is_read_back_without_numpy(tmp_path):
    written = write_result(tmp_path, FILES, {"lights": [[0, 0.5, 1]] * 2, "name": 'é"\n', "empty": {}})
    assert finished_report(tmp_path) == written
    code = (
        "import sys, fastps.io.results.folders, fastps.stereo.outputs.options; print('numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False"]


@pytest.mark.parametrize("kept", [None, 0, 10, 90])
@pytest.mark.parametrize("name", ["a.tif", "b.png", "report.json"])
def test_a_deleted_or_truncated_file_is_missing_and_is_written_again(tmp_path, name, kept):
    write_result(tmp_path, FILES, {})
    whole = contents(tmp_path)
    (tmp_path / name).unlink() if kept is None else os.truncate(tmp_path / name, kept)
    assert finished_report(tmp_path) is None
    check_destination(tmp_path, FILES)
    write_result(tmp_path, FILES, {})
    assert contents(tmp_path) == whole


@pytest.mark.parametrize("report_lost", [False, True])
def test_an_edit_of_the_same_size_is_kept(tmp_path, report_lost):
    write_result(tmp_path, FILES, {})
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:-1] + b"!")
    if report_lost:
        (tmp_path / "report.json").unlink()
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"a\.tif: fastps did not write"):
        write_result(tmp_path, FILES, {})
    assert contents(tmp_path) == before


def test_a_file_that_was_saved_smaller_is_not_taken_for_a_truncated_one(tmp_path):
    write_result(tmp_path, FILES, {})
    Image.new("L", (20, 20)).save(tmp_path / "b.png")
    assert (tmp_path / "b.png").stat().st_size < read_report(tmp_path)["sizes"]["b.png"]
    with pytest.raises(InputError, match=r"b\.png: fastps did not write"):
        check_destination(tmp_path, FILES)


def test_an_input_is_not_replaced_even_if_fastps_wrote_it(tmp_path):
    write_result(tmp_path, FILES, {})
    with pytest.raises(InputError, match="would replace this input"):
        check_destination(tmp_path, ["a.tif"], [tmp_path / "b.png"])


def test_a_report_without_sizes_still_names_our_files(tmp_path):
    (tmp_path / "a.bin").write_bytes(b"old")
    report = {"fastps": "0.1.0", "format_version": 1, "files": {"a.bin": f"crc32:{zlib.crc32(b'old'):08x}"}}
    (tmp_path / "report.json").write_text(json.dumps(report))
    assert finished_report(tmp_path) is None
    write_result(tmp_path, {"a.bin": b"new"}, {})
    assert (tmp_path / "a.bin").read_bytes() == b"new"


@pytest.mark.parametrize("moves", range(7))
def test_a_rerun_that_stops_between_any_two_moves_mixes_nothing(tmp_path, monkeypatch, moves):
    def replace(source, target):
        if next(counter) == moves:
            raise KeyboardInterrupt
        os.replace(source, target)  # noqa: PTH105

    write_result(tmp_path, {"a.bin": b"old", "b.bin": b"old"}, {})
    counter = itertools.count()
    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(KeyboardInterrupt):
        write_result(tmp_path, {"a.bin": b"new", "b.bin": b"new"}, {})
    left = [path.read_bytes() for path in tmp_path.glob("*.bin")]
    assert len(set(left)) <= 1
    assert left == [b"old"] * 2 or not (tmp_path / "report.json").exists()
    write_result(tmp_path, {"a.bin": b"third"}, {})
    assert contents(tmp_path).keys() == {"a.bin", "report.json"}


def test_writers_that_race_leave_whole_results(tmp_path):
    def write(run):
        files = {name: bytes([run]) for name in ("a.bin", "b.bin")}
        write_result(tmp_path / str(run // 4), files, {"run": run}, threads=1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(120)))
    assert len(list(tmp_path.iterdir())) == 30
    for folder in tmp_path.iterdir():
        found = contents(folder)
        assert found["a.bin"] == found["b.bin"] == bytes([finished_report(folder)["run"]])
        assert len(found) == 3
