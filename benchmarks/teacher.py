"""Teach a CenterNet on one unlabelled clip, then score it and its teacher on later footage of the same camera.

    python -m benchmarks.teacher DATA FOLDER

It starts from ImageNet, since the shipped weights have seen this camera. It takes about 25 CPU minutes.
"""

import resource
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.detectors import frame_seconds, load, precision

CLIP, LATER = "people-train/MOT17-09-first/video.mp4", "people-val/MOT17-09"
RUNS = (
    "--frames 50 --steps 300",
    "--frames 50 --steps 485 --held-out 0.04",
    "--frames 99 --steps 182 --held-out 0.04 --learning-rate 0.0005",
)


def report(name: str, detector: Any, data: Path) -> None:
    scores, seconds = precision(detector, data / "video" / LATER, 30), frame_seconds(detector.detect_batch, data)
    print(f"{name}: AP50 {scores['AP50']:.1f}, {1000 * seconds:.0f} CPU ms a frame", flush=True)


def main(data: Path, folder: Path) -> None:
    weights = folder / "student.safetensors"
    command = [Path(sys.executable).with_name("trackweave"), "train", "centernet", data / "video" / CLIP, "-o", weights]
    command += ["--teacher", "hub", "--classes", "person", "--batch-size", "4", "--device", "cpu", "--overwrite"]
    report("teacher", load("hub", min_score=0.001), data)
    for seed, options in enumerate(RUNS):
        start = weights if seed else "imagenet"
        subprocess.run([*command, *options.split(), "--start", start, "--seed", str(seed)], check=True)
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        student = load("centernet", weights=str(weights), min_score=0.001)
        report(f"student after {used.ru_utime + used.ru_stime:.0f} CPU seconds", student, data)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
