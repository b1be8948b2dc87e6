"""fastps evaluate"""

from pathlib import Path
from typing import Annotated

import typer

from fastps.cli import options
from fastps.cli.console import print_table, progress_bar, say
from fastps.cli.startup import import_torch
from fastps.errors import InputError
from fastps.stereo.methods import DEFAULT_METHOD


def evaluate(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A data set, or one of its objects.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Gets error maps.")
    ] = None,
    method: options.Method = DEFAULT_METHOD,
    lights: Annotated[
        list[str] | None,
        typer.Option(metavar="COUNTS", help="Light counts, such as 96,10,4. By default all lights."),
    ] = None,
    trials: Annotated[int, typer.Option(min=1, help="Random draws for each count below all lights.")] = 10,
    withhold_intensities: Annotated[
        bool, typer.Option("--withhold-intensities", help="Ignore light_intensities.txt.")
    ] = False,
    weights: options.Weights = None,
    device: options.Device = None,
) -> None:
    """Score on DiLiGenT, MIT or IIW, told by the layout."""
    from fastps.evaluation import diligent, intrinsic

    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    import_torch()
    with progress_bar(folder.name) as progress:
        if diligent.recognises(folder):
            scores = diligent.evaluate(
                folder,
                method=method,
                light_counts=_parse_counts(lights or []),
                trials=trials,
                withhold_intensities=withhold_intensities,
                weights=weights,
                device=device,
                output=output,
                progress=progress,
            )
        elif not intrinsic.recognises(folder):
            raise InputError(
                f"{folder}: is laid out neither as DiLiGenT (captures with Normal_gt.mat), "
                "as MIT (folders with reflectance.png) nor as IIW (photos with .json files)"
            )
        elif lights or withhold_intensities or method != DEFAULT_METHOD:
            raise InputError(
                f"{folder}: holds single photos; --method and the light options are for DiLiGenT"
            )
        else:
            scores = intrinsic.evaluate(
                folder, weights=weights, device=device, output=output, progress=progress
            )

    digits = scores.digits if isinstance(scores.digits, list) else [scores.digits] * len(scores.columns)
    rows = [
        [name, *(f"{value:.{decimals}f}" for value, decimals in zip(values, digits, strict=True))]
        for name, values in (*scores.rows.items(), ("mean", scores.means))
    ]
    say(scores.title)
    print_table(["object", *scores.columns], rows)
    if output:
        say(f"Wrote {output}")


def _parse_counts(texts: list[str]) -> list[int]:
    try:
        return [int(count) for text in texts for count in text.replace(",", " ").split()]
    except ValueError:
        raise InputError(f"--lights: expected counts such as 96,10,4, not {' '.join(texts)!r}") from None
