"""The `centernet` detector."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.runtime.kinds import Detector
from trackweave.core.runtime.parameters import param
from trackweave.models import require_models
from trackweave.models.identity import model_key
from trackweave.models.sharing import shared
from trackweave.plugins.detectors.duplicates import without_duplicates

if TYPE_CHECKING:
    from trackweave.models.centernet.network import CenterNet


class CenterNetDetector(Detector):
    """A small, fast detector. It reads the `backbone` stage's features where that stage holds the same network."""

    wants: ClassVar[tuple[str, ...]] = ("backbone",)
    extra = "models"
    unknown_class_hint = (
        "For other classes use --detector hub, or teach it yours with: trackweave train centernet VIDEO --teacher hub"
    )

    weights: str = param("person", "Shipped weights, a trained file, or one of the authors' checkpoints.", path=True)
    size: int | None = param(None, "Scale images to about size² pixels; by default as in training.", ge=32, le=4096)
    min_score: float = param(0.1, "Drop boxes with a lower score.", ge=0, le=1)
    max_iou: float = param(0.7, "Drop a box that overlaps a better one of its class by more.", gt=0, le=1)

    def load(self) -> None:
        require_models("The centernet detector")
        self._network, self._signature = shared((CenterNetDetector, self.weights, self.size), self._open)
        self.class_names = self._network.class_names

    def _open(self) -> tuple["CenterNet", tuple[str, int, str, str]]:
        from trackweave.models.centernet.weights import load_centernet
        from trackweave.models.inference import for_inference

        network = load_centernet(self.weights)
        network.backbone.size = self.size or network.backbone.size
        signature = network.backbone.signature()
        return for_inference(network, self.context.device), signature

    def cache_key(self) -> object:
        return model_key(self.weights)

    def detect(self, frame: Frame) -> np.ndarray:
        backbone = self.inputs.get("backbone")
        if backbone is not None and getattr(backbone, "signature", None) == self._signature:
            pyramid = backbone.features(frame)
            return self._kept(self._network.detect_in(pyramid.maps, pyramid.placement)[0])
        assert frame.image is not None
        return self.detect_batch([frame.image])[0]

    def detect_batch(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        batches = (list(batch) for _, batch in groupby(images, np.shape))
        return [self._kept(rows) for batch in batches for rows in self._network.detect(batch)]

    def _kept(self, rows: np.ndarray) -> np.ndarray:
        return without_duplicates(rows[rows[:, 4] >= self.min_score], self.max_iou)
