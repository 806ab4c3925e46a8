"""Memory and frame time of `default` after a million frames, beside those after ten thousand.

python -m benchmarks.long_run DATA [FRAMES]
"""

import statistics
import sys
import time
from pathlib import Path

from benchmarks.measuring import duration, megabytes, table
from trackweave import Tracker
from trackweave.io.boxes import read_boxes

EARLY = 10_000  # frames
LAPS = 25  # of the sequence, whose median gives a frame's time


def main(data: Path, total: int = 1_000_000) -> None:
    boxes = read_boxes(data / "boxes/MOT17-val-half/MOT17-10/det/det.txt")
    frames = [boxes.detections_at(number) for number in range(1, boxes.last_frame + 1)]
    tracker, laps, marks = Tracker("default"), [], []
    for mark in (EARLY, total):
        while len(laps) * len(frames) < mark:
            start = time.perf_counter()
            for detections in frames:
                tracks = tracker.update(detections)
            laps.append((time.perf_counter() - start) / len(frames))
        marks.append((len(laps) * len(frames), tracks.ids.max(), statistics.median(laps[-LAPS:]), megabytes("VmRSS")))
    rows = [[f"{count:,}", f"{ids:,}", duration(seconds), f"{memory:.1f} MB"] for count, ids, seconds, memory in marks]
    changes = [f"{late / early - 1:+.1%}" for early, late in zip(marks[0][2:], marks[1][2:], strict=True)]
    print(table(["After frame", "Highest id", "Time a frame", "Resident memory"], [*rows, ["Change", "", *changes]]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
