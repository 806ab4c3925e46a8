"""Times each way of calling trackweave on a small and a large input.

python -m benchmarks.interfaces DATA
"""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import TRACKWEAVE, command_seconds, duration, table
from trackweave import Tracker
from trackweave.io.boxes import read_boxes
from trackweave.io.sources import open_source

SMALL = "video/deformable-shaken/gold-fish-shaken"
LARGE_BOXES, LARGE_VIDEO = "boxes/DanceTrack-dev", "video/people-val/MOT17-11"


def update_seconds(source: Path) -> float:
    seconds = 0.0
    for sequence in open_source(source):
        boxes, tracker = read_boxes(sequence.detections), Tracker(fps=sequence.fps)
        frames = [boxes.detections_at(number) for number in range(1, sequence.length + 1)]
        start = time.perf_counter()
        for detections in frames:
            tracker.update(detections)
        seconds += time.perf_counter() - start
    return seconds


def without_video(sequence: Path, scratch: Path) -> Path:
    """A set of this one sequence, with nothing to decode."""
    copy = scratch / "set" / sequence.name
    copy.mkdir(parents=True)
    for name in ("seqinfo.ini", "det", "gt"):
        (copy / name).symlink_to(sequence / name)
    return copy.parent


def measure(boxes: Path, video: Path, scratch: Path, repeats: int) -> dict[str, str]:
    tracks, on_video = scratch / "tracks", ["track", video, "--quiet", "-o", scratch / "tracks.txt"]
    commands = {
        "`track` on files of boxes": ["track", boxes, "--quiet", "-o", tracks],
        "`eval` of that result": ["eval", boxes, tracks],
        "`compare` of two recipes, no cache": ["compare", boxes, "-rdefault", "-rbytetrack", "--no-cache", "--quiet"],
        "`track` on video": on_video,
        "`track` on video, drawing": [*on_video, "--video", scratch / "tracks.mp4"],
    }
    sequences, (clip,) = open_source(boxes), open_source(video)
    count = sum(len(read_boxes(sequence.detections)) for sequence in sequences)
    return {
        "Boxes": f"{count:,} in {sum(sequence.length for sequence in sequences):,} frames",
        "Video": f"{clip.length} frames of {clip.size[0]}×{clip.size[1]}",
        "`update` on all the boxes, in process": duration(min(update_seconds(boxes) for _ in range(3))),
    } | {name: duration(command_seconds([TRACKWEAVE, *words], repeats)) for name, words in commands.items()}


def main(data: Path) -> None:
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        small = measure(without_video(data / SMALL, Path(first)), data / SMALL, Path(first), repeats=2)
        large = measure(data / LARGE_BOXES, data / LARGE_VIDEO, Path(second), repeats=1)
    print(table(["", "Small", "Large"], [[name, small[name], large[name]] for name in small]))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
