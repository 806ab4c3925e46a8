"""From a video to its tracks: HOTA against frames a second, with decoding and the detector, beside Ultralytics."""

import subprocess
import time
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from benchmarks.lab import PEOPLE, TRIAL_FRAMES, Lab
from benchmarks.measuring import figure, table
from benchmarks.plot import BLUE, GRID, INK, LIBRARY_COLOURS, PALE_BLUE
from trackweave.evaluation.counts import combine
from trackweave.evaluation.truth import load_truth
from trackweave.io.box_table import BoxTable
from trackweave.io.sources import open_source
from trackweave.running.run import Run
from trackweave.running.settings import Settings

Results = dict[str, dict[str, float]]

PEER = "Ultralytics track, YOLO11n"
PEER_FRAMES = 150  # of each video
PEER_SCRIPT = """
import sys, time
from itertools import islice
from ultralytics import YOLO
model, frames, count, seconds = YOLO("yolo11n.yaml"), int(sys.argv[1]), 0, 0.0
for video in sys.argv[2:]:
    results = model.track(video, stream=True, classes=[0], device="cpu", verbose=False)
    next(results), next(results)
    started = time.perf_counter()
    count += sum(1 for _ in islice(results, frames))
    seconds += time.perf_counter() - started
    results.close()
print(seconds / count)
"""


class Way(NamedTuple):
    recipe: str
    overrides: dict[str, Any]
    detect_every: int = 1
    timed_frames: int | None = None
    """A slow way is timed on this many frames of each video, and scored on its detector's stored boxes."""


WAYS = {
    "fast": Way("fast", {}),
    "fast, interval 0.1s": Way("fast", {"schedule.interval": "0.1s"}),
    "fast, interval 0.5s": Way("fast", {"schedule.interval": "0.5s"}),
    "default, every 6th": Way("default", {}, 6, 60),
    "default": Way("default", {}, 1, 15),
}


def tracked(videos: list[Path], way: Way, **options: Any) -> tuple[dict[str, BoxTable], float]:
    """Each video's tracks, and the seconds a frame. Loading, and a first run that compiles, are not timed."""
    options = {"classes": "person", "device": "cpu", "detect_every": way.detect_every} | options
    first = Run(open_source(videos[0])[0], Settings.of(way.recipe, way.overrides, **options | {"max_frames": 3}))
    first.all_tracks()
    results, seconds, frames = {}, 0.0, 0
    for video in videos:
        run = Run(open_source(video)[0], Settings.of(way.recipe, way.overrides, **options), first)
        started = time.perf_counter()
        results[video.parent.name if video.is_file() else video.name] = run.all_tracks()
        seconds, frames = seconds + time.perf_counter() - started, frames + run.count
    return results, seconds / frames


def measure(lab: Lab) -> Results:
    videos, truth = sorted((lab.data / PEOPLE.folder).glob("*/video.mp4")), load_truth(lab.data / PEOPLE.folder)
    limit, results = 2 * TRIAL_FRAMES if lab.trial else None, {}
    for name, way in WAYS.items():
        tracks, seconds = tracked(videos, way, max_frames=limit or way.timed_frames)
        if way.timed_frames:
            tracks, _ = tracked([video.parent for video in videos], way, detections="det/detr.txt", max_frames=limit)
        results[name] = {"seconds": seconds, "hota": combine(truth.score(tracks, hota_only=True).values()).hota}
        print(name, results[name], flush=True)
    if lab.peers:
        command = [lab.peers, "-c", PEER_SCRIPT, str(limit or PEER_FRAMES), *map(str, videos)]
        results[PEER] = {"seconds": float(subprocess.check_output(command, cwd=lab.scratch, text=True).split()[-1])}
        print(PEER, results[PEER], flush=True)
    return results


def as_table(results: Results) -> str:
    rows = [
        (name, figure(1000 * one["seconds"]), figure(1 / one["seconds"]), figure(one["hota"]) if "hota" in one else "")
        for name, one in results.items()
    ]
    return table(["", "ms a frame", "Frames a second", "HOTA"], rows)


def draw(results: Results, path: Path) -> None:
    picture = Figure((7.5, 4.2), dpi=120, layout="constrained")
    axes = picture.subplots()
    for name, one in results.items():
        speed, colour = 1 / one["seconds"], LIBRARY_COLOURS["ultralytics"]
        if name == PEER:
            axes.axvline(speed, color=colour, linestyle="--")
            where = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points", "rotation": 90}
            axes.annotate(f"{name} (speed only)", (speed, 0.02), (-12, 0), color=colour, size=9, **where)
        else:
            axes.plot(speed, one["hota"], "o", color=BLUE if name == WAYS[name].recipe else PALE_BLUE, ms=8)
            axes.annotate(name, (speed, one["hota"]), (7, 5), textcoords="offset points", color=BLUE, size=9)
    axes.set_title(f"{PEOPLE.name}, from 1080p video to tracks", loc="left", color=INK)
    axes.set_xlabel("frames a second, with decoding and the detector", color=INK)
    axes.set_ylabel("HOTA", color=INK)
    axes.margins(0.25, 0.3)
    axes.set_xlim(left=0)
    axes.tick_params(length=0, colors=INK)
    axes.grid(color=GRID)
    axes.spines[:].set_color(GRID)
    picture.savefig(path)
