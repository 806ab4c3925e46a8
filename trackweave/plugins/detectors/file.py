"""Detections that another program has already made."""

from pathlib import Path

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.errors import RecipeError
from trackweave.core.runtime.kinds import Detector
from trackweave.core.runtime.parameters import param


class FileDetector(Detector):
    """Reads each frame's detections from a file, in any format that trackweave reads."""

    needs = ()

    path: str | None = param(None, "The file; by default det/det.txt in the sequence's folder.", path=True)

    def load(self) -> None:
        from trackweave.io.boxes import read_boxes

        if self.path is None and self.context.folder is None:
            raise RecipeError(f"{self.name}.path: say which file holds the detections")
        self._boxes = read_boxes(Path(self.path) if self.path else Path(self.context.folder or "", "det", "det.txt"))
        self.class_names = self._boxes.class_names

    def detect(self, frame: Frame) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        shapes = [name for name in self._boxes.field_names if name != "embeddings"]
        return self._boxes.detections_at(frame.number), self._boxes.fields_at(frame.number, shapes)
