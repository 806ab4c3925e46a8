"""HOTA of `default` on many domains and detectors, and what it loses when scores, axes or the frame rate change.

Usage: python -m benchmarks.suite DATA [-r RECIPE]
"""

import argparse
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

import trackweave
from benchmarks.measuring import table
from trackweave.evaluation.counts import Score, combine
from trackweave.evaluation.truth import Truth, load_truth
from trackweave.io.boxes import BoxTable, read_boxes
from trackweave.io.sources import open_source

ALL, ODD, NONE = slice(None), slice(0, None, 2), slice(0)
EXCHANGED = [1, 0, 3, 2]


@dataclass(frozen=True, eq=False)
class DataSet:
    folder: str
    tuned_on: slice
    """The sequences, in order of name, that had a say in the settings."""
    peer: tuple[float, str] = (np.nan, "")
    """The best of ten trackers of the five peer libraries, at their defaults, quoted from a separate run."""
    detections: str = "det.txt"

    @property
    def name(self) -> str:
        return Path(self.folder).name + ("" if self.detections == "det.txt" else f", {Path(self.detections).stem}")


SUITE = [
    DataSet("suite/MOT17-sdp", NONE, (57.3, "boxmot OccluBoost")),
    DataSet("suite/MOT15-frcnn", NONE, (33.4, "boxmot BoT-SORT")),
    DataSet("suite/BDD100K", ODD, (57.6, "trackers ByteTrack")),
    DataSet("suite/GMOT", ODD, (64.9, "trackers C-BIoU")),
    DataSet("suite/sports-simulated", ODD, (79.7, "trackers ByteTrack")),
    DataSet("suite/animals-simulated", ODD, (73.4, "ultralytics ByteTrack")),
    DataSet("suite/drone-simulated", ODD, (82.0, "ultralytics ByteTrack")),
    DataSet("suite/bees-simulated", NONE, (75.9, "trackers ByteTrack")),
]
MOT17 = DataSet("boxes/MOT17-val-half", ALL)
OTHERS = [
    MOT17,
    DataSet("boxes/DanceTrack-dev", ALL),
    DataSet("boxes/KITTI-dev", ALL),
    DataSet("video/people-val", ALL, detections="detr.txt"),
]


@dataclass(frozen=True)
class Change:
    """What is done to the detections before the tracker gets them."""

    scores: Callable[[np.ndarray], np.ndarray] = np.asarray
    exchanges_axes: bool = False
    every: int = 1


CHANGES = {
    "Scores halved": Change(lambda scores: scores / 2),
    "Cubed": Change(lambda scores: scores**3),
    "Odds × 30": Change(lambda scores: 30 * scores / (1 + 29 * scores)),
    "x and y exchanged": Change(exchanges_axes=True),
}


@cache
def _loaded(data: Path, data_set: DataSet) -> tuple[Truth, list[tuple[str, float, int, BoxTable]]]:
    clips = sorted(open_source(data / data_set.folder), key=lambda clip: clip.name)
    tables = [read_boxes(data / data_set.folder / clip.name / "det" / data_set.detections) for clip in clips]
    return load_truth(data / data_set.folder), [
        (clip.name, clip.fps, clip.length or boxes.last_frame, boxes) for clip, boxes in zip(clips, tables, strict=True)
    ]


def scores(data: Path, data_set: DataSet, recipe: str, change: Change = Change()) -> list[Score]:
    """One for each sequence."""
    truth, clips = _loaded(data, data_set)
    columns, results = EXCHANGED if change.exchanges_axes else slice(4), []
    for name, fps, length, boxes in clips:
        tracker = trackweave.Tracker(recipe, fps=fps / change.every, offline=True)
        for number in range(1, length + 1, change.every):
            rows = boxes.detections_at(number)
            tracker.update(np.column_stack([rows[:, columns], change.scores(rows[:, 4]), rows[:, 5]]))
        tracks = tracker.finish()
        rows = np.column_stack([tracks.rows[:, columns], tracks.rows[:, 5:7]])
        frames = (tracks.frames - 1) * change.every + 1
        result = BoxTable.from_columns(frames, tracks.ids, rows, first_frame=1, class_names=boxes.class_names)
        sequence = truth.sequences[name]
        if change.every > 1:
            sequence = replace(
                sequence, labels=sequence.labels.select((sequence.labels.frames - 1) % change.every == 0)
            )
        results.append(sequence.score(result, hota_only=True))
    return results


def hota(data: Path, data_set: DataSet, recipe: str = "default", change: Change = Change()) -> float:
    return combine(scores(data, data_set, recipe, change)).hota


def against_peers(data: Path, recipe: str) -> str:
    rows, leads = [], defaultdict(list)
    for data_set in SUITE:
        ours, (peer, peer_name) = scores(data, data_set, recipe), data_set.peer
        held_out = [row for row in range(len(ours)) if row not in range(len(ours))[data_set.tuned_on]]
        plain = scores(data, data_set, "bytetrack")
        on_held_out = [f"{combine([each[row] for row in held_out]).hota:.1f}" for each in (ours, plain)]
        lead = combine(ours).hota - peer
        leads["simulated" in data_set.name].append(lead)
        cells = f"{combine(ours).hota:.1f}", f"{peer:.1f}", f"{lead:+.1f}", f"{len(held_out)} of {len(ours)}"
        rows.append([data_set.name, peer_name, *cells, *on_held_out])
    header = [
        "Set",
        "Best peer",
        f"`{recipe}`",
        "Best peer",
        "Lead",
        "Held out",
        f"`{recipe}` there",
        "`bytetrack` there",
    ]
    real, simulated = np.mean(leads[False]), np.mean(leads[True])
    return (
        f"{table(header, rows, 2)}\n\nMean lead: {real:+.1f} on the real sets, {simulated:+.1f} on the simulated ones."
    )


def under_changes(data: Path, recipe: str) -> str:
    rows = []
    for data_set in OTHERS + SUITE:
        plain = hota(data, data_set, recipe)
        changes = [hota(data, data_set, recipe, change) - plain for change in CHANGES.values()]
        rows.append([data_set.name, f"{plain:.1f}", *(f"{change:+z.1f}" for change in changes)])
    slower = [f"{hota(data, MOT17, recipe, Change(every=every)):.1f}" for every in (3, 6, 15)]
    return (
        f"{table(['Boxes alone', 'As it is', *CHANGES], rows)}\n\n"
        f"{MOT17.name} at a third, a sixth and a fifteenth of its frame rate: {', '.join(slower)}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds suite/, boxes/ and video/")
    parser.add_argument("-r", "--recipe", default="default")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", trackweave.TrackweaveWarning)
    print(against_peers(arguments.data, arguments.recipe), under_changes(arguments.data, arguments.recipe), sep="\n\n")


if __name__ == "__main__":
    main()
