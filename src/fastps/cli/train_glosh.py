"""fastps train glosh"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fastps.cli import train_options as options


def _folder(text: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="DIR", help=text)


def train_glosh(
    output: options.Output,
    configuration: Annotated[Literal["compact", "paper"], typer.Option(help="Layer sizes.")] = "compact",
    scale_by_scale: Annotated[
        bool | None,
        typer.Option(
            "--scale-by-scale/--together", help="Train one scale at a time.", show_default="for paper"
        ),
    ] = None,
    photos: Annotated[
        Path | None,
        _folder("Your own photos, to fine-tune on without truth. Starts from the shipped weights."),
    ] = None,
    textures: Annotated[Path | None, _folder("Images to paint the generated scenes with.")] = None,
    environments: Annotated[Path | None, _folder("Latitude-longitude maps to light them with.")] = None,
    meshes: Annotated[Path | None, _folder("OBJ files to furnish them with.")] = None,
    batch: Annotated[
        int | None, typer.Option(min=2, help="Scenes a step.", show_default="32 on a GPU, 4 on the CPU")
    ] = None,
    size: Annotated[int, typer.Option(min=32, max=1024, help="Side of a scene, in pixels.")] = 256,
    steps: options.Steps = None,
    minutes: options.Minutes = None,
    learning_rate: Annotated[
        float | None,
        typer.Option(min=0.0, help="Peak learning rate.", show_default="0.002; 0.0002 with --photos"),
    ] = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    start_from: options.StartFrom = None,
) -> None:
    """Train GLoSH on generated scenes, or fine-tune it on your own photos."""
    from fastps.synth.intrinsic.assets import Assets
    from fastps.training.glosh import GLoSHRecipe, Settings
    from fastps.weights import shipped_weights

    if photos and configuration == "compact":
        start_from = start_from or shipped_weights("glosh")
    if learning_rate is None:
        learning_rate = 2e-4 if photos else 2e-3
    if scale_by_scale is None:
        scale_by_scale = configuration == "paper"

    def make_recipe() -> GLoSHRecipe:
        settings = Settings(configuration, scale_by_scale, batch, size // 4 * 4, photos)
        return GLoSHRecipe(settings, Assets.load(textures, environments, meshes))

    options.run_training(make_recipe, output, steps, minutes, learning_rate, seed, device, start_from)
