"""`trackweave calibrate`."""

from pathlib import Path
from typing import Annotated

import typer


def calibrate(
    source: Annotated[list[str], typer.Argument(help="Videos, folders of images or sequence folders. No labels.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The calibration to write (.json).")],
    model: Annotated[str, typer.Option(help="The re-id model, as `appearance.model` takes it.")] = "reid-person",
    detections: Annotated[Path | None, typer.Option(help="A file of detections, instead of a detector.")] = None,
    detector: Annotated[str | None, typer.Option(help="The detector, as `track` takes it.")] = None,
    classes: Annotated[str | None, typer.Option(help="The classes to keep, such as person,dog.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing file.")] = False,
    device: Annotated[str | None, typer.Option(help="cpu, cuda or mps.")] = None,
    standardise_pixels: Annotated[bool, typer.Option(help="As `appearance.standardise_pixels`.")] = True,
) -> None:
    """Measure a re-id model's distances on your footage, so that recipes' limits fit them."""
    from trackweave.core.errors import InputError
    from trackweave.models.reid.calibration import write_calibration
    from trackweave.models.reid.embedders import open_embedder
    from trackweave.running.track import track
    from trackweave.training.reid import footage

    if output.suffix.lower() != ".json":
        raise InputError(f"A calibration's name must end in .json, and {output} does not.")
    if output.exists() and not overwrite:
        raise InputError(f"{output} exists. Choose another name, or add --overwrite.")
    tracked = track(source, "default", detections=detections, detector=detector, classes=classes, device=device)
    embedder, _ = open_embedder(model, device, adapt=True, standardise_pixels=standardise_pixels)
    calibration = footage.calibrate(tracked, embedder)
    write_calibration(output, calibration, model)
    for mode, distances in calibration.items():
        print(f"{mode}: same object {distances.same:.3f}, different objects {distances.different:.3f}")
    typer.echo(f"Use it with: --set appearance.calibration={output}", err=True)
