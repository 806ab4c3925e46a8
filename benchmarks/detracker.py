"""DETracker's frames a second with CenterNet running, and the error of its camera flow."""

import argparse
import time
from itertools import islice
from pathlib import Path

import numpy as np

import trackweave
from trackweave.core.data.frame import Frame
from trackweave.io.boxes import read_boxes
from trackweave.io.sources import open_source
from trackweave.io.warps import read_warps
from trackweave.testing.scenes import make_scene

WARM_UP = 5  # frames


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
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    print_speed(arguments.data / "video", arguments.device)
    print_camera_error(arguments.data / "video", arguments.device)
