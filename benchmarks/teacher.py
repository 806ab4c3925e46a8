"""Teach a CenterNet on one unlabelled clip, then score it and its teacher on later footage of the same camera.

    python -m benchmarks.teacher DATA FOLDER

It starts from ImageNet, since the shipped weights have seen this camera. It takes about 15 minutes on two cores.
"""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.detectors import frame_seconds, load, precision

CLIP, LATER = "people-train/MOT17-09-first/video.mp4", "people-val/MOT17-09"
OPTIONS = "--start imagenet --frames 100 --held-out 0.04 --minutes 11.5 --batch-size 4 --device cpu --overwrite"


def report(name: str, detector: Any, data: Path) -> None:
    scores, seconds = precision(detector, data / "video" / LATER, 30), frame_seconds(detector.detect_batch, data)
    print(f"{name}: AP50 {scores['AP50']:.1f}, {1000 * seconds:.0f} CPU ms a frame", flush=True)


def main(data: Path, folder: Path) -> None:
    weights = folder / "student.safetensors"
    command = [Path(sys.executable).with_name("trackweave"), "train", "centernet", data / "video" / CLIP, "-o", weights]
    started = time.monotonic()
    subprocess.run([*command, "--teacher", "hub", "--classes", "person", *OPTIONS.split()], check=True)
    minutes = (time.monotonic() - started) / 60
    report(f"student after {minutes:.1f} minutes", load("centernet", weights=str(weights), min_score=0.001), data)
    report("teacher", load("hub", min_score=0.001), data)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
