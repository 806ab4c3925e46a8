"""Measures the recipe `multi-camera`: IDF1 across cameras, and the time for a moment.

python -m benchmarks.cameras [ground] [apart] [speed] [--data DATA] [--tuning] [--set KEY=VALUE ...]

`ground` has overlapping views with homographies. `apart` cuts each of some real videos into three strips that do not
touch, and gives each strip a colour cast of its own: it is no real footage from several cameras.
"""

import argparse
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.measuring import duration, figure, table
from benchmarks.video_sets import Case, cases
from trackweave import MultiCameraTracker, View
from trackweave.core.recipe.merge import parse_overrides
from trackweave.evaluation.across_cameras import score_across_cameras
from trackweave.evaluation.truth import Truth
from trackweave.io.box_table import BoxTable
from trackweave.io.boxes import read_boxes
from trackweave.io.sources import open_source

PARTS = {"whole": (0.0, 1.0), "first half": (0.0, 0.5), "second half": (0.5, 1.0)}
TUNED_ON = {("terrace", "first half"), ("wildtrack", "first half")}
STRIPS = {"left": (0.0, 0.26), "middle": (0.37, 0.63), "right": (0.74, 1.0)}  # of the width
CASTS = {"left": (1.0, 1.0, 1.0), "middle": (0.8, 0.85, 0.9), "right": (1.0, 0.95, 0.85)}  # on blue, green and red
BOXES, FPS = 35, 30.0

Rows = dict[str, list[tuple[int, np.ndarray]]]
Overrides = Mapping[str, Any]


def idf1(labels: Rows, results: Rows) -> float:
    truth = Truth.from_tables({name: BoxTable.from_tracks(rows) for name, rows in labels.items()}, "classless")
    tables = {name: BoxTable.from_tracks(rows) for name, rows in results.items()}
    return score_across_cameras(truth, tables).figures()["IDF1"]


def _as_rows(labels: BoxTable, frame: int) -> np.ndarray:
    """A frame's labels as a tracker's rows."""
    here = labels.frames == frame
    return np.column_stack([labels.detections[here, :4], labels.ids[here], np.tile([1, 0, -1], (here.sum(), 1))])


def on_ground(scene: Path, part: str, overrides: Overrides) -> float:
    """A new tracker on a part of a scene."""
    clips = {clip.name: clip for clip in open_source(scene)}
    views = {
        name: View(np.loadtxt(scene / name / "homography.txt"), clip.fps, clip.size) for name, clip in clips.items()
    }
    found = {name: read_boxes(scene / name / "det" / "det.txt") for name in clips}
    truth = {name: read_boxes(scene / name / "gt" / "gt.txt") for name in clips}
    tracker, length = MultiCameraTracker(views, overrides=overrides), max(boxes.last_frame for boxes in found.values())
    labels, results = ({name: [] for name in clips} for _ in range(2))
    for frame in range(int(PARTS[part][0] * length) + 1, int(PARTS[part][1] * length) + 1):
        for name, tracks in tracker.update({name: boxes.detections_at(frame) for name, boxes in found.items()}).items():
            results[name].append((frame, np.asarray(tracks)))
            labels[name].append((frame, _as_rows(truth[name], frame)))
    return idf1(labels, results)


def _in_strip(rows: np.ndarray, left: int, right: int) -> np.ndarray:
    """The boxes whose centres are in a strip, as it shows them."""
    rows = rows[np.abs(rows[:, 0] + rows[:, 2] - left - right) < right - left].astype(np.float64)
    rows[:, [0, 2]] = rows[:, [0, 2]].clip(left, right) - left
    return rows


def apart(case: Case, overrides: Overrides) -> float:
    tracker = MultiCameraTracker(list(STRIPS), overrides={"camera": "none", **overrides}, fps=case.fps)
    labels, results = ({name: [] for name in STRIPS} for _ in range(2))
    labelled = case.truth.labels
    truth, casts = (
        labelled.select((labelled.detections[:, 4] > 0) & (labelled.detections[:, 5] == 1)),  # pedestrians that count
        {name: (np.arange(256)[:, None] * cast).astype(np.uint8) for name, cast in CASTS.items()},
    )
    for frame, (image, found) in enumerate(zip(case.images(), case.detections, strict=True), 1):
        edges = {name: [round(side * image.shape[1]) for side in strip] for name, strip in STRIPS.items()}
        images = {name: cv2.LUT(image[:, left:right], casts[name][None]) for name, (left, right) in edges.items()}
        for name, tracks in tracker.update({name: _in_strip(found, *edges[name]) for name in STRIPS}, images).items():
            results[name].append((frame, np.asarray(tracks)))
            labels[name].append((frame, _in_strip(_as_rows(truth, frame), *edges[name])))
    return idf1(labels, results)


def halls(cameras: int, sharing: int, moments: int) -> tuple[dict[str, View], Iterator[dict[str, np.ndarray]]]:
    """Halls on one ground, each with 35 people who are seen by `sharing` cameras. Some boxes are missed or false."""
    random, count = np.random.default_rng(0), cameras // sharing
    projections = {}
    for index in range(cameras):
        bearing, hall = 2 * np.pi * (index % sharing + 0.3) / max(sharing, 3), index // sharing
        forward = -np.array([20 * np.cos(bearing), 20 * np.sin(bearing), 7.0])
        place, right = [40.0 * hall, 0, 0] - forward, np.array([-np.sin(bearing), np.cos(bearing), 0])
        forward /= np.linalg.norm(forward)
        rotation, lens = (
            np.array([right, np.cross(forward, right), forward]),
            [[1800, 0, 960], [0, 1800, 540], [0, 0, 1]],
        )
        projections[f"camera{index}"] = hall, lens @ np.column_stack([rotation, -rotation @ place])
    views = {
        name: View(np.linalg.inv(lens[:, [0, 1, 3]]), FPS, (1920, 1080)) for name, (_, lens) in projections.items()
    }
    paces, phases = random.uniform(0.08, 0.2, (count, BOXES, 2)), random.uniform(0, 2 * np.pi, (count, BOXES, 2))

    def seen(moment: int) -> dict[str, np.ndarray]:
        places, found = 6 * np.sin(phases + paces * moment / FPS), {}
        places[..., 0] += 40 * np.arange(count)[:, None]
        for name, (hall, lens) in projections.items():
            feet, heads = (np.column_stack([places[hall], np.tile([z, 1], (BOXES, 1))]) @ lens.T for z in (0, 1.75))
            x, bottom, top = feet[:, 0] / feet[:, 2], feet[:, 1] / feet[:, 2], heads[:, 1] / heads[:, 2]
            height = bottom - top
            boxes = np.column_stack([x - height / 6, top, x + height / 6, bottom])
            boxes += random.normal(0, 0.015, (BOXES, 4)) * height[:, None]
            is_false, scores = random.random(BOXES) < 0.05, random.uniform(0.65, 0.95, BOXES)
            boxes[is_false] += np.tile(random.uniform(-200, 200, (is_false.sum(), 2)), 2)
            found[name] = np.column_stack([boxes, np.where(is_false, scores / 2, scores)])
        return found

    return views, map(seen, range(moments))


def moment_seconds(cameras: int, sharing: int, overrides: Overrides, moments: int = 120) -> float:
    """The median CPU time of `update` in the second half, each camera's own tracking included."""
    views, stream = halls(cameras, sharing, moments)
    tracker, times = MultiCameraTracker(views, overrides=overrides), []
    for detections in list(stream):
        start = time.process_time()
        tracker.update(detections)
        times.append(time.process_time() - start)
    return float(np.median(times[moments // 2 :]))


def _ground_rows(data: Path, is_tuning: bool, overrides: Overrides) -> Iterator[Sequence[str]]:
    for scene in ("terrace", "laboratory", "wildtrack"):
        parts = {part: (scene, part) in TUNED_ON or not is_tuning for part in PARTS}
        yield (
            scene,
            *(
                f"{on_ground(data / 'cameras' / scene, part, overrides):.1f}" if runs else ""
                for part, runs in parts.items()
            ),
        )


def _apart_rows(data: Path, is_tuning: bool, overrides: Overrides, cache: Path | None) -> Iterator[Sequence[str]]:
    variants = [{"resemblance": "none"}, {"travel_time": "none"}, {}]
    for case in cases(data, "tuning" if is_tuning else "all", cache, rates=(1,)):
        if case.clip.name.startswith("MOT17") and "shaken" not in case.name and case.detector == "det":
            scores = (apart(case, {**overrides, **variant}) for variant in variants)
            yield case.clip.name, "held out" if case.held_out else "tuned on", *(f"{score:.1f}" for score in scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["ground", "speed"])
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--cache", type=Path, help="A folder of decoded videos.")
    parser.add_argument("--tuning", action="store_true", help="Leave out what is held out.")
    parser.add_argument("--set", action="append", default=[], dest="overrides")
    options = parser.parse_args()
    overrides = parse_overrides(options.overrides)
    if "ground" in options.parts:
        print(table(["IDF1 across cameras", *PARTS], _ground_rows(options.data, options.tuning, overrides)))
    if "apart" in options.parts:
        header = ["IDF1 across strips", "", "not linked", "appearance", "and travel time"]
        print(table(header, _apart_rows(options.data, options.tuning, overrides, options.cache)))
    if "speed" in options.parts:
        rows = []
        for layout, sharing in (("all see one hall", 64), ("four to a hall", 4), ("one to a hall", 1)):
            few, many = (moment_seconds(cameras, min(sharing, cameras), overrides) for cameras in (16, 64))
            rows.append((layout, duration(few), duration(many), f"{figure(many / few)}×"))
        print(table([f"A moment of {BOXES} boxes a camera", "16 cameras", "64 cameras", "growth"], rows))


if __name__ == "__main__":
    main()
