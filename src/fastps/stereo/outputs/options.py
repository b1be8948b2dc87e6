"""What to write for a reconstruction. Importing this needs no NumPy."""

from collections.abc import Iterable
from dataclasses import dataclass

from fastps.errors import InputError
from fastps.io.quantities import check_pixel_size
from fastps.io.results.selection import select_files

FILES = (
    "normals.tif",
    "normals.png",
    "albedo.tif",
    "uncertainty.tif",
    "preview.png",
    "gradients_x.tif",
    "gradients_y.tif",
    "curvature.tif",
    "height.tif",
    "mesh.ply",
)
DEFAULT_OUTPUTS = ("normals", "albedo", "uncertainty", "preview")
DEFAULT_FILES = select_files(DEFAULT_OUTPUTS, FILES)
CONVENTIONS = ("opengl", "directx")
MAX_HEIGHT_PIXELS = 2**28


@dataclass(frozen=True)
class OutputOptions:
    """The files of a result, and how they state directions and lengths.

    Args:
        outputs: names such as "normals", "height" or "all", or single files such as "normals.png". They are
            kept as the files that they stand for, so equal choices compare equal.
        convention: "opengl" has y up, as everywhere in fastps; "directx" has it down in the normal maps.
        pixel_size: the width of a pixel on the surface. By default that of a rig of near lights, or else
            lengths are in pixels.
        unit: the name of the unit of `pixel_size`, such as "mm". It only labels the results.
    """

    outputs: Iterable[str] = DEFAULT_OUTPUTS
    convention: str = "opengl"
    pixel_size: float | None = None
    unit: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "outputs", select_files(self.outputs, FILES))
        object.__setattr__(self, "convention", self.convention.lower())
        if self.convention not in CONVENTIONS:
            raise InputError(f"convention: {self.convention!r} is neither {' nor '.join(CONVENTIONS)}")
        if self.pixel_size is not None:
            check_pixel_size(self.pixel_size)
        if self.unit is not None and not (self.unit.isprintable() and 0 < len(self.unit) <= 32):
            raise InputError(f"unit: expected a short name such as mm, not {self.unit!r}")
        if self.unit and self.pixel_size is None:
            raise InputError(
                f"unit: give the pixel size in {self.unit} too, or lengths can only be in pixels"
            )

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(self.outputs)

    @property
    def needs_height(self) -> bool:
        return "height.tif" in self.files or "mesh.ply" in self.files

    @property
    def needs_surface(self) -> bool:
        """Whether any file is derived from the normals' geometry."""
        return not set(self.files) <= set(DEFAULT_FILES)

    def check_size(self, height: int, width: int) -> None:
        """Raise InputError if these outputs cannot be made for frames of this size."""
        if self.needs_height:
            check_height_size(height, width)


def check_height_size(height: int, width: int) -> None:
    if height * width > MAX_HEIGHT_PIXELS:
        raise InputError(
            f"height: {width} x {height} is past the limit of {MAX_HEIGHT_PIXELS // 10**6} megapixels "
            "for a height map or mesh"
        )
