"""Times `trackweave track` with given detections beside decoding the same video alone.

    python benchmarks/video.py [SEQUENCE_FOLDER]...

Each sequence folder needs video.mp4 and det/det.txt. Without any, a small and a large scene are generated. Times are
the best of three runs in one process, so they leave out Python's start-up and include the result's files.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import av
from av.video.reformatter import VideoReformatter

from trackweave.io.sources import open_source
from trackweave.running.destinations import Destinations
from trackweave.running.job import TrackJob
from trackweave.running.settings import Settings
from trackweave.testing.scenes import make_scene

REPEATS = 3


def decode(clip: Path, to_bgr: bool) -> None:
    reformatter = VideoReformatter()
    with av.open(clip) as container:
        container.streams.video[0].thread_type = "AUTO"
        for picture in container.decode(video=0):
            if to_bgr:
                reformatter.reformat(picture, format="bgr24").to_ndarray()


def track(folder: Path, recipe: str, destinations: Destinations) -> None:
    settings = Settings.of(recipe, detections=folder / "det" / "det.txt")
    list(TrackJob(open_source(folder / "video.mp4"), settings, destinations).record())


def seconds(job: Callable[[], None]) -> tuple[float, float]:
    """Elapsed time, and CPU time over all threads."""
    wall, cpu = time.perf_counter(), time.process_time()
    job()
    return time.perf_counter() - wall, time.process_time() - cpu


def measure(folder: Path, scratch: Path) -> None:
    (sequence,) = open_source(folder)
    rows, drawn = Destinations(scratch / "tracks.txt"), Destinations(scratch / "tracks.txt", scratch / "tracks.mp4")
    jobs = {
        "decode to BGR": partial(decode, folder / "video.mp4", True),
        "decode, no conversion": partial(decode, folder / "video.mp4", False),
        "bytetrack": partial(track, folder, "bytetrack", rows),
        "default": partial(track, folder, "default", rows),
        "bytetrack --video": partial(track, folder, "bytetrack", drawn),
        "default --video": partial(track, folder, "default", drawn),
    }
    rounds = [{name: seconds(job) for name, job in jobs.items()} for _ in range(REPEATS)]
    best = {name: [min(times[name][kind] for times in rounds) for kind in (0, 1)] for name in jobs}
    print(f"\n{sequence.name}: {sequence.size[0]}x{sequence.size[1]}, {sequence.length} frames")
    print(f"{'':24}{'ms a frame':>12}{'x decode':>10}{'CPU ms':>10}{'x decode':>10}")
    for name, times in best.items():
        pairs = zip(times, best["decode to BGR"], strict=True)
        print(f"{name:26}" + "".join(f"{1000 * own / sequence.length:10.2f}{own / base:10.2f}" for own, base in pairs))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        folders = [Path(argument) for argument in sys.argv[1:]] or [
            make_scene("mixed", frames=200, objects=8, size=size).write(scratch / f"generated-{size[1]}p", "video")
            for size in ((640, 360), (1920, 1080))
        ]
        for folder in folders:
            measure(folder, scratch)


if __name__ == "__main__":
    main()
