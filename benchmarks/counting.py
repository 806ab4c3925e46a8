"""Counting error on a grid of lines: ours, beside Roboflow's ByteTrack with supervision's `LineZone`.

Usage: python -m benchmarks.counting DATA --peers .venv-peers/bin/python [--recipe NAME] [--set FOLDER]...
"""

import argparse
import tempfile
import warnings
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import numpy as np
import supervision

import trackweave
from benchmarks.lab import MOT17, DataSet, Lab, Team
from benchmarks.measuring import table
from benchmarks.worker import Job
from trackweave.evaluation.truth import load_truth
from trackweave.io.box_table import BoxTable
from trackweave.io.sources import Clip, open_source

SHARES = np.arange(1, 8) / 8
STAY = 0.5  # seconds
TRUTHS = ("stays", "every", "whole box")
CHOSE_THE_SETTINGS = ("MOT17-sdp", "BDD100K", "animals-simulated", "bees-simulated")


def grid(width: int, height: int) -> list[list[list[float]]]:
    """`in` is rightwards or upwards. The ends lie far outside the picture, since `LineZone` skips a box past an end."""
    upright = [[[x, -height], [x, 2 * height]] for x in (SHARES * width).tolist()]
    return upright + [[[-width, y], [2 * width, y]] for y in (SHARES * height).tolist()]


def crossings(frames: np.ndarray, low: np.ndarray, high: np.ndarray, fps: float) -> list[list[int]]:
    """One labelled path's crossings, in and out, by each of `TRUTHS`. Its box spans `low` to `high` past the line."""
    sides = low + high > 0
    starts = np.flatnonzero(np.diff(sides, prepend=~sides[0]))
    stays = np.diff(frames[starts], append=np.inf) > STAY * fps
    stays[0] = True
    steps = (np.diff(one.astype(int)) for one in (sides[starts[stays]], sides, sides[low * high > 0]))
    return [[(one > 0).sum(), (one < 0).sum()] for one in steps]


def true_counts(tables: list[BoxTable], clip: Clip) -> np.ndarray:
    """By truth, line and direction."""
    counts = np.zeros((len(TRUTHS), 2 * len(SHARES), 2))
    for path in (labels.select(labels.ids == one) for labels in tables for one in np.unique(labels.ids)):
        left, top, right, bottom = path.boxes.T
        spans = [(left - x, right - x) for x in SHARES * clip.size[0]]
        spans += [(y - bottom, y - top) for y in SHARES * clip.size[1]]
        for line, span in enumerate(spans):
            counts[:, line] += crossings(path.frames, *span, clip.fps)
    return counts


def our_counts(clip: Clip, recipe: str) -> list[list[int]]:
    lines = {f"line{at}": points for at, points in enumerate(grid(*clip.size))}
    for _ in (run := trackweave.track(clip.origin, recipe, lines=lines)):
        pass
    return [[found["in"], found["out"]] for found in run.summary.values()]


def line_zone_counts(rows: np.ndarray, clip: Clip) -> list[list[int]]:
    zones = [supervision.LineZone(*(supervision.Point(*end) for end in line)) for line in grid(*clip.size)]
    for own in np.split(rows, rows[:, 0].searchsorted(np.arange(2, clip.length + 1))):
        detections = supervision.Detections(own[:, 1:5], tracker_id=own[:, 5].astype(int))
        for zone in zones:
            zone.trigger(detections)
    return [[zone.in_count, zone.out_count] for zone in zones]


def errors(lab: Lab, team: Team, data_set: DataSet, recipe: str) -> np.ndarray:
    """Ours and the peer's, by truth: the sum over sequences, lines and directions, in per cent of the true counts."""
    job = Job("trackers ByteTrack", lab.clips(data_set), output=str(lab.scratch / "rows.npz"))
    if error := team.run(job).get("error"):
        raise SystemExit(f"the peer failed: {error}")
    truth, off, true = load_truth(lab.data / data_set.folder), np.zeros((2, len(TRUTHS))), np.zeros(len(TRUTHS))
    with np.load(job.output) as theirs:
        for clip in open_source(lab.data / data_set.folder):
            expected = true_counts([target.labels for target in truth.sequences[clip.name].targets], clip)
            found = np.array([our_counts(clip, recipe), line_zone_counts(theirs[clip.name], clip)])
            off += np.abs(found[:, None] - expected).sum(axis=(2, 3))
            true += expected.sum(axis=(1, 2))
    return 100 * off / true


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers", required=True, help="the Python of the peers' environment")
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--set", action="append", help="a folder in DATA; by default MOT17-val-half and all of suite/")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    suite = [f"suite/{path.name}" for path in sorted((options.data / "suite").glob("*/"))]
    lines, groups = [], defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        lab = Lab(options.data, options.peers, Path(scratch))
        with closing(Team(lab)) as team:
            for folder in options.set or [MOT17.folder, *suite]:
                name = Path(folder).name
                found = errors(lab, team, DataSet(name, folder), options.recipe)
                group = "the sets that chose the settings" if name in CHOSE_THE_SETTINGS else "the other sets"
                groups[f"Mean of {group}"].append(found)
                lines.append((name, found))
    lines += [(title, np.mean(sets, axis=0)) for title, sets in groups.items()]
    cells = [[name, *(f"{ours:.1f} / {peer:.1f} = {ours / peer:.2f}" for ours, peer in one.T)] for name, one in lines]
    print(table(["Error in %: ours / theirs", *TRUTHS], cells))


if __name__ == "__main__":
    main()
