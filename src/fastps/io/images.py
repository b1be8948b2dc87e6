"""Reading PNG, JPEG and TIFF files, at the depth that they store.

The codecs load on first use, so that code which only handles arrays runs without them.
"""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fastps.errors import InputError
from fastps.io.curves import LINEAR, SRGB, Curve, power_curve, profile_curve
from fastps.io.files import reading

MAX_PIXELS = 2**30
_ORIENTATION_TAG = 274


@dataclass(frozen=True)
class StoredImage:
    """An image as its file holds it: nothing is scaled, linearised or turned."""

    pixels: np.ndarray  # (H, W, 1) or (H, W, 3), in the stored type
    alpha: np.ndarray | None  # (H, W), in the stored type
    format: str  # "PNG", "JPEG" or "TIFF"
    tagged_curve: Curve | None
    orientation: int  # EXIF's code, 1 to 8; see `upright`

    def curve(self, *, photo: bool = False) -> Curve:
        """The tagged curve. Untagged, a JPEG is sRGB, as is any 8-bit `photo`; all else is linear."""
        if self.tagged_curve:
            return self.tagged_curve
        return SRGB if self.format == "JPEG" or (photo and self.pixels.dtype == np.uint8) else LINEAR


def upright(array: np.ndarray, orientation: int) -> np.ndarray:
    """A view of an (H, W, ...) array, turned as a viewer shows a file with this EXIF orientation."""
    if orientation in (5, 6, 7, 8):
        array = array.swapaxes(0, 1)
    return array[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def read_image(path: str | Path) -> StoredImage:
    """Decode a file, whose type is told by its content. Raises InputError if it is missing or damaged."""
    path = Path(path)
    with reading(path, "image"):
        with path.open("rb") as file:
            signature = file.read(2)
        if signature not in _READERS:
            raise InputError(
                f"{path}: {'not a PNG, JPEG or TIFF image' if signature else 'the file is empty'}"
            )
        return _READERS[signature](path)


def read_mask(path: str | Path) -> np.ndarray:
    """A mask file as (H, W) booleans: the opaque part if it has transparency, else the bright part."""
    image = read_image(path)
    cut_out = image.alpha is not None and image.alpha.min() < image.alpha.max()
    levels = image.alpha if cut_out and image.alpha is not None else image.pixels.max(axis=2)
    # Half of the file's own maximum serves masks of 0 and 1 as well as soft or JPEG-ringed edges.
    return levels > levels.max() / 2


def read_normals(path: str | Path) -> np.ndarray:
    """A normal map as (H, W, 3) float32. Integer files hold (n + 1) / 2, float files n itself."""
    pixels = read_image(path).pixels
    if pixels.shape[2] != 3:
        raise InputError(f"{path}: a normal map needs three channels, and this image is grey")
    return pixels.astype(np.float32) if pixels.dtype.kind == "f" else 2 * LINEAR.to_linear(pixels) - 1


def _read_png(path: Path) -> StoredImage:
    import imagecodecs
    from PIL.PngImagePlugin import PngImageFile

    data = path.read_bytes()
    header = PngImageFile(io.BytesIO(data))  # Pillow reads the tags; it would decode 16-bit colour to 8 bits
    _check_size(path, *header.size)
    tags = header.info
    curve = _profile_curve(tags.get("icc_profile"))
    if curve is None and "srgb" in tags:
        curve = SRGB
    if curve is None and tags.get("gamma"):
        curve = power_curve(1 / tags["gamma"])
    return _assemble(imagecodecs.png_decode(data), "PNG", curve, _exif_orientation(tags.get("exif")))


def _read_jpeg(path: Path) -> StoredImage:
    import imagecodecs
    from PIL.JpegImagePlugin import JpegImageFile

    data = path.read_bytes()
    stream = io.BytesIO(data)
    header = JpegImageFile(stream)
    _check_size(path, *header.size)
    # libjpeg fills a cut-off picture with grey. Searching from the scan on skips a thumbnail's end marker.
    if data.rfind(b"\xff\xd9", stream.tell()) < 0:
        raise InputError(f"{path}: the JPEG is truncated")
    if header.mode == "CMYK":
        raise InputError(f"{path}: the image is CMYK; save it as RGB or grey")
    curve = _profile_curve(header.info.get("icc_profile"))
    return _assemble(
        imagecodecs.jpeg8_decode(data), "JPEG", curve, _exif_orientation(header.info.get("exif"))
    )


def _read_tiff(path: Path) -> StoredImage:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        _check_size(path, page.imagewidth, page.imagelength)
        if max(np.add(page.dataoffsets, page.databytecounts)) > tiff.filehandle.size:
            raise InputError(f"{path}: the TIFF is truncated")
        model, models = page.photometric, tifffile.PHOTOMETRIC
        decodes_to_rgb = model == models.YCBCR and page.compression == tifffile.COMPRESSION.JPEG
        if (
            model not in (models.MINISBLACK, models.MINISWHITE, models.RGB, models.PALETTE)
            and not decodes_to_rgb
        ):
            raise InputError(f"{path}: the image is {models(model).name}; save it as RGB or grey")
        pixels = page.asarray()
        if page.axes == "SYX":
            pixels = np.moveaxis(pixels, 0, -1)
        if model == models.PALETTE and page.colormap is not None:
            pixels = page.colormap.T.take(pixels, axis=0)
        if model == models.MINISWHITE:
            pixels = ~pixels
        if pixels.dtype == bool:
            pixels = pixels * np.uint8(255)
        if pixels.ndim > 3 or (pixels.ndim == 3 and pixels.shape[2] > 4) or pixels.dtype.kind == "c":
            raise InputError(
                f"{path}: {pixels.dtype} pixels of shape {pixels.shape} are neither grey nor RGB"
            )
        return _assemble(
            pixels, "TIFF", _profile_curve(page.iccprofile), page.tags.valueof(_ORIENTATION_TAG, 1)
        )


_READERS = {b"\x89P": _read_png, b"\xff\xd8": _read_jpeg, b"II": _read_tiff, b"MM": _read_tiff}


def _check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{path}: {width} x {height} pixels is past the limit of one gigapixel")


def _profile_curve(profile: bytes | None) -> Curve | None:
    return profile_curve(profile) if profile else None


def _exif_orientation(block: bytes | None) -> int:
    from PIL.Image import Exif

    exif = Exif()
    exif.load(block or b"")
    return exif.get(_ORIENTATION_TAG, 1)


def _assemble(pixels: np.ndarray, format: str, curve: Curve | None, orientation: int) -> StoredImage:
    pixels = np.atleast_3d(pixels)
    if pixels.shape[2] in (2, 4):
        return StoredImage(pixels[..., :-1], pixels[..., -1], format, curve, int(orientation))
    return StoredImage(pixels, None, format, curve, int(orientation))
