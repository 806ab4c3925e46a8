"""The `hub` detector."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from trackweave.core.frame import Frame
from trackweave.core.kinds import Detector
from trackweave.core.parameters import param
from trackweave.plugins.detectors.duplicates import without_duplicates
from trackweave.plugins.networks import require_models


class HubDetector(Detector):
    """Any transformers object-detection model, by its name on the Hugging Face hub or from a folder."""

    extra = "models"

    model: str = param("facebook/detr-resnet-50", "A model's name on the hub, or its folder.", path=True)
    size: int | None = param(None, "The input's shorter side; by default the model's own.", ge=32, le=4096)
    min_score: float = param(0.1, "Drop boxes with a lower score.", ge=0, le=1)
    max_iou: float = param(0.7, "Drop a box that overlaps a better one of its class by more.", gt=0, le=1)

    def load(self) -> None:
        require_models("The hub detector")
        from trackweave.plugins.detectors.hub.model import HubModel

        self._model = HubModel(self.model, self.size, self.context.device)
        self.class_names = self._model.class_names
        self.batch_size = 1 if self._model.on_cpu else 8  # a CPU is as busy with one image, and answers sooner

    def detect(self, frame: Frame) -> np.ndarray:
        assert frame.image is not None
        return self.detect_batch([frame.image])[0]

    def detect_batch(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        batches = (list(batch) for _, batch in groupby(images, np.shape))
        found = (rows for batch in batches for rows in self._model.detect(batch, self.min_score))
        return [without_duplicates(rows, self.max_iou) for rows in found]
