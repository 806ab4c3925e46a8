"""Teach a CenterNet on one unlabelled clip, then score it and its teacher on later footage of the same camera.

    python -m benchmarks.teacher DATA FOLDER [options of `trackweave train centernet`]

It starts from ImageNet, since the shipped weights have seen this camera. It takes about ten CPU minutes.
"""

import resource
import subprocess
import sys
from pathlib import Path

from benchmarks.detectors import frame_seconds, load, precision

CLIP, LATER = "people-train/MOT17-09-first/video.mp4", "people-val/MOT17-09"


def main(data: Path, folder: Path, options: list[str]) -> None:
    weights = folder / "student.safetensors"
    command = [Path(sys.executable).with_name("trackweave"), "train", "centernet", data / "video" / CLIP, "-o", weights]
    command += ["--teacher", "hub", "--classes", "person", "--start", "imagenet", "--device", "cpu", "--overwrite"]
    subprocess.run([*command, "--frames", "50", "--steps", "300", "--batch-size", "4", *options], check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"labelling and training: {used.ru_utime + used.ru_stime:.0f} CPU seconds")
    student, teacher = load("centernet", weights=str(weights), min_score=0.001), load("hub", min_score=0.001)
    for name, detector in (("student", student), ("teacher", teacher)):
        scores, seconds = precision(detector, data / "video" / LATER, 30), frame_seconds(detector.detect_batch, data)
        print(f"{name}: AP50 {scores['AP50']:.1f}, {1000 * seconds:.0f} CPU ms a frame")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
