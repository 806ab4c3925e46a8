"""`multi-camera` with given and with learned homographies, and how often views are wrongly found to overlap.

Usage: python -m benchmarks.views DATA [--scene NAME]... [--false-overlaps]
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np

import trackweave
from benchmarks.measuring import table
from trackweave.evaluation.across_cameras import score_across_cameras
from trackweave.evaluation.truth import load_truth
from trackweave.io.box_table import BoxTable
from trackweave.io.boxes import read_boxes
from trackweave.io.cameras import Placement
from trackweave.io.sources import Clip, open_source
from trackweave.views import ViewTracks, align_views
from trackweave.views.plan import project

SCENES = ("terrace", "laboratory", "wildtrack")
SINGLE_VIEWS = ("boxes/MOT17-val-half", "boxes/DanceTrack-dev", "suite/sports-simulated", "suite/drone-simulated")


def own_tracks(clip: Clip) -> ViewTracks:
    return ViewTracks.of(trackweave.track(clip.origin, images=False), clip.size)


def idf1(folder: Path, homographies: Mapping[str, np.ndarray], offsets: Mapping[str, float]) -> float:
    clips = open_source(folder)
    views = {c.name: trackweave.View(homographies.get(c.name), c.fps, c.size, offsets.get(c.name, 0.0)) for c in clips}
    scene, rows = trackweave.MultiCameraTracker(views), defaultdict(list)
    detections = {clip.name: read_boxes(clip.detections) for clip in clips}
    for frame in clips[0].frames(pixels=False):
        found = {name: boxes.detections_at(frame.number) for name, boxes in detections.items()}
        for name, tracks in scene.update(found, timestamp=frame.timestamp).items():
            rows[name].append((frame.number, tracks))
    results = {name: BoxTable.from_tracks(tracks) for name, tracks in rows.items()}
    return score_across_cameras(load_truth(folder), results).figures()["IDF1"]


def transfer_error(clips: list[Clip], homographies: Mapping[str, np.ndarray]) -> float:
    """The median distance, in box heights, between a labelled foot point and its image from another view."""
    labels = {clip.name: read_boxes(clip.truth) for clip in clips if clip.name in homographies}
    errors = []
    for first, second in combinations(labels, 2):
        keys = [labels[name].frames * 10**6 + labels[name].ids for name in (first, second)]
        rows = np.intersect1d(*keys, return_indices=True)[1:]
        here, there = (
            ViewTracks(labels[name].frames, labels[name].ids, labels[name].boxes).select(shared)
            for name, shared in zip((first, second), rows, strict=True)
        )
        carried = project(np.linalg.solve(homographies[second], homographies[first]), here.feet)[0]
        errors += (np.hypot(*(carried - there.feet).T) / there.heights).tolist()
    return float(np.median(errors)) if errors else np.nan


def scene_row(folder: Path) -> list[str]:
    clips = open_source(folder)
    given = {name: placement.homography for name, placement in Placement.of(clips).items()}
    views = {clip.name: own_tracks(clip) for clip in clips}
    start = time.process_time()
    learned = align_views(views)
    seconds = time.process_time() - start
    print(learned.describe(), end="\n\n")
    return [
        folder.name,
        f"{max(map(len, learned.groups), default=0)} of {len(clips)}",
        f"{idf1(folder, given, {}):.1f}",
        f"{idf1(folder, learned.homographies, learned.offsets):.1f}",
        *(f"{transfer_error(clips, one):.2f}" for one in (given, learned.homographies)),
        f"{seconds:.1f}",
    ]


def halves(view: ViewTracks) -> tuple[ViewTracks, ViewTracks]:
    """The first and the second half of the time, both starting at 0."""
    middle = view.times.max() / 2
    late = view.select(view.times >= middle)
    return view.select(view.times < middle), ViewTracks(late.times - middle, late.ids, late.boxes, late.size)


def unrelated_pairs(data: Path) -> Iterator[tuple[str, ViewTracks, ViewTracks]]:
    scenes = [[own_tracks(clip) for clip in open_source(data / "cameras" / name)] for name in SCENES]
    singles = [own_tracks(clip) for name in SINGLE_VIEWS for clip in open_source(data / name)]
    for first, second in pairwise(singles):
        yield "different scenes", first, second
    for here, there in combinations(scenes, 2):
        yield from (("different scenes", first, second) for first in here[:4] for second in there[:4])
    for views in scenes:
        yield from (("one scene at two times", halves(a)[0], halves(b)[1]) for a, b in combinations(views, 2))
    for view in singles:
        yield "one scene at two times", *halves(view)
    for view in sum(scenes, singles):
        for place in view.feet.T:
            yield "two strips of one view", view.select(place < np.median(place)), view.select(place > np.median(place))


def false_overlap_rows(data: Path) -> list[list[str]]:
    found = defaultdict(list)
    for kind, first, second in unrelated_pairs(data):
        found[kind].append(bool(align_views({"first": first, "second": second}).homographies))
    return [[kind, str(len(verdicts)), str(sum(verdicts))] for kind, verdicts in found.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--scene", action="append", help="A folder in DATA/cameras; by default all three.")
    parser.add_argument("--false-overlaps", action="store_true")
    arguments = parser.parse_args()
    if arguments.false_overlaps:
        print(table(["Views of", "Pairs", "Found to overlap"], false_overlap_rows(arguments.data)))
        return
    header = ["Scene", "Aligned", "IDF1, given", "IDF1, learned", "Error, given", "Error, learned", "CPU seconds"]
    print(table(header, [scene_row(arguments.data / "cameras" / name) for name in arguments.scene or SCENES]))


if __name__ == "__main__":
    main()
