"""CPU time to score `bytetrack`'s results on a data set, beside TrackEval's on the same files.

Usage: python benchmarks/scoring.py MOT17-val-half
"""

import argparse
import tempfile
import time
import timeit
from pathlib import Path

import trackeval

import trackweave
from trackweave.evaluation.counts import combine
from trackweave.evaluation.results import load_results
from trackweave.evaluation.truth import load_truth
from trackweave.io.results import open_writer


def from_files(data: Path, results: Path) -> float:
    truth = load_truth(data)
    return combine(truth.score(load_results(results, truth)).values()).hota


def by_trackeval(data: Path, results: Path) -> float:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of sequences under MOT17's rules")
    data = parser.parse_args().data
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
