"""Result folders, which appear whole or not at all and replace nothing but what fastps wrote.

A folder's report.json lists its files with their checksums. That list is how a later run tells its own
files, which it may replace, from the user's.
"""

import json
import os
import shutil
import uuid
import zlib
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import fastps
from fastps.errors import InputError
from fastps.io.encoding import write_image
from fastps.io.files import writing

REPORT = "report.json"
FORMAT_VERSION = 1


def write_result(folder: Path, files: Mapping[str, np.ndarray | bytes], report: Mapping[str, Any]) -> None:
    """Write `files` and report.json into `folder`. Arrays are encoded as their names' suffixes say."""
    with writing(folder):
        earlier = check_destination(folder, files)
        # Staging on the folder's own file system makes every move below a rename.
        staging = (folder if folder.exists() else folder.parent) / f".fastps-partial-{uuid.uuid4().hex}"
        staging.mkdir(parents=True)
        try:
            with ThreadPoolExecutor() as pool:
                checksums = list(pool.map(_write_file, [staging / name for name in files], files.values()))
            header = {"fastps": fastps.__version__, "format_version": FORMAT_VERSION}
            content = {**header, **report, "files": dict(zip(files, checksums, strict=True))}
            (staging / REPORT).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
            if not folder.exists():
                staging.rename(folder)
                return
            # In this order old and new files never mix, and the report lists every file of ours at each step.
            for name in earlier:
                (folder / name).unlink()
            for name in (REPORT, *files):
                (staging / name).replace(folder / name)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def check_destination(folder: Path, names: Iterable[str]) -> list[str]:
    """Raise InputError if writing `names` would replace a file that fastps did not write as it now is.

    Returns the earlier result's files. Call it before a long computation, to fail early.
    """
    with writing(folder):
        if not folder.exists():
            return []
        if not folder.is_dir():
            raise InputError(f"{folder}: is a file, and the result needs a folder of that name")
        listed = _listed_files(folder / REPORT)
        ours = [
            path.name
            for path in folder.iterdir()
            if listed and path.name in listed and path.is_file() and _checksum(path) == listed[path.name]
        ]
    for name in [*names, REPORT] if listed is None else names:
        if name not in ours and os.path.lexists(folder / name):
            raise InputError(
                f"{folder / name}: fastps did not write this file, or it has been changed since. "
                "Move it, or choose another output folder"
            )
    return ours


def _listed_files(report: Path) -> dict[str, str] | None:
    """The checksums in one of our reports; None if the file is absent or someone else's."""
    try:
        content = json.loads(report.read_bytes())
        return dict(content["files"]) if "fastps" in content else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _write_file(path: Path, content: np.ndarray | bytes) -> str:
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        write_image(path, content)
    return _checksum(path)


def _checksum(path: Path) -> str:
    crc = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            crc = zlib.crc32(chunk, crc)
    return f"crc32:{crc:08x}"
