"""Whole scenes through `trackweave track`: the counting error of lines on the ground, and the command's time.

Usage: python -m benchmarks.scene_runs counting DATA/cameras | time DATA/cameras
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import trackweave
from benchmarks.counting import SHARES, crossings
from benchmarks.measuring import table
from trackweave.io.boxes import read_boxes
from trackweave.io.cameras import Placement
from trackweave.io.sources import Clip, open_source
from trackweave.testing import make_plaza


def true_paths(clips: list[Clip]) -> list[np.ndarray]:
    """Each object's frames, with the median of the places where the cameras' labels put its feet."""
    parts = []
    for clip, placement in zip(clips, Placement.of(clips).values(), strict=True):
        labels = read_boxes(clip.truth)
        feet = np.column_stack([labels.boxes[:, [0, 2]].mean(axis=1), labels.boxes[:, 3], np.ones(len(labels))])
        ground = feet @ placement.homography.T
        parts.append(np.column_stack([labels.ids, labels.frames, ground[:, :2] / ground[:, 2:]]))
    rows = np.vstack(parts)
    rows = rows[np.lexsort((rows[:, 1], rows[:, 0]))]
    moments = np.split(rows, np.flatnonzero(np.diff(rows[:, :2], axis=0).any(axis=1)) + 1)
    rows = np.array([np.median(moment, axis=0) for moment in moments])
    return np.split(rows[:, 1:], np.flatnonzero(np.diff(rows[:, 0])) + 1)


def counting_error(scene: Path) -> list[str]:
    """Seven lines along each axis cut the walked ground into equally busy strips."""
    clips = open_source(scene)
    paths = true_paths(clips)
    places = np.vstack(paths)[:, 1:]
    (xs, ys), far = np.quantile(places, SHARES, axis=0).T, 10 * np.abs(places).max()
    lines = [[[x, -far], [x, far]] for x in xs] + [[[far, y], [-far, y]] for y in ys]
    true = np.zeros((len(lines), 2))
    for path in paths:
        for line, past in enumerate([*(path[:, 1] - x for x in xs), *(path[:, 2] - y for y in ys)]):
            true[line] += crossings(path[:, 0], past, past, clips[0].fps)[0]
    run = trackweave.track(scene, "multi-camera", lines={f"line{at}": np.array(ends) for at, ends in enumerate(lines)})
    for _ in run:
        pass
    found = np.array([[counts["in"], counts["out"]] for counts in run.summary["scene"].values()])
    return [scene.name, f"{true.sum():.0f}", f"{found.sum()}", f"{100 * np.abs(found - true).sum() / true.sum():.1f}"]


def timed(name: str, scene: Path, scratch: Path, *options: object) -> list[str]:
    clips, before, started = open_source(scene), resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command = [sys.executable, "-m", "trackweave", "track", scene, "-r", "multi-camera", "-q", "-o", scratch / name]
    subprocess.run(list(map(str, [*command, *options])), check=True, capture_output=True)
    seconds, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    processor = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    sizes = len(clips), sum(clip.length for clip in clips), sum(len(read_boxes(clip.detections)) for clip in clips)
    return [name, *(f"{size:,}" for size in sizes), f"{seconds:.1f}", f"{processor:.1f}"]


def times(scenes: list[Path]) -> list[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        timed("compiling", scenes[0], scratch)
        rows = [timed(scene.name, scene, scratch) for scene in scenes]
        for cameras in (16, 64):
            plaza = make_plaza(cameras, people=35).write(scratch / f"plaza-{cameras}")
            for embeddings in plaza.glob("*/det/*.npy"):
                embeddings.unlink()
            rows.append(timed(f"generated, {cameras}", plaza, scratch))
        filmed = make_plaza(4).write(scratch / "filmed", "video")
        return [*rows, timed("generated, with --video", filmed, scratch, "--video", scratch / "all.mp4")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["counting", "time"])
    parser.add_argument("scenes", type=Path, help="a folder of scenes")
    options = parser.parse_args()
    scenes = sorted(options.scenes.glob("*/"))
    if options.what == "counting":
        print(table(["Scene", "True crossings", "Counted", "Error, %"], list(map(counting_error, scenes))))
    else:
        print(table(["Scene", "Cameras", "Frames", "Boxes", "Seconds", "CPU seconds"], times(scenes)))


if __name__ == "__main__":
    main()
