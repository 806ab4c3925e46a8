"""The data sets, staged as clips, and the workers that run trackers on them."""

import math
import sys
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.adapters import PEERS
from benchmarks.clip import TimedClip
from benchmarks.worker import Job, Worker
from trackweave.io.boxes import read_boxes
from trackweave.io.sources import Clip, open_source

TRIAL_FRAMES = 6


@dataclass(frozen=True)
class DataSet:
    name: str
    folder: str
    detections: str = "det.txt"
    warps: bool = False
    """Recipes with a camera stage read each sequence's gmc.txt."""
    tiled_to: int | None = None
    """Copies of the scene lie side by side, for this many boxes a frame."""

    @property
    def is_video(self) -> bool:
        return self.folder.startswith("video/")


MOT17 = DataSet("MOT17-val-half", "boxes/MOT17-val-half")
DANCETRACK = DataSet("DanceTrack-dev", "boxes/DanceTrack-dev")
PEOPLE = DataSet("people-val", "video/people-val")
BOX_SETS = [
    MOT17,
    replace(MOT17, name="MOT17, warps", warps=True),
    replace(MOT17, name="MOT17, frcnn", detections="frcnn.txt"),
    DANCETRACK,
    DataSet("KITTI-dev", "boxes/KITTI-dev"),
    DataSet("BDD100K-sample", "boxes/BDD100K-sample"),
]
VIDEO_SETS = [PEOPLE, *(DataSet(name, f"video/{name}") for name in ("people-shaken", "deformable-shaken"))]
TILED_FRAMES = 100


@dataclass
class Lab:
    data: Path
    peers: str | None
    """The Python of the peers' environment."""
    scratch: Path
    trial: bool = False
    """Use only a few frames of each set's first sequence."""
    _staged: dict[DataSet, list[str]] = field(default_factory=dict)

    def clips(self, data_set: DataSet) -> list[str]:
        """The folders of a set's clips. Its videos are decoded once, on first use."""
        if data_set not in self._staged:
            sequences = open_source(self.data / data_set.folder)[: 1 if self.trial else None]
            self._staged[data_set] = [str(self._stage(data_set, sequence)) for sequence in sequences]
        return self._staged[data_set]

    def _stage(self, data_set: DataSet, sequence: Clip) -> Path:
        folder = self.scratch / data_set.name / sequence.name
        folder.mkdir(parents=True)
        boxes = read_boxes(sequence.folder / "det" / data_set.detections)
        length = TRIAL_FRAMES if self.trial else TILED_FRAMES if data_set.tiled_to else sequence.length
        detections = [boxes.detections_at(number) for number in range(1, length + 1)]
        if data_set.tiled_to:
            detections = tiled(detections, sequence.size, data_set.tiled_to)
        TimedClip(sequence.name, sequence.fps, str(sequence.folder), dict(boxes.class_names), detections).save(folder)
        if data_set.is_video:
            shape = (length, *sequence.size[::-1], 3)
            images = np.lib.format.open_memmap(folder / "images.npy", "w+", np.uint8, shape)
            for index, frame in enumerate(islice(sequence.frames(), length)):
                images[index] = frame.image
        return folder


def tiled(frames: list[np.ndarray], size: tuple[int, int], boxes: int) -> list[np.ndarray]:
    copies = round(boxes / np.mean([len(frame) for frame in frames]))
    shifts = np.zeros((copies, 1, 6))
    shifts[:, 0, :4] = np.tile(np.transpose(np.divmod(np.arange(copies), math.isqrt(copies))) * size, 2)
    return [(frame + shifts).reshape(-1, 6) for frame in frames]


class Team:
    """A worker for our recipes and one for the peers, of which one runs at a time."""

    def __init__(self, lab: Lab) -> None:
        self.ours = Worker(sys.executable, lab.scratch)
        self.peers = Worker(lab.peers, lab.scratch) if lab.peers else None

    def run(self, job: Job) -> dict[str, Any]:
        worker = self.peers if job.tracker in PEERS else self.ours
        return worker.run(job) if worker else {"error": "no --peers"}

    def close(self) -> None:
        for worker in filter(None, (self.ours, self.peers)):
            worker.close()
