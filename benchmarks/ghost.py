"""Times `ghost` with embeddings passed in, and with its own network on video.

python benchmarks/ghost.py DATA
"""

import sys
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from trackweave import Tracker
from trackweave.io.boxes import read_boxes
from trackweave.io.sources import open_source

WIDTHS = (256, 512)
NOISE = 0.5  # of a made-up embedding, against its identity's own vector


def timed(tracker: Tracker, frames: Iterable[tuple]) -> np.ndarray:
    """Wall-clock seconds, CPU seconds, frames and boxes, summed over the `update` calls."""
    totals = np.zeros(4)
    for arguments in frames:
        wall, cpu = time.perf_counter(), time.process_time()
        tracker.update(*arguments)
        totals += time.perf_counter() - wall, time.process_time() - cpu, 1, len(arguments[0])
    return totals


def with_embeddings(detections: Path, width: int) -> list[tuple]:
    """Real boxes with made-up embeddings, which are alike along the tracks that `default` finds."""
    table, tracker, random, frames = read_boxes(detections), Tracker("default"), np.random.default_rng(0), []
    identities = random.normal(size=(2000, width))
    for _, rows in table.by_frame():
        boxes = table.detections[rows]
        tracks, embeddings = tracker.update(boxes), NOISE * random.normal(size=(len(boxes), width))
        embeddings[tracks.detection_indices] += identities[tracks.ids]
        frames.append((boxes, None, embeddings.astype(np.float32)))
    return frames


def show(what: str, totals: np.ndarray, unit: str, per_second: float) -> None:
    wall, cpu, _, boxes = totals / totals[2]
    print(f"{what:<44}{boxes:4.0f} boxes{wall * per_second:7.0f} {unit} a frame ({cpu * per_second:.0f} of CPU)")


def time_passed_embeddings(data: Path) -> None:
    for width in WIDTHS:
        totals = np.zeros(4)
        for sequence in open_source(data / "boxes/MOT17-val-half"):
            frames = with_embeddings(sequence.detections, width)
            timed(Tracker("ghost"), frames[:20])
            totals += timed(Tracker("ghost", fps=sequence.fps), frames)
        show(f"MOT17-val-half, {width} values passed in", totals, "µs", 1e6)


def time_video(data: Path) -> None:
    totals = np.zeros(4)
    for sequence in open_source(data / "video/people-val"):
        table, tracker = read_boxes(sequence.detections), Tracker("ghost", fps=sequence.fps)
        frames = ((table.detections_at(frame.number), frame.image) for frame in sequence.frames())
        timed(tracker, [next(frames), next(frames)])
        totals += timed(tracker, frames)
    show("people-val, embedding included", totals, "ms", 1e3)


if __name__ == "__main__":
    time_passed_embeddings(Path(sys.argv[1]))
    time_video(Path(sys.argv[1]))
