"""`trackweave grid`: a frame with its coordinates, to read the points of lines and zones from."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from trackweave.cli.places import GroundOption, LinesOption, ZonesOption, analysis_options
from trackweave.cli.track import RecipeOption
from trackweave.core.errors import InputError

_SUFFIXES = (".png", ".jpg", ".jpeg")


def grid(
    source: Annotated[str, Argument(metavar="SOURCE", help="A video, images, a camera number or a stream URL.")],
    output: Annotated[Path, Option("--output", "-o", metavar="OUT.png", help="The picture.")] = Path("grid.png"),
    frame: Annotated[int, Option(metavar="N", min=1, help="Which frame to show.")] = 1,
    lines: LinesOption = None,
    zones: ZonesOption = None,
    ground: GroundOption = None,
    recipe: RecipeOption = "default",
) -> None:
    """Save a frame with a labelled grid, and any lines and zones, to pick and check their points."""
    from trackweave.core.atomic import whole_file
    from trackweave.core.runtime.tracker import Tracker
    from trackweave.io.drawing import draw_grid, draw_shapes
    from trackweave.io.frames import opencv
    from trackweave.io.overwriting import check_outputs
    from trackweave.running.settings import Settings
    from trackweave.running.track import open_sources

    if output.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{output}: the picture's name must end in {', '.join(_SUFFIXES)}")
    settings = Settings.of(recipe, **analysis_options(lines, zones, ground=ground))
    shapes = Tracker(settings.recipe).analyses.drawing()
    clip, *others = open_sources([source], None, 0)
    if others:
        raise InputError(f"there are {len(others) + 1} sequences; give one, such as {clip.origin}")
    if clip.footage is None:
        raise InputError(f"{clip.origin} has no pixels. Give the video that the boxes are from.")
    check_outputs([output], clip.belongings())
    image = next((one.image for one in clip.frames() if one.number >= frame), None)
    if image is None:
        raise InputError(f"{clip.origin} has no frame {frame}")
    draw_grid(image)
    draw_shapes(image, shapes)
    with whole_file(output) as path:
        path.write_bytes(opencv().imencode(output.suffix, image)[1].tobytes())
    print(f"Wrote {output}: {image.shape[1]}×{image.shape[0]} pixels, from the top left", file=sys.stderr)
