"""`trackweave export`."""

from pathlib import Path
from typing import Annotated

import typer

from trackweave.core.errors import InputError


def export(
    weights: Annotated[str, typer.Argument(help="CenterNet or re-id weights: a file, or the name of shipped ones.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The ONNX file to write.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing file.")] = False,
) -> None:
    """Export a CenterNet detector or a re-id network to ONNX, which runs without torch."""
    from trackweave.models import require_models

    if output.suffix.lower() != ".onnx":
        raise InputError(f"The exported file must end in .onnx, and {output} does not.")
    if output.exists() and not overwrite:
        raise InputError(f"{output} exists. Choose another name, or add --overwrite.")
    require_models("Exporting")
    from trackweave.training.export import export_weights

    export_weights(weights, output)
    print(output)
