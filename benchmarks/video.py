"""Times `trackweave track` with given detections beside decoding, and transcoding, the same video.

    python benchmarks/video.py [SEQUENCE_FOLDER]...

Each sequence folder needs video.mp4 and det/det.txt. Without any, a small and a large scene are generated. Times are
the best of three runs in one process, so they leave out Python's start-up and include the result's files.
Transcoding has the encoder settings of `--video`. Its FFmpeg row needs the `ffmpeg` program.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from trackweave.io.encoding import X264_OPTIONS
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


def transcode_with_pyav(clip: Path, target: Path) -> None:
    with av.open(clip) as container, av.open(target, "w") as output:
        source = container.streams.video[0]
        stream = output.add_stream(
            "libx264", source.guessed_rate, X264_OPTIONS, width=source.width, height=source.height
        )
        source.thread_type, stream.thread_type = "AUTO", "FRAME"
        for picture in container.decode(source):
            picture.pict_type = av.video.frame.PictureType.NONE  # or the source's key frames are forced on the encoder
            output.mux(stream.encode(picture))
        output.mux(stream.encode())


def transcode_with_ffmpeg(clip: Path, target: Path) -> None:
    options = [word for name, value in X264_OPTIONS.items() for word in (f"-{name}", value)]
    command = ["ffmpeg", "-nostdin", "-v", "error", "-y", "-i", clip, "-an", "-c:v", "libx264", *options, target]
    subprocess.run(command, check=True)


def track(folder: Path, recipe: str, destinations: Destinations) -> None:
    settings = Settings.of(recipe, detections=folder / "det" / "det.txt")
    list(TrackJob(open_source(folder / "video.mp4"), settings, destinations).record())


def seconds(job: Callable[[], None]) -> tuple[float, float]:
    """Elapsed time, and CPU time over all threads and child processes."""
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    job()
    return time.perf_counter() - wall, sum(os.times()[:4]) - cpu


def measure(folder: Path, scratch: Path) -> None:
    (sequence,) = open_source(folder)
    rows, drawn = Destinations(scratch / "tracks.txt"), Destinations(scratch / "tracks.txt", scratch / "tracks.mp4")
    clip, copy = folder / "video.mp4", scratch / "copy.mp4"
    decoding = {
        "decode to BGR": partial(decode, clip, True),
        "decode, no conversion": partial(decode, clip, False),
        "bytetrack": partial(track, folder, "bytetrack", rows),
        "default": partial(track, folder, "default", rows),
    }
    encoding = {"FFmpeg, transcoding": partial(transcode_with_ffmpeg, clip, copy)} if shutil.which("ffmpeg") else {}
    encoding |= {
        "PyAV, transcoding": partial(transcode_with_pyav, clip, copy),
        "bytetrack --video": partial(track, folder, "bytetrack", drawn),
        "default --video": partial(track, folder, "default", drawn),
    }
    print(f"\n{sequence.name}: {sequence.size[0]}x{sequence.size[1]}, {sequence.length} frames")
    for jobs, baseline in ((decoding, "x decode"), (encoding, "x transcode")):
        rounds = [[seconds(job) for job in jobs.values()] for _ in range(REPEATS)]
        best = 1000 * np.min(rounds, axis=0) / sequence.length
        print(f"{'':24}{'ms a frame':>12}{baseline:>12}{'CPU ms':>12}{baseline:>12}")
        for name, times in zip(jobs, best, strict=True):
            pairs = zip(times, best[0], strict=True)
            print(f"{name:24}" + "".join(f"{own:12.2f}{own / base:12.2f}" for own, base in pairs))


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
