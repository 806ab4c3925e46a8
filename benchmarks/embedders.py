"""How well each embedder tells the objects of one video apart, seconds later, and what a crop costs it.

Usage: python -m benchmarks.embedders DATA [-m MODEL ...] [--part tuning|held-out|all] [--cache FOLDER] [--speed]

Each detection that matches a label is paired with all those 1 to 4 seconds later. The score is the share of one
object's pairs that are more alike than 98% of the pairs of two objects, as a mean over the videos.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

import trackweave
from benchmarks.ghost_ablation import share_networks
from benchmarks.measuring import figure, table
from benchmarks.video_sets import PARTS, Case, cases
from trackweave.core.data.descriptions import Descriptions
from trackweave.core.data.frame import Frame
from trackweave.core.data.overlap import iou_matrix
from trackweave.io.boxes import read_boxes
from trackweave.plugins.memory.visibility import compare_parts, part_weights, visible_points

COLOUR = "colour_histogram"
MODELS = (COLOUR, "facebook/dinov2-small", "reid-person", "reid-any")
GAP = (1.0, 4.0)  # seconds
FALSE_SHARE = 0.02
CLEAR, HIDDEN = 0.7, 0.2  # a crop with a visibility between these is occluded
MOST_FRAMES = 40  # of a video
LEAST_PAIRS = 20
TIMED_CROPS = 5  # in a call: about what `accurate` asks for in a frame
TIMED_CALLS = 15
COLUMNS = ("People", "Occluded", "Occluded, by parts", "Animals and riders")


@dataclass(frozen=True)
class Sighting:
    """A frame's detections that match a label."""

    time: float
    image: np.ndarray
    boxes: np.ndarray
    ids: np.ndarray
    visibility: np.ndarray
    points: np.ndarray  # what a tracker can know of that: the other detections in front


def sightings(case: Case) -> Iterator[Sighting]:
    labels, step = read_boxes(case.clip.truth), -(-len(case.detections) // MOST_FRAMES)
    labels = labels.select(labels.flags)
    for index, (found, image) in enumerate(zip(case.detections, case.images(), strict=True)):
        if index % step:
            continue
        rows, boxes = labels.rows_at(index + 1), found[found[:, 4] >= 0.3, :4]
        overlaps = iou_matrix(boxes, labels.boxes[rows])
        pairs = np.array(linear_sum_assignment(overlaps, maximize=True))
        own, label = pairs[:, overlaps[*pairs] >= 0.5]
        points = visible_points(boxes[own], boxes, case.clip.size)
        visibility = points.mean(axis=(1, 2)) if case.data_set == "TUD" else labels.visibility[rows][label]
        if len(own):
            yield Sighting(index / case.fps, image, boxes[own], labels.ids[rows][label], visibility, points)


def tracker_with(model: str, rows: int = 1, columns: int = 1) -> trackweave.Tracker:
    chosen = {"use": model} if model == COLOUR else {"use": "reid", "model": model}
    stages = {"appearance": chosen | {"part_rows": rows, "part_columns": columns}}
    return trackweave.Tracker({"extends": "default", "stages": stages}, device="cpu")


def cosines(described: Sequence[Descriptions], seen: list[Sighting]) -> np.ndarray:
    """Between every two crops, over the parts that both show."""
    vectors = np.concatenate([each.vectors for each in described])
    weights = np.concatenate([part_weights(parts, each.points) for parts, each in zip(described, seen, strict=True)])
    weights += 0.01  # two crops with no part in common are compared whole
    pairs = np.indices((len(vectors), len(vectors))).reshape(2, -1).T
    return compare_parts(vectors, weights, vectors, weights, pairs)[0].reshape(len(vectors), -1)


def recognised(alike: np.ndarray, seen: list[Sighting], occluded: bool) -> float:
    """In per cent, between a clear crop and another that is clear or occluded. NaN if there are too few pairs."""
    times = np.concatenate([np.full(len(each.ids), each.time) for each in seen])
    ids, visibility = (np.concatenate([getattr(each, key) for each in seen]) for key in ("ids", "visibility"))
    gaps, clear, same = np.abs(times[:, None] - times), visibility >= CLEAR, ids[:, None] == ids
    counted = (
        (gaps >= GAP[0]) & (gaps <= GAP[1]) & clear[:, None] & (~clear & (visibility >= HIDDEN) if occluded else clear)
    )
    own, strangers = alike[counted & same], alike[counted & ~same]
    if min(len(own), len(strangers)) < LEAST_PAIRS:
        return np.nan
    return 100 * float(np.mean(own > np.quantile(strangers, 1 - FALSE_SHARE)))


def scores(model: str, videos: dict[Case, list[Sighting]]) -> list[float]:
    trackers, found = [tracker_with(model), tracker_with(model, 4, 2)], defaultdict(list)
    show = share_networks([] if model == COLOUR else trackers)

    def describe(each: Sighting) -> list[Descriptions]:
        show(each.image)
        return [tracker.stage("appearance").of_boxes(Frame(image=each.image), each.boxes) for tracker in trackers]

    for case, seen in videos.items():
        whole, in_parts = zip(*map(describe, seen), strict=True)
        alike = cosines(whole, seen)
        if case.data_set == "deformable-shaken":
            found[COLUMNS[3]].append(recognised(alike, seen, False))
        else:
            found[COLUMNS[0]].append(recognised(alike, seen, False))
            found[COLUMNS[1]].append(recognised(alike, seen, True))
            found[COLUMNS[2]].append(recognised(cosines(in_parts, seen), seen, True))
    return [float(np.nanmean(found[column])) for column in COLUMNS]


def milliseconds_a_crop(model: str, seen: list[Sighting]) -> float:
    """CPU time, cropping included."""
    stage, times = tracker_with(model).stage("appearance"), []
    for each in seen[:TIMED_CALLS]:
        frame, boxes = Frame(image=np.array(each.image)), np.resize(each.boxes, (TIMED_CROPS, 4))
        started = time.process_time()
        stage.of_boxes(frame, boxes)
        times.append(time.process_time() - started)
    return 1000 * float(np.median(times)) / TIMED_CROPS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds video/")
    parser.add_argument("-m", "--model", action="append", help="`colour_histogram`, or what `appearance.model` takes")
    parser.add_argument("--part", choices=PARTS, default="tuning")
    parser.add_argument("--cache", type=Path, help="as for benchmarks.video_sets")
    parser.add_argument("--speed", action="store_true", help="only time the models")
    arguments = parser.parse_args()
    chosen = [case for case in cases(arguments.data, arguments.part, arguments.cache, [1]) if case.detector == "det"]
    videos = {case: list(sightings(case)) for case in chosen[: 1 if arguments.speed else None]}
    rows = []
    for model in arguments.model or MODELS:
        shares = [] if arguments.speed else [f"{share:.0f}" for share in scores(model, videos)]
        rows.append([f"`{model}`", *shares, figure(milliseconds_a_crop(model, videos[chosen[0]]))])
    print(table([arguments.part, *([] if arguments.speed else COLUMNS), "ms a crop"], rows))


if __name__ == "__main__":
    main()
