"""Writing an .lp file and its check picture, over nothing but an earlier pair that nobody has edited.

Other programs allow no remark in an .lp file, so the picture carries the file's checksum.
"""

import os
import zlib
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngInfo

from fastps.errors import InputError
from fastps.io.files import writing
from fastps.io.results.staging import staging_folder

_KEY = "fastps calibration 1"


def picture_path(lights: Path) -> Path:
    return lights.with_suffix(".check.png")


def check_destination(lights: Path) -> None:
    """Raise InputError if saving would replace a file that fastps did not write as it now is."""
    if lights.suffix.lower() != ".lp":
        raise InputError(f"{lights}: the name must end in .lp")
    picture = picture_path(lights)
    try:
        with PngImageFile(picture) as image:
            recorded = image.info.get(_KEY)
    except (OSError, SyntaxError):
        recorded = None
    with writing(lights):
        unedited = recorded and lights.is_file() and recorded == _checksum(lights.read_bytes())
    for path, ours in ((lights, unedited), (picture, recorded)):
        if not ours and os.path.lexists(path):
            raise InputError(
                f"{path}: fastps did not write this file, or it has been changed since. "
                "Move it, or choose another name"
            )


def save_lights(path: Path, text: str, picture: np.ndarray) -> None:
    check_destination(path)
    content, tags = text.encode(errors="surrogateescape"), PngInfo()
    tags.add_text(_KEY, _checksum(content))
    with writing(path), staging_folder(path.parent) as staging:
        (staging / "lights").write_bytes(content)
        Image.fromarray(picture).save(staging / "picture", "PNG", pnginfo=tags, compress_level=1)
        path.unlink(missing_ok=True)  # so that a kill leaves no file that the picture does not vouch for
        (staging / "picture").replace(picture_path(path))
        (staging / "lights").replace(path)


def _checksum(content: bytes) -> str:
    return f"crc32:{zlib.crc32(content):08x}"
