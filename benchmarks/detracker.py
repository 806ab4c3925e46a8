"""DETracker's frames a second with CenterNet running, and the error of its camera flow."""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
import torch

import trackweave
from trackweave.core.data.frame import Frame
from trackweave.evaluation.bootstrap import difference
from trackweave.evaluation.counts import combine
from trackweave.evaluation.truth import load_truth
from trackweave.io.boxes import BoxTable, read_boxes
from trackweave.io.sources import open_source
from trackweave.io.warps import read_warps
from trackweave.models.centernet.weights import load_centernet
from trackweave.models.detracker.heads import Heads, save_heads
from trackweave.testing.scenes import make_scene

SETS = ("deformable-shaken", "people-shaken")
WARM_UP = 5  # frames


@trackweave.register("still")
class Still(trackweave.Motion):
    """Leaves each box where it was."""

    wants = ()

    def predict(self, frame):
        return frame.tracks.last_boxes


def variants(untrained):
    no_patches = {"association.matcher": "none", "memory.window": 0}
    overlap = {"association.use": "hungarian", "association.costs": [{"use": "iou"}], "association.min_score": 0.5}
    return {
        "`detracker`": {},
        "without PMN": {"memory.window": 0},
        "without MDN": {"motion.use": "still"},
        "without PAN and PMN": no_patches,
        "without all three": no_patches | {"motion.use": "still"},
        "IoU in place of PAN": overlap,
        "cosine in place of PAN": {"association.matcher": "cosine"},
        "Kalman filter in place of MDN": {"motion.use": "kalman"},
        "gallery in place of PMN": {"memory.use": "gallery"},
        "untrained heads": {"appearance.weights": str(untrained), "motion.weights": str(untrained)},
    }


def score(sequence, overrides, device):
    torch.set_num_threads(1)
    tracker = trackweave.Tracker("detracker", overrides, fps=sequence.fps, device=device)
    table = read_boxes(sequence.detections)
    rows = [
        (frame.number, tracker.update(table.detections_at(frame.number), frame.image)) for frame in sequence.frames()
    ]
    return load_truth(sequence.folder).sequences[sequence.name].score(BoxTable.from_tracks(rows))


def print_ablations(data, device, jobs):
    sets = [open_source(data / name) for name in SETS]
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(jobs, spawn) as pool:
        untrained, backbone = Path(folder) / "untrained.safetensors", load_centernet("person").backbone
        torch.manual_seed(0)
        save_heads(untrained, Heads(backbone.channels), backbone, {})
        runs = {
            name: [[pool.submit(score, sequence, overrides, device) for sequence in members] for members in sets]
            for name, overrides in variants(untrained).items()
        }
        print("| Variant | " + " | ".join(SETS) + " | Both | Change | 95% interval |\n" + "|---" * 6 + "|")
        baseline = None
        for name, futures in runs.items():
            scores = [[future.result() for future in members] for members in futures]
            both = [one for members in scores for one in members]
            cells = [f"{combine(members).hota:.1f}" for members in (*scores, both)]
            if baseline is None:
                baseline, cells = both, [*cells, "", ""]
            else:
                change = difference(both, baseline)
                cells += [f"{change.hota:+.1f}", "{:+.1f} to {:+.1f}".format(*change.interval)]
            print("| " + " | ".join([name, *cells]) + " |", flush=True)


def print_camera_error(data, device):
    (sequence,) = open_source(data / "people-shaken" / "MOT17-09-shaken")
    truth, (width, height) = read_warps(sequence.warps), sequence.size
    camera = trackweave.Tracker("bytetrack", {"camera.use": "mdn"}, device=device).stage("camera")
    points = np.array([[x * width, y * height, 1] for x in (0, 0.5, 1) for y in (0, 0.5, 1)]).T
    errors, jumps = [], []
    for frame in sequence.frames():
        warp = camera.estimate(Frame(frame.number, frame.image))
        if frame.number > 1:
            true = truth[frame.number]
            errors.append(np.linalg.norm(((np.eye(2, 3) if warp is None else warp) - true) @ points, axis=0).mean())
            jumps.append(np.linalg.norm((true - np.eye(2, 3)) @ points[:, 4]) > 100)
    errors = np.array(errors)
    print(
        f"camera error on {sequence.name}: {errors.mean():.2f} px; {errors[jumps].mean():.2f} px on jumps over 100 px"
    )


def seconds_a_frame(shots, device, overrides=None):
    """CenterNet runs on every frame. It knows only people, so the tracks follow the given detections."""
    tracker = trackweave.Tracker("detracker-centernet", overrides, device=device)
    detector = tracker.stage("detector")
    detect, given, times = detector.detect, (detections for _, detections in shots), []
    detector.detect = lambda frame: (detect(frame), next(given)[:, :5])[1]
    for image, _ in shots:
        start = time.perf_counter()
        tracker.update(image=image)
        times.append(time.perf_counter() - start)
    return np.mean(times[WARM_UP:])


def print_speed(data, device):
    seconds = []
    for sequence in open_source(data / "deformable-shaken"):
        table = read_boxes(sequence.detections)
        shots = [(frame.image, table.detections_at(frame.number)) for frame in islice(sequence.frames(), 25)]
        seconds.append(seconds_a_frame(shots, device))
    print(f"deformable-shaken on {device}: {1 / np.mean(seconds):.1f} frames a second")

    scene = make_scene("pans", frames=25 if device == "cpu" else 150, size=(1000, 1000))
    shots = [(scene.image(frame), frame.detections) for frame in scene]
    print(f"1000×1000 on {device}: {1 / seconds_a_frame(shots, device):.1f} frames a second")
    if device != "cpu":
        unscaled = seconds_a_frame(shots, device, {"backbone.size": 1000, "detector.size": 1000})
        print(f"1000×1000 on {device}, not scaled down: {1 / unscaled:.1f} frames a second")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds video/")
    parser.add_argument(
        "--ablations", action="store_true", help="print the ablations instead: half an hour of one core"
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    if arguments.ablations:
        print_ablations(arguments.data / "video", arguments.device, arguments.jobs)
    else:
        print_speed(arguments.data / "video", arguments.device)
        print_camera_error(arguments.data / "video", arguments.device)
