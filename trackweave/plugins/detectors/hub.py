"""The `hub` detector."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Literal

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.errors import InputError, MissingExtraError, RecipeError, TrackweaveWarning
from trackweave.core.runtime.evidence import Evidence
from trackweave.core.runtime.kinds import Detector
from trackweave.core.runtime.parameters import param
from trackweave.models import require_models
from trackweave.models.identity import model_key
from trackweave.plugins.detectors.duplicates import without_duplicates

if TYPE_CHECKING:
    from trackweave.models.hub.model import Forward

SOFTMAX_ODDS = 20.0  # what suits fixed thresholds on people
DEFAULT_MODEL = "facebook/detr-resnet-50"  # the one model whose accuracy in 8 bits has been measured
LARGE_SIDE = 1440  # a frame's shorter side
SURE_SCORE = 0.9


class HubDetector(Detector):
    """Any transformers object-detection model, by its name on the Hugging Face hub or from a folder."""

    extra = "models"

    model: str = param(DEFAULT_MODEL, "A model's name on the hub, or its folder.", path=True)
    size: int | None = param(
        None, "The input's shorter side; by default the model's own, or less for small frames.", ge=32, le=4096
    )
    runtime: Literal["auto", "torch", "onnx", "onnx-int8"] = param(
        "auto", "What runs the model. On a CPU with the onnx extra, `auto` is onnx (onnx-int8 for the default model)."
    )
    odds: float | None = param(
        1.0, "Divide each score's odds by this. Null is 20 for softmax models, such as DETR, and else 1.", gt=0
    )
    min_score: float = param(0.1, "Drop boxes with a lower score.", ge=0, le=1)
    max_iou: float = param(0.7, "Drop a box that overlaps a better one of its class by more.", gt=0, le=1)

    def setup(self) -> None:
        self._least_side = np.inf

    def load(self) -> None:
        require_models("The hub detector")
        from trackweave.models.export import can_export
        from trackweave.models.hub.exported import Exports
        from trackweave.models.hub.model import HubModel

        device = self.context.device
        if self.runtime.startswith("onnx"):
            if not can_export():
                raise MissingExtraError(f"The hub detector's runtime '{self.runtime}'", "onnx")
            if device not in (None, "auto", "cpu"):
                raise RecipeError(f"{self.name}.runtime: '{self.runtime}' runs on the CPU. On {device}, use 'torch'.")
            device = "cpu"
        self._model = HubModel(self.model, self.size, device)
        exports = self.runtime != "torch" and self._model.on_cpu and can_export()
        int8 = self.runtime == "onnx-int8" or (self.runtime, self.model) == ("auto", DEFAULT_MODEL)
        self._exports = Exports(self._model, int8) if exports else None
        self.class_names = self._model.class_names
        self.batch_size = 1 if self._model.on_cpu else 8  # a CPU is as busy with one image, and answers sooner

    def cache_key(self) -> object:
        return model_key(self.model)

    def detect(self, frame: Frame) -> np.ndarray:
        assert frame.image is not None
        return self.detect_batch([frame.image])[0]

    def detect_batch(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        self._least_side = min([self._least_side, *(min(image.shape[:2]) for image in images)])
        batches = (list(batch) for _, batch in groupby(images, np.shape))
        return [self._kept(rows) for batch in batches for rows in self._model.detect(batch, self._forward(batch[0]))]

    def advise(self, evidence: Evidence) -> Iterator[str]:
        if (
            LARGE_SIDE < self._least_side < np.inf
            and evidence.count
            and (not evidence.births or evidence.highest < SURE_SCORE)
        ):
            yield (
                "The detector is sure of little in these large frames, which it sees much shrunk. "
                "If the objects are small, look at them in tiles: --set tiles=tiles"
            )

    def _kept(self, rows: np.ndarray) -> np.ndarray:
        odds = self.odds or (SOFTMAX_ODDS if self._model.is_softmax else 1.0)
        rows[:, 4] /= rows[:, 4] + odds * (1 - rows[:, 4])
        return without_duplicates(rows[rows[:, 4] >= self.min_score], self.max_iou)

    def _forward(self, image: np.ndarray) -> "Forward | None":
        """The exported model for frames of this size, or None for torch."""
        from trackweave.models.hub.model import first_line

        try:
            return self._exports.forward_for(image) if self._exports else None
        except Exception as error:  # not every architecture can be exported, nor every cache folder written
            reason = f"its export failed ({first_line(error)})"
            if self.runtime != "auto":
                raise InputError(f"{self.model} cannot run in '{self.runtime}': {reason}. Use 'torch'.") from error
            warnings.warn(f"{self.model} runs in torch: {reason}", TrackweaveWarning, 2)
            self._exports = None
            return None
