"""One sequence as plain arrays on disk, which our environment and the peers' read alike."""

import json
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class TimedClip:
    name: str
    fps: float
    origin: str  # the sequence's own folder
    class_names: dict[int, str]
    detections: list[np.ndarray]  # (N, 6) for each frame
    images: np.ndarray | None = None  # (frames, height, width, 3), mapped from disk

    def save(self, folder: Path) -> None:
        """Write all but the images, which go straight from the decoder into `images.npy`."""
        bounds = np.cumsum([0, *map(len, self.detections)]).tolist()
        header = [self.name, self.fps, self.origin, list(self.class_names.items()), bounds]
        (folder / "clip.json").write_text(json.dumps(header))
        np.save(folder / "detections.npy", np.concatenate(self.detections))

    @classmethod
    def load(cls, folder: Path, frames: int | None = None) -> "TimedClip":
        name, fps, origin, class_names, bounds = json.loads((folder / "clip.json").read_text())
        rows, images = np.load(folder / "detections.npy"), folder / "images.npy"
        detections = [rows[start:stop] for start, stop in pairwise(bounds)][:frames]
        pixels = np.load(images, mmap_mode="r") if images.exists() else None
        return cls(name, fps, origin, dict(class_names), detections, pixels)

    def image(self, index: int) -> np.ndarray | None:
        """A copy, so that no tracker is timed reading the disk."""
        return None if self.images is None else np.array(self.images[index])
