"""`trackweave explain`: why a track fared as it did in one frame."""

import json
from typing import Annotated

from typer import Argument, Option

from trackweave.cli.track import (
    ClassesOption,
    DetectEveryOption,
    DetectionsFormatOption,
    DetectionsOption,
    DetectorOption,
    DeviceOption,
    FirstFrameOption,
    FpsOption,
    OverridesOption,
    RecipeOption,
)


def explain(
    source: Annotated[str, Argument(help="A video, a folder of images, a sequence folder or a detections file.")],
    frame: Annotated[int, Option(metavar="N", min=1, help="The frame, counted from 1.")],
    track_id: Annotated[int, Option("--id", metavar="K", min=1, help="The id that `track` gives, with these options.")],
    recipe: RecipeOption = "default",
    as_json: Annotated[bool, Option("--json", help="Print the explanation as JSON.")] = False,
    overrides: OverridesOption = None,
    detections: DetectionsOption = None,
    detector: DetectorOption = None,
    classes: ClassesOption = None,
    device: DeviceOption = None,
    detect_every: DetectEveryOption = 1,
    fps: FpsOption = None,
    detections_format: DetectionsFormatOption = None,
    first_frame: FirstFrameOption = None,
) -> None:
    """Say why a track was matched, lost, born, ended or hidden in one frame."""
    from trackweave.core.recipe.merge import parse_overrides
    from trackweave.explaining import explain

    explanation = explain(
        source,
        recipe,
        parse_overrides(overrides or []),
        frame=frame,
        id=track_id,
        fps=fps,
        detections=detections,
        detector=detector,
        classes=classes,
        device=device,
        detect_every=detect_every,
        detections_format=detections_format,
        first_frame=first_frame,
    )
    print(json.dumps(explanation.to_dict(), indent=2) if as_json else explanation)
