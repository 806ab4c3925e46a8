"""The `ultralytics` detector, for users who have that package. It is AGPL, and no dependency of trackweave."""

import os
from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, version
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from trackweave.core.data.conversion import as_detected
from trackweave.core.data.frame import Frame
from trackweave.core.errors import InputError, RecipeError
from trackweave.core.runtime.kinds import Detector
from trackweave.core.runtime.parameters import param
from trackweave.models.yolo.layout import TASKS

MOST_BOXES = 3000  # its own 300 would lose part of a crowd


class UltralyticsDetector(Detector):
    """A .pt file, run by your own Ultralytics package. Such a file can hold code, so use only one that you trust."""

    model: str = param("", "The .pt file.", path=True)
    size: int | None = param(None, "The input's longer side; by default as in training.", ge=32, le=4096)
    min_score: float = param(0.1, "Drop boxes with a lower score.", ge=0, le=1)
    max_iou: float = param(0.7, "Drop a box that overlaps a better one of its class by more.", gt=0, le=1)

    def load(self) -> None:
        if not self.model:
            raise RecipeError(f"{self.name}.model: name the file, as in --detector yolo11n.pt")
        if not self._path.is_file():  # Ultralytics would take it for an address, or the name of a download
            raise InputError(f"{self.model} does not exist.")
        os.environ.setdefault("ULTRALYTICS_SAFE_LOAD", "1")  # its recent versions then unpickle only known classes
        try:
            import ultralytics
        except ImportError as error:
            raise InputError(
                f"{self.model} needs the ultralytics package (AGPL-3.0), which does not come with trackweave. "
                "Install it, or export the model to ONNX and name that file."
            ) from error
        try:
            self._model = ultralytics.YOLO(self._path)
        except Exception as error:  # unpickling can raise anything
            raise InputError(f"{self.model} could not be loaded as an Ultralytics model: {error}") from error
        if self._model.task not in TASKS:
            raise InputError(f"{self.model} was trained for the task '{self._model.task}', which gives no boxes.")
        self.class_names = dict(self._model.names)

    @property
    def _path(self) -> Path:
        return Path(self.model).expanduser().absolute()

    def cache_key(self) -> object:
        try:
            return self._path, version("ultralytics")
        except PackageNotFoundError:
            return None

    def detect(self, frame: Frame) -> Any:
        assert frame.image is not None
        return self.detect_batch([frame.image])[0]

    def detect_batch(self, images: Sequence[np.ndarray]) -> list[Any]:
        options: dict[str, Any] = {"imgsz": self.size} if self.size else {}
        if self.context.device not in (None, "auto"):
            options["device"] = self.context.device
        options |= {"conf": self.min_score, "iou": self.max_iou, "max_det": MOST_BOXES, "retina_masks": True}
        batches = (list(batch) for _, batch in groupby(images, np.shape))  # mixed sizes would be padded otherwise
        return [
            as_detected(found) for batch in batches for found in self._model.predict(batch, verbose=False, **options)
        ]
