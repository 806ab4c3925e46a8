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
    HomographiesOption,
    OffsetsOption,
    OverridesOption,
    RecipeOption,
    parse_offsets,
)


def explain(
    sources: Annotated[
        list[str],
        Argument(
            metavar="SOURCE", help="A video, a folder of images, a sequence folder, a detections file, or a scene."
        ),
    ],
    frame: Annotated[int, Option(metavar="N", min=1, help="The frame, counted from 1.")],
    track_id: Annotated[int, Option("--id", metavar="K", min=1, help="The id that `track` gives, with these options.")],
    recipe: RecipeOption = "default",
    camera: Annotated[
        str | None, Option(metavar="NAME", help="In a scene, the camera whose frame it is; by default the first.")
    ] = None,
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
    homographies: HomographiesOption = None,
    offsets: OffsetsOption = None,
) -> None:
    """Say why a track was matched, lost, born, ended or hidden in one frame, or linked between cameras."""
    from trackweave.core.recipe.merge import parse_overrides
    from trackweave.explaining import explain

    explanation = explain(
        sources,
        recipe,
        parse_overrides(overrides or []),
        frame=frame,
        id=track_id,
        camera=camera,
        homographies=homographies,
        offsets=parse_offsets(offsets),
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
