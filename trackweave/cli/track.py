"""`trackweave track`: from a video, a stream or a file of detections to tracks."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from trackweave.cli.places import GroundOption, LinesOption, SpeedOption, ZonesOption, analysis_options
from trackweave.core.errors import InputError

RecipeOption = Annotated[
    str, Option("--recipe", "-r", metavar="RECIPE", help="A recipe's name, a YAML file, or a result's .run.yaml.")
]
DetectorOption = Annotated[
    str | None,
    Option(metavar="NAME", help="A detector plugin, a Hugging Face model (org/name), CenterNet weights, .onnx or .pt."),
]
ClassesOption = Annotated[str | None, Option(metavar="A,B", help="Track only these classes, by name or number.")]
DeviceOption = Annotated[str | None, Option(metavar="cpu|cuda|mps", help="Where networks run; by default the best.")]
OverridesOption = Annotated[
    list[str] | None, Option("--set", metavar="STAGE.PARAM=VALUE", help="Change the recipe; may be repeated.")
]
DetectionsOption = Annotated[
    Path | None,
    Option(metavar="FILE", help="Given detections: a file, a path inside each sequence, or a folder of NAME.txt."),
]
DetectEveryOption = Annotated[int, Option(metavar="N", min=1, help="Detect in every Nth frame; follow between.")]
FpsOption = Annotated[float | None, Option(help="The frame rate; by default the source's own, or 30.")]
DetectionsFormatOption = Annotated[
    str | None, Option(metavar="NAME", help="mot, csv, coco, yolo or another reader; by default detected.")
]
FirstFrameOption = Annotated[
    int | None, Option(metavar="N", min=0, help="The number that the detections give the first frame.")
]
JobsOption = Annotated[int, Option("--jobs", "-j", metavar="N", min=1, help="Work on N sequences at once.")]
RayOption = Annotated[str | None, Option(metavar="ADDRESS", help="Work on this Ray cluster: HOST:PORT or auto.")]
HomographiesOption = Annotated[
    Path | None, Option(metavar="FOLDER", help="For a scene: a folder of CAMERA.homography.txt, as `align` writes.")
]
OffsetsOption = Annotated[
    list[str] | None,
    Option("--offset", metavar="CAMERA=SECONDS", help="For a scene: add this to a camera's times; may be repeated."),
]
QuietOption = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]


def track(
    sources: Annotated[
        list[str],
        Argument(
            metavar="SOURCE",
            help="A video, a folder of images, a sequence folder, a folder of sequences or videos, a detections file, "
            "a camera number or a stream URL. NAME=SOURCE names it. With -r multi-camera, all are one scene.",
        ),
    ],
    recipe: RecipeOption = "default",
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="RESULT", help="A file, or a folder for several sequences; else stdout."),
    ] = None,
    video: Annotated[
        str | None, Option(metavar="OUT.mp4", help="Draw ids and trails; a folder for several sequences.")
    ] = None,
    lines: LinesOption = None,
    zones: ZonesOption = None,
    speed: SpeedOption = False,
    ground: GroundOption = None,
    events: Annotated[
        str | None, Option(metavar="OUT.jsonl", help="Write what happens, as it happens: a file, a folder, or - .")
    ] = None,
    detections: DetectionsOption = None,
    detector: DetectorOption = None,
    overrides: OverridesOption = None,
    classes: ClassesOption = None,
    device: DeviceOption = None,
    detect_every: DetectEveryOption = 1,
    predicted: Annotated[
        bool, Option("--predicted", help="Also report where lost tracks are predicted to be, for a second.")
    ] = False,
    fps: FpsOption = None,
    max_frames: Annotated[int | None, Option(metavar="N", min=1, help="Stop each sequence after N frames.")] = None,
    format: Annotated[
        str | None,
        Option(metavar="NAME", help="mot, csv, jsonl, parquet, kitti or cvat; by default by RESULT's suffix."),
    ] = None,
    detections_format: DetectionsFormatOption = None,
    first_frame: FirstFrameOption = None,
    patience: Annotated[
        float | None, Option(metavar="SECONDS", min=0, help="Give up on a broken stream after this long, not never.")
    ] = None,
    homographies: HomographiesOption = None,
    offsets: OffsetsOption = None,
    jobs: JobsOption = 1,
    ray: RayOption = None,
    quiet: QuietOption = False,
) -> None:
    """Track the objects in a video, a stream or a file of detections."""
    from trackweave.cli.watching import record_in_view, say, spread_in_view
    from trackweave.core.recipe.merge import parse_overrides
    from trackweave.running.destinations import Destinations
    from trackweave.running.job import TrackJob
    from trackweave.running.settings import Settings
    from trackweave.running.track import open_sources

    settings = Settings.of(
        recipe,
        parse_overrides(overrides or []),
        detections=detections,
        detector=detector,
        classes=classes,
        predicted=predicted,
        detections_format=detections_format,
        first_frame=first_frame,
        detect_every=detect_every,
        max_frames=max_frames,
        device=device,
        homographies=homographies,
        offsets=parse_offsets(offsets),
        **analysis_options(lines, zones, speed, ground),
    )
    sequences = open_sources(sources, fps, patience)
    several = len(sequences) > 1 or Path(sources[0]).expanduser() in Path(sequences[0].origin).parents
    if video == "-" or output == events == "-":
        raise InputError("stdout takes either the rows or the events, and no video")
    shows_more = video or events or settings.recipe.of_kind("analysis")
    stdout = output == "-" or not (output or events == "-" or (shows_more and (several or sys.stdout.isatty())))
    result, drawn, log = (_destination(text) if text and text != "-" else None for text in (output, video, events))
    destinations = Destinations(result, drawn, format, several, stdout, log, events == "-")
    if settings.links_cameras:
        from trackweave.running.scene_job import SceneJob

        if ray is not None or jobs > 1:
            raise InputError("a scene's cameras are tracked together, so --jobs and --ray cannot spread them")
        return record_in_view(SceneJob(sequences, settings, destinations, say=say), quiet)
    recording = TrackJob(sequences, settings, destinations)
    if ray is not None or min(jobs, len(sequences)) > 1:
        spread_in_view(recording, jobs, ray, quiet)
    else:
        record_in_view(recording, quiet)


def parse_offsets(texts: list[str] | None) -> dict[str, float]:
    offsets = {}
    for text in texts or []:
        name, _, seconds = text.rpartition("=")
        try:
            offsets[name.strip()] = float(seconds.strip().removesuffix("s"))
        except ValueError:
            name = ""
        if not name:
            raise InputError(f"--offset {text}: give a camera's name and the seconds to add, as in door=-0.4")
    return offsets


def _destination(text: str) -> Path:
    """A name that ends in a slash is a folder."""
    from trackweave.core.atomic import refuse_address

    refuse_address(path := Path(text).expanduser())
    if text.endswith(("/", os.sep)):
        path.mkdir(parents=True, exist_ok=True)
    return path
