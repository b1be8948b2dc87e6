"""fastps decompose"""

import time
from pathlib import Path
from typing import Annotated

import typer

import fastps
from fastps.cli import options
from fastps.cli.console import say
from fastps.cli.inputs import for_each_input
from fastps.errors import InputError


def decompose(
    photos: Annotated[
        list[Path], typer.Argument(metavar="PHOTO...", help="JPEG, PNG or TIFF files, or folders of them.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Gets one folder a photo.")],
    mask: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A mask image for every photo, instead of its alpha.")
    ] = None,
    curve: options.Curve = None,
    weights: options.Weights = None,
    device: options.Device = None,
) -> None:
    """Split single photos into reflectance, shading, normals and light."""
    from fastps.intrinsic.outputs import FILES, write_decomposition
    from fastps.io.curves import parse_curve
    from fastps.io.photos import photos_in, read_photo
    from fastps.io.results import check_destination

    chosen_curve = parse_curve(curve) if curve else None

    def contents(source: Path) -> list[Path]:
        found = [path for path in photos_in(source) if not mask or path.resolve() != mask.resolve()]
        return found or [source]

    def run(source: Path, folder: Path) -> None:
        if source.is_dir():
            raise InputError(f"{source}: holds no JPEG, PNG or TIFF photo")
        check_destination(folder, FILES)
        start = time.perf_counter()
        photo = read_photo(source, mask=mask, curve=chosen_curve)
        linear = photo.linear()
        read = time.perf_counter()
        parts = fastps.decompose(linear, photo.mask, weights=weights, device=device)
        del linear  # a large photo's memory serves the files instead
        seconds = {"read": round(read - start, 3), "decompose": round(time.perf_counter() - read, 3)}
        report = {
            "photo": str(source.resolve()),
            "curve": str(photo.curve),
            "masked": photo.mask is not None,
            "weights": weights and str(weights.resolve()),
            "seconds": seconds,
        }
        write_decomposition(folder, parts, report)
        say(f"{source}: {photo}; took {seconds['decompose']:.2f} s; wrote {folder}")

    for_each_input([path for source in photos for path in contents(source)], output, run)
