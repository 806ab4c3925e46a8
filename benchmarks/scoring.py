"""CPU time to score `bytetrack`'s results on a data set, beside TrackEval's on the same files. Then the time and
memory of `trackweave eval` on generated files of several shapes.

Usage: python -m benchmarks.scoring [MOT17-val-half]
"""

import argparse
import tempfile
import time
import timeit
from pathlib import Path
from typing import NamedTuple

import numpy as np

import trackweave
from benchmarks.measuring import command_cost
from trackweave.evaluation.counts import combine
from trackweave.evaluation.results import load_results
from trackweave.evaluation.truth import load_truth
from trackweave.io.formats.printing import print_rows
from trackweave.io.results import open_writer


def from_files(data: Path, results: Path) -> float:
    truth = load_truth(data)
    return combine(truth.score(load_results(results, truth)).values()).hota


def by_trackeval(data: Path, results: Path) -> float:
    import trackeval

    quiet = {"PRINT_CONFIG": False}
    folders = {"GT_FOLDER": str(data), "TRACKERS_FOLDER": str(results.parent), "TRACKERS_TO_EVAL": [results.name]}
    layout = {
        "TRACKER_SUB_FOLDER": "",
        "SKIP_SPLIT_FOL": True,
        "SEQ_INFO": {one.stem: None for one in results.iterdir()},
    }
    data_set = trackeval.datasets.MotChallenge2DBox(quiet | folders | layout)
    hota, *others = trackeval.metrics.HOTA(), trackeval.metrics.CLEAR({**quiet}), trackeval.metrics.Identity({**quiet})
    scores = {}
    for name in data_set.seq_list:
        sequence = data_set.get_preprocessed_seq_data(data_set.get_raw_seq_data(results.name, name), "pedestrian")
        scores[name], *_ = [metric.eval_sequence(sequence) for metric in (hota, *others)]
    return 100 * hota.combine_sequences(scores)["HOTA"].mean()


class Shape(NamedTuple):
    crowd: int  # boxes in a frame
    object_life: int = 20  # in frames with boxes
    track_life: int = 20
    frame_step: int = 1
    classes: int = 1


SHAPES = {
    "a street, 20 a frame": Shape(20),
    "a day, 2 in every 5th frame": Shape(2, frame_step=5),
    "one chain of ids": Shape(1),
    "a crowd, 200 a frame": Shape(200),
    "a crowd, 2,000 a frame": Shape(2000),
    "every row a new id": Shape(20, 1, 1),
    "10 objects throughout": Shape(10, 10**9),
    "1,000 classes": Shape(20, classes=1000),
}


def generate(shape: Shape, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Labels and tracks as MOTChallenge rows. People of 40 × 100 stand in a 1080p picture, and a track changes its id
    in the middle of an object's life, so that each place in the crowd is one chain of overlapping ids."""
    random = np.random.default_rng(0)
    steps, places = np.divmod(np.arange(rows), shape.crowd)
    objects = (steps + places) // shape.object_life * shape.crowd + places
    tracks = (steps + places + shape.track_life // 2) // shape.track_life * shape.crowd + places
    corners = random.uniform(0, (1880, 980), (objects.max() + 1, 2))[objects] + random.normal(0, 2, (rows, 2))
    boxes = np.column_stack([corners, np.tile((40, 100), (rows, 1))])
    frames, classes, ones = steps * shape.frame_step + 1, objects % shape.classes + 1, np.ones(rows)
    found = boxes + random.normal(0, 4, boxes.shape)
    labels = np.column_stack([frames, objects + 1, boxes, ones, classes, ones])
    return labels, np.column_stack([frames, tracks + 1, found, ones, -ones, classes, -ones])


def write_rows(path: Path, rows: np.ndarray) -> None:
    parts = [part for column in rows.round(2).T for part in (column, ",")]
    path.write_bytes(print_rows([*parts[:-1], "\n"]))


def at_scale(rows: int) -> None:
    print(f"{f'{rows:,} rows on each side':<30}{'objects':>10}{'tracks':>10}{'CPU s':>8}{'peak MB':>9}")
    with tempfile.TemporaryDirectory() as name:
        files = Path(name) / "truth.txt", Path(name) / "result.txt"
        for title, shape in SHAPES.items():
            sides = generate(shape, rows)
            for file, side in zip(files, sides, strict=True):
                write_rows(file, side)
            objects, tracks = (len(np.unique(side[:, 1])) for side in sides)
            seconds, megabytes = command_cost("eval", *files)
            print(f"{title:<30}{objects:>10,}{tracks:>10,}{seconds:>8.1f}{megabytes:>9.0f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="a folder of sequences under MOT17's rules")
    parser.add_argument("--rows", type=int, default=1_000_000, help="of each generated file")
    arguments = parser.parse_args()
    if arguments.data:
        beside_trackeval(arguments.data)
        print()
    at_scale(arguments.rows)


def beside_trackeval(data: Path) -> None:
    truth = load_truth(data)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for sequence in truth.sequences:
            with open_writer(folder / f"{sequence}.txt") as writer:
                for frame, tracks in trackweave.track(data / sequence, "bytetrack"):
                    writer.write(frame.number, tracks)
        results = load_results(folder, truth)
        ways = {
            "in memory, HOTA alone": lambda: combine(truth.score(results, hota_only=True).values()).hota,
            "in memory, every figure": lambda: combine(truth.score(results).values()).hota,
            "from files, every figure": lambda: from_files(data, folder),
            "TrackEval, from files": lambda: by_trackeval(data, folder),
        }
        for way, score in ways.items():
            hota = score()
            seconds = min(timeit.repeat(score, timer=time.process_time, repeat=3, number=1))
            print(f"{way:<26} {seconds:6.2f} s   HOTA {hota:.4f}", flush=True)


if __name__ == "__main__":
    main()
