import os
import subprocess
import sys
import time

from fastps.io.results import staging
from fastps.io.results.folders import write_result
from fastps.io.results.staging import STAGING, remove_leftovers, staging_folder

WRITER = """
import sys
from pathlib import Path
from fastps.io.results.staging import staging_folder
with staging_folder(Path(sys.argv[1])) as folder:
    (folder / "half.tif").write_bytes(b"half")
    print(folder, flush=True)
    sys.stdin.read()
"""


def test_a_writer_s_staging_stays_until_it_is_killed(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER, tmp_path], text=True, **pipes) as writer:
        half = tmp_path / writer.stdout.readline().strip() / "half.tif"
        write_result(tmp_path / "first", {"a.bin": b"a"}, {})
        assert half.exists()
        writer.kill()
    assert half.exists()
    write_result(tmp_path / "second", {"a.bin": b"a"}, {})
    assert {path.name for path in tmp_path.iterdir()} == {"first", "second"}


def test_a_writer_in_this_process_is_left_alone(tmp_path):
    with staging_folder(tmp_path) as folder:
        remove_leftovers(tmp_path)
        assert folder.exists()
    assert not list(tmp_path.iterdir())


def test_another_machine_s_staging_goes_only_once_it_is_stale(tmp_path):
    folder = tmp_path / f"{STAGING}-elsewhere-1"
    folder.mkdir()
    lock, half = folder.with_suffix(".lock"), folder / "half.tif"
    long_ago = (time.time() - 2 * staging.STALE_SECONDS,) * 2
    for path in lock, half:
        path.touch()
    os.utime(lock, long_ago)
    remove_leftovers(tmp_path)
    assert half.exists()
    os.utime(half, long_ago)
    remove_leftovers(tmp_path)
    assert not list(tmp_path.iterdir())
