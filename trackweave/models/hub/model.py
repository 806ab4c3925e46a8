"""A transformers detector between BGR images and boxes, in torch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from trackweave.core.errors import InputError
from trackweave.io.frames import opencv
from trackweave.models.inference import for_inference

# DETR and its kin have a "no object" class that counts a tenth in their loss, so each object's odds come out tenfold.
# Halving them once more puts their false boxes under the score at which recipes start tracks.
SOFTMAX_ODDS = 20.0
LEAST_TRAINED_SIDE = 480  # DETR's training scales the shorter side to between this and 800

Forward = Callable[[Tensor], tuple[Tensor, Tensor]]
"""From normalised pixels to each query's class logits and box."""


class Queries(nn.Module):
    """A transformers model as a `Forward`. Images of one size need no padding, and so no mask."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.model(pixel_values=pixels.to(self.model.device, self.model.dtype))
        return outputs.logits.float(), outputs.pred_boxes.float()


class HubModel:
    def __init__(
        self, name: str, size: int | None = None, device: str | None = None, odds: float | None = None
    ) -> None:
        self.processor, model = _load(name)
        self.size = size
        self.class_names = {int(number): label for number, label in model.config.id2label.items() if label != "N/A"}
        self.odds, self.class_count = odds, model.config.num_labels
        self.network = for_inference(Queries(model), device)
        self.on_cpu = model.device.type == "cpu"

    @torch.no_grad()
    def detect(
        self, images: Sequence[np.ndarray], min_score: float, forward: Forward | None = None
    ) -> list[np.ndarray]:
        """Give (N, 6) rows of corners, score and class for each of some BGR images of one size."""
        logits, boxes = (forward or self.network)(self.pixels(images))
        if not (logits.isfinite() | logits.isneginf()).all():
            raise InputError("The model's scores are not numbers. If it overflows in half precision, use --device cpu.")
        height, width = images[0].shape[:2]
        results = self.processor.post_process_object_detection(
            SimpleNamespace(logits=logits.cpu(), pred_boxes=boxes.cpu()), 0.0, [(height, width)] * len(images)
        )
        found = [np.column_stack([result[key].numpy() for key in ("boxes", "scores", "labels")]) for result in results]
        odds = self.odds or (SOFTMAX_ODDS if logits.shape[-1] > self.class_count else 1.0)
        for rows in found:
            rows[:, 4] /= rows[:, 4] + odds * (1 - rows[:, 4])
        return [rows[(rows[:, 4] >= min_score) & np.isin(rows[:, 5], list(self.class_names))] for rows in found]

    def pixels(self, images: Sequence[np.ndarray]) -> Tensor:
        """Scale and normalise as the model's own processor says, on the model's device."""
        cv2 = opencv()
        colours = [torch.from_numpy(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)).permute(2, 0, 1) for image in images]
        options = {} if self.on_cpu else {"device": self.network.model.device}
        if size := self.size or _unenlarged(self.processor.size, images[0]):
            options["size"] = _resized(self.processor.size, size)
        return self.processor(colours, return_tensors="pt", input_data_format="channels_first", **options).pixel_values


def _load(name: str) -> tuple[Any, Any]:
    """Weights come from safetensors only, and no code comes with them."""
    source = str(Path(name).expanduser()) if Path(name).expanduser().is_dir() else name
    try:
        with _quiet():
            model, report = transformers.AutoModelForObjectDetection.from_pretrained(
                source, dtype=torch.float32, use_safetensors=True, trust_remote_code=False, output_loading_info=True
            )
            processor = transformers.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
    except Exception as error:  # the hub's client, the loader and each model have error types of their own
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"'{name}' could not be loaded as a transformers object-detection model: {reason}") from error
    if missing := sorted(key for key in report["missing_keys"] if not key.endswith("num_batches_tracked")):
        raise InputError(f"'{name}' is not a trained detector: it has no weights for {missing[0]}.")
    return processor, model


def _unenlarged(stated: Any, image: np.ndarray) -> int | None:
    """The shorter side for a small frame, if the model takes any size. Blown up, an object is found in parts."""
    own, side = dict(stated).get("shortest_edge"), max(min(image.shape[:2]), LEAST_TRAINED_SIDE)
    return side if own and side < own else None


def _resized(stated: Any, size: int) -> dict[str, int]:
    """Scale the processor's sizes so that the shortest becomes `size`."""
    sides = {key: value for key, value in dict(stated).items() if value}
    return {key: round(value * size / min(sides.values())) for key, value in sides.items()}


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the loader's table of unused tensors."""
    level = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(level)
