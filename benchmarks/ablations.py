"""What the ablations of GHOST and DETracker share: variants that track side by side, and their table."""

import argparse
import pickle
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import trackweave
from benchmarks.measuring import table
from benchmarks.video_sets import PARTS, Case, cases
from trackweave.evaluation.bootstrap import difference
from trackweave.evaluation.counts import Score, combine

Share = Callable[[Sequence[trackweave.Tracker]], Callable[[np.ndarray], None]]
"""Makes the trackers of one video use one run of each network. What it returns is called with each new image."""
Scores = dict[tuple[str, str], Score]  # by variant and case

COLUMNS = {
    "people-val": "YOLOX",
    "people-val, frcnn": "Faster R-CNN",
    "people-val, detr": "DETR",
    "people-shaken": "Shaken",
    "TUD": "TUD",
    "deformable-shaken": "Deformable",
}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="the folder that holds video/")
    parser.add_argument("--part", choices=PARTS, default="all")
    parser.add_argument("--rate", type=int, action="append", help="track every Nth frame; by default 1 and 4")
    parser.add_argument("--cache", type=Path, help="as for benchmarks.video_sets")
    parser.add_argument("--scores", type=Path, help="a file that keeps finished videos' scores, to go on from")


def run(arguments: argparse.Namespace, variants: Mapping[str, Any], share: Share) -> tuple[list[Case], Scores]:
    """Score each variant, a recipe, on each case."""
    chosen = cases(arguments.data, arguments.part, arguments.cache, arguments.rate or (4, 1))
    chosen = [case for case in chosen if case.data_set in COLUMNS]
    kept = arguments.scores
    scores = pickle.loads(kept.read_bytes()) if kept and kept.exists() else {}
    videos = defaultdict(list)
    for case in chosen:
        videos[case.folder, case.every] += [(name, case) for name in variants if (name, case.name) not in scores]
    for runs in filter(None, videos.values()):
        trackers = [trackweave.Tracker(variants[name], fps=case.fps, offline=True, device="cpu") for name, case in runs]
        show = share(trackers)
        for index, image in enumerate(runs[0][1].images()):
            show(image)
            for tracker, (_, case) in zip(trackers, runs, strict=True):
                tracker.update(case.detections[index], image)
        for tracker, (name, case) in zip(trackers, runs, strict=True):
            scores[name, case.name] = case.score(tracker.finish())
        if kept:
            kept.write_bytes(pickle.dumps(scores))
    return chosen, scores


def print_tables(chosen: Sequence[Case], scores: Scores, baselines: Mapping[str, str | None]) -> None:
    """HOTA by set, and the mean change from each variant's baseline. All forms of one scene are resampled together."""
    for every in sorted({case.every for case in chosen}):
        at_rate, rows = [case for case in chosen if case.every == every], []
        sets, scenes = zip(
            *((case.data_set, case.folder.name.removesuffix("-shaken")) for case in at_rate), strict=True
        )
        for name, baseline in baselines.items():
            own = [scores[name, case.name] for case in at_rate]
            by_set = [combine([one for one, of in zip(own, sets, strict=True) if of == key]).hota for key in COLUMNS]
            row = [name, *(f"{hota:.1f}" for hota in (*by_set, np.mean(by_set))), "", ""]
            if baseline:
                change = difference(own, [scores[baseline, case.name] for case in at_rate], sets, scenes)
                interval = "{:+.1f} to {:+.1f}".format(*change.interval) if change.interval else ""
                row[-2:] = (text.replace("-", "−") for text in (f"{change.hota:+.1f}", interval))
            rows.append(row)
        title = "Every frame" if every == 1 else f"Every {every}th frame"
        print(table([title, *COLUMNS.values(), "Mean", "Change", "95% interval"], rows), end="\n\n")
