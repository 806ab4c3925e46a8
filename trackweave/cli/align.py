"""`trackweave align`: from a scene's footage or detections to its homographies and clock offsets."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from trackweave.cli import track
from trackweave.core.errors import InputError

if TYPE_CHECKING:
    from trackweave.io.cameras import Placement
    from trackweave.io.sources import Clip
    from trackweave.views import Alignment


def align(
    sources: Annotated[
        list[str],
        Argument(metavar="SOURCE", help="A scene: a folder of sequences or videos, or several of what `track` takes."),
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FOLDER", help="For `track --homographies`; by default beside each camera."),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Learn all cameras anew, and replace the files that are in the way.")
    ] = False,
    max_offset: Annotated[
        float, Option(metavar="SECONDS", min=0, max=60, help="How far the cameras' clocks may differ.")
    ] = 4.0,
    offsets: track.OffsetsOption = None,
    recipe: track.RecipeOption = "default",
    detections: track.DetectionsOption = None,
    detector: track.DetectorOption = None,
    overrides: track.OverridesOption = None,
    classes: track.ClassesOption = None,
    device: track.DeviceOption = None,
    detect_every: track.DetectEveryOption = 1,
    fps: track.FpsOption = None,
    max_frames: Annotated[int | None, Option(metavar="N", min=1, help="Use N frames of each; streams need it.")] = None,
    detections_format: track.DetectionsFormatOption = None,
    first_frame: track.FirstFrameOption = None,
    quiet: track.QuietOption = False,
) -> None:
    """Learn from their tracks how several cameras' views relate, and write the homographies that they lack."""
    from trackweave.cli.stopping import stoppable
    from trackweave.cli.watching import progress_of, say
    from trackweave.core.recipe.merge import parse_overrides
    from trackweave.running import aligning
    from trackweave.running.loading import Loader
    from trackweave.running.settings import Settings
    from trackweave.running.track import open_sources

    settings = Settings.of(
        recipe,
        parse_overrides(overrides or []),
        detections=detections,
        detector=detector,
        classes=classes,
        detections_format=detections_format,
        first_frame=first_frame,
        detect_every=detect_every,
        max_frames=max_frames,
        device=device,
    )
    clips, folder = open_sources(sources, fps, None), output and output.expanduser()
    if len(clips) < 2:
        raise InputError(f"aligning needs two or more cameras, but there is only {clips[0].name}")
    if clips[0].live and not (folder and max_frames):
        raise InputError("streams need -o FOLDER, and --max-frames to say how long to watch: a minute or two will do")
    known = _known(clips, folder, track.parse_offsets(offsets), overwrite)

    with stoppable():
        first = aligning.FirstPass(clips, Loader(settings, len(clips)), known)
        with nullcontext() if quiet else progress_of(lambda: first.runs):
            alignment, learned = aligning.align(first, known, max_offset)
    print(alignment.describe(), flush=True)
    if not alignment.fits:
        raise InputError("the views do not overlap, as far as their tracks show, so nothing was written")
    written = _write(clips, folder, alignment, learned, overwrite)
    if written and not quiet:
        say(f"Wrote {_listed(written)}" + (f". Use them with: --homographies {folder}" if folder else ""))
    if kept := [name for name in alignment.given if name not in alignment.alone]:
        say(f"Kept the homographies of {_listed(kept)}; --overwrite learns them anew.")


def _known(
    clips: Sequence["Clip"], folder: Path | None, offsets: Mapping[str, float], overwrite: bool
) -> dict[str, "Placement"]:
    """What there is to start from. A place that cannot be written is refused now, before the long pass."""
    from trackweave.core.atomic import check_writable
    from trackweave.io.cameras import Placement, camera_file
    from trackweave.io.sources import HOMOGRAPHY, OFFSET

    files = [camera_file(clip, kind, folder) for clip in clips for kind in (HOMOGRAPHY, OFFSET)]
    if len({path.resolve() for path in files}) < len(files):
        raise InputError("two cameras would share one homography's file; choose a folder for them with -o")
    has_files = any(path.is_file() for path in files)
    known = Placement.of(clips, folder if has_files else None, offsets, read=not overwrite)
    for clip in clips:
        if known[clip.name].homography is None:
            check_writable(camera_file(clip, HOMOGRAPHY, folder))
    return known


def _write(
    clips: Sequence["Clip"],
    folder: Path | None,
    alignment: "Alignment",
    learned: Mapping[str, "Placement"],
    overwrite: bool,
) -> list[Path]:
    from trackweave.cli.watching import say
    from trackweave.io.cameras import camera_file, find_file, write_homography, write_offset
    from trackweave.io.sources import HOMOGRAPHY, OFFSET
    from trackweave.running.aligning import REMARK

    left_over = [find_file(clip, HOMOGRAPHY, folder) for clip in clips if learned[clip.name].homography is None]
    if any(left_over):
        raise InputError(
            f"{_listed(filter(None, left_over))} could not be learned anew, and would lead to another ground than the "
            "rest. Nothing was written: move it away, or leave out its camera."
        )
    written = []
    for clip in clips:
        matrix, clock = (camera_file(clip, kind, folder) for kind in (HOMOGRAPHY, OFFSET))
        homography, offset = learned[clip.name].homography, round(learned[clip.name].offset or 0.0, 6)
        if homography is None:
            continue
        if clip.name not in alignment.given:
            write_homography(matrix, homography, REMARK)
            written.append(matrix)
        if clock.exists() and not overwrite:
            if alignment.offsets[clip.name]:
                say(f"{clock} is kept, but the tracks say that it should hold {offset}.")
        elif offset or find_file(clip, OFFSET, folder):
            write_offset(clock, offset, REMARK)
            written.append(clock)
    return written


def _listed(items: Iterable[object]) -> str:
    names = list(map(str, items))
    return ", ".join(names if len(names) <= 8 else [*names[:3], f"and {len(names) - 3} more"])
