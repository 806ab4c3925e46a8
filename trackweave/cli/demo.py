"""`trackweave demo`: an annotated video and a file of tracks, with nothing to set up."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from trackweave.cli.track import ClassesOption, DetectorOption, DeviceOption

SCENE_NAME = "generated-scene"


def demo(
    video: Annotated[
        Path | None, Argument(metavar="VIDEO", help="Your video. Without one, a generated scene is tracked.")
    ] = None,
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="Where the results go.")] = Path("out"),
    recipe: Annotated[
        str | None,
        Option("--recipe", "-r", metavar="RECIPE", help="By default `fast` for your video on a CPU, else `default`."),
    ] = None,
    detector: DetectorOption = None,
    classes: ClassesOption = None,
    device: DeviceOption = None,
) -> None:
    """Make an annotated video and a file of tracks, of your video or of a generated scene."""
    from trackweave.cli.watching import record_in_view
    from trackweave.running.destinations import Destinations
    from trackweave.running.job import TrackJob
    from trackweave.running.settings import Settings
    from trackweave.running.track import open_sources

    recipe = recipe or ("fast" if video and _is_cpu(device) else "default")
    settings = Settings.of(recipe, detector=detector, classes=classes, device=device)
    sequences = open_sources([video or _generate_scene(output / SCENE_NAME)], fps=None, patience=None)
    for sequence in sequences:
        destinations = Destinations(output / f"{sequence.name}-tracks.txt", output / f"{sequence.name}-tracks.mp4")
        record_in_view(TrackJob([sequence], settings, destinations))
    if video is None:
        print(f"Score it: trackweave eval {output / SCENE_NAME} {destinations.result}", file=sys.stderr)
        print("Track a video of your own: trackweave demo VIDEO", file=sys.stderr)


def _is_cpu(device: str | None) -> bool:
    if device not in (None, "auto") or not find_spec("torch"):
        return device in (None, "auto", "cpu")
    from trackweave.models.devices import choose_device

    return choose_device("auto").type == "cpu"


def _generate_scene(folder: Path) -> Path:
    from trackweave.testing.scenes import make_scene

    print(f"No video was given, so this is a generated scene with simulated detections: {folder}", file=sys.stderr)
    return make_scene("mixed", frames=240, objects=8, size=(960, 540)).write(folder, "video")
