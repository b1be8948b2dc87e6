"""Choosing among a result's files by name."""

from collections.abc import Iterable, Sequence

from fastps.errors import InputError

DECOMPOSITION_FILES = (
    "reflectance.tif",
    "shading.tif",
    "sh_shading.tif",
    "normals.tif",
    "lighting.npz",
    "preview.png",
)


def output_name(file: str) -> str:
    """The name that picks a file with its kin: "normals" for normals.png, "gradients" for gradients_x.tif."""
    return file.partition(".")[0].removesuffix("_x").removesuffix("_y")


def output_names(files: Sequence[str]) -> str:
    return ", ".join(dict.fromkeys(map(output_name, files)))


def select_files(outputs: Iterable[str], files: Sequence[str]) -> tuple[str, ...]:
    """Those of `files` that `outputs` names, in their own order. An item may list several, with commas."""
    text = outputs if isinstance(outputs, str) else ",".join(outputs)
    chosen: set[str] = set()
    for name in text.lower().replace(",", " ").split() or [""]:
        matches = [file for file in files if name in ("all", file, output_name(file))]
        if not matches:
            raise InputError(f"outputs: {name!r} is not one of {output_names(files)} or all")
        chosen.update(matches)
    return tuple(file for file in files if file in chosen)
