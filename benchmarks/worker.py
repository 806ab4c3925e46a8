"""A process that runs trackers on request, in our environment or in the peers'. It needs only NumPy itself."""

import gc
import json
import logging
import os
import subprocess
import sys
import time
import traceback
import warnings
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.adapters import adapter_for
from benchmarks.clip import TimedClip
from benchmarks.measuring import ROOT

WARM_UP_BOXES, WARM_UP_VIDEO = 100, 3  # frames
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"}
OFFLINE = {
    "YOLO_OFFLINE": "1",
    "YOLO_AUTOINSTALL": "0",
    "YOLO_VERBOSE": "0",
    "HF_HUB_OFFLINE": "1",
    "PIP_NO_INDEX": "1",
}


@dataclass(frozen=True)
class Job:
    """One pass of a recipe or a peer over some clips."""

    tracker: str
    clips: list[str]  # folders
    frames: int | None = None  # of each clip
    threads: int = 1
    overrides: dict[str, Any] = field(default_factory=dict)
    output: str | None = None  # an .npz file for the rows of each clip, with the frame number in front


class Worker:
    """The parent's end. The process starts with the first job, and again after a crash."""

    def __init__(self, python: str, scratch: Path) -> None:
        self.command = [python, "-m", "benchmarks.worker"]
        self.environment = os.environ | ONE_THREAD | OFFLINE | {"YOLO_CONFIG_DIR": str(scratch)}
        self.process: subprocess.Popen | None = None

    def run(self, job: Job) -> dict[str, Any]:
        """The mean and median `seconds` a frame, the `frames`, and `boxes` a frame; or an `error`."""
        if self.process is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self.process = subprocess.Popen(self.command, cwd=ROOT, env=self.environment, text=True, **pipes)
        print(json.dumps(asdict(job)), file=self.process.stdin, flush=True)
        if reply := self.process.stdout.readline():
            return json.loads(reply)
        self.close()
        return {"error": "its process died"}

    def close(self) -> None:
        if self.process is not None:
            self.process.communicate()
            self.process = None


def track(job: Job, clip: TimedClip, length: int) -> tuple[list[float], np.ndarray]:
    """The seconds that each frame took, and the rows if the job keeps them."""
    adapter, seconds, blocks = adapter_for(job.tracker, job.overrides, clip), [], [np.empty((0, 8))]
    for index, detections in enumerate([adapter.prepare(rows) for rows in clip.detections[:length]]):
        image = clip.image(index)
        start = time.perf_counter()
        output = adapter.update(detections, image)
        seconds.append(time.perf_counter() - start)
        if job.output:
            rows = adapter.rows(output)
            blocks.append(np.column_stack([np.full(len(rows), index + 1), rows]))
    start = time.perf_counter()
    whole = adapter.finish()
    seconds[-1] += time.perf_counter() - start
    return seconds, np.concatenate(blocks) if whole is None else np.column_stack([whole.frames, whole.rows[:, :7]])


def limit_threads(count: int) -> None:
    if cv2 := sys.modules.get("cv2"):
        cv2.setNumThreads(count)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)


def perform(job: Job) -> dict[str, Any]:
    clips = [TimedClip.load(Path(folder), job.frames) for folder in job.clips]
    track(job, clips[0], WARM_UP_BOXES if clips[0].images is None else WARM_UP_VIDEO)
    limit_threads(job.threads)
    gc.freeze()  # or one library's modules would slow every other's garbage collection
    seconds, rows = [], {}
    for clip in clips:
        times, rows[clip.name] = track(job, clip, len(clip.detections))
        seconds += times
    if job.output:
        np.savez(job.output, **rows)
    return {
        "seconds": float(np.mean(seconds)),
        "median": float(np.median(seconds)),
        "frames": len(seconds),
        "boxes": sum(len(frame) for clip in clips for frame in clip.detections) / len(seconds),
    }


def serve() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a library prints must not pass for a reply
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    for line in sys.stdin:
        try:
            reply = perform(Job(**json.loads(line)))
        except Exception as error:
            traceback.print_exc()
            reply = {"error": type(error).__name__}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve()
