import errno
import json

import numpy as np
import pytest

from fastps import InputError
from fastps.io.results import write_result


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
    monkeypatch.setattr("fastps.io.sinks.Sink.write", fail)
    with pytest.raises(InputError, match="cat: cannot be written: no space left"):
        write_result(tmp_path / "cat", {"a.bin": b"new", "b.tif": np.ones((2, 2))}, {})
    assert contents(tmp_path) == before


def test_a_file_in_the_folder_s_place_is_refused(tmp_path):
    (tmp_path / "cat").write_bytes(b"mine")
    for folder in (tmp_path / "cat", tmp_path / "cat" / "below"):
        with pytest.raises(InputError, match="cat"):
            write_result(folder, {"a.bin": b"new"}, {})
    assert contents(tmp_path) == {"cat": b"mine"}
