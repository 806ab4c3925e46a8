"""A transformers detector between BGR images and boxes, in torch."""

import inspect
import sys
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
from trackweave.models.hub.sizes import InputSize, input_size
from trackweave.models.inference import for_inference

Forward = Callable[[Tensor], tuple[Tensor, Tensor]]
"""From normalised pixels to each query's class logits and box."""


class Queries(nn.Module):
    """A transformers model that takes and gives plain tensors."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.takes_mask = "pixel_mask" in inspect.signature(model.forward).parameters

    def forward(self, pixels: Tensor, size: InputSize) -> tuple[Tensor, Tensor]:
        inputs = {"pixel_values": pixels.to(self.model.device, self.model.dtype)}
        if size.is_padded and self.takes_mask:
            inputs["pixel_mask"] = torch.zeros_like(pixels[:, 0], dtype=torch.long, device=self.model.device)
            inputs["pixel_mask"][:, : size.scaled[0], : size.scaled[1]] = 1
        outputs = self.model(**inputs)
        return outputs.logits.float(), outputs.pred_boxes.float()


class HubModel:
    def __init__(self, name: str, size: int | None = None, device: str | None = None) -> None:
        self.processor, model = _load(name)
        self.name, self.config, self.size = name, model.config, size
        self.class_names = {int(number): label for number, label in model.config.id2label.items() if label != "N/A"}
        self.network = for_inference(Queries(model), device)
        self.on_cpu = model.device.type == "cpu"
        self._sizes: dict[tuple[int, ...], InputSize] = {}

    @property
    def is_softmax(self) -> bool:
        """Whether its classes compete with one for "no object". Known once it has detected."""
        return self._logit_count > self.config.num_labels

    def input_size(self, image: np.ndarray) -> InputSize:
        if image.shape not in self._sizes:
            self._sizes[image.shape] = input_size(self.processor, self.config, image.shape[:2], self.size)
        return self._sizes[image.shape]

    @torch.no_grad()
    def detect(self, images: Sequence[np.ndarray], forward: Forward | None = None) -> list[np.ndarray]:
        """Give (N, 6) rows of corners, score and class for each of some BGR images of one size."""
        size = self.input_size(images[0])
        pixels = self.pixels(images, size)
        try:
            logits, boxes = forward(pixels) if forward else self.network(pixels, size)
        except (RuntimeError, ValueError) as error:
            height, width = size.padded
            raise InputError(
                f"'{self.name}' failed on an input of {width}×{height}: {first_line(error)}. Try another `size`."
            ) from error
        if not (logits.isfinite() | logits.isneginf()).all():
            raise InputError("The model's scores are not numbers. If it overflows in half precision, use --device cpu.")
        self._logit_count = logits.shape[-1]
        extent = np.multiply(images[0].shape[:2], size.padded) / size.scaled  # boxes are fractions of the padded input
        results = self.processor.post_process_object_detection(
            SimpleNamespace(logits=logits.cpu(), pred_boxes=boxes.cpu()), 0.0, [tuple(extent.tolist())] * len(images)
        )
        found = [np.column_stack([result[key].numpy() for key in ("boxes", "scores", "labels")]) for result in results]
        return [rows[np.isin(rows[:, 5], list(self.class_names))] for rows in found]

    def pixels(self, images: Sequence[np.ndarray], size: InputSize) -> Tensor:
        """Scale, normalise and pad as the model's own processor does, on the model's device."""
        options = {} if self.on_cpu else {"device": self.network.model.device}
        cv2 = opencv()
        colours = [torch.from_numpy(cv2.cvtColor(image, cv2.COLOR_BGR2RGB)).permute(2, 0, 1) for image in images]
        return self.processor(
            colours, return_tensors="pt", input_data_format="channels_first", **size.options(), **options
        ).pixel_values


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def load_pretrained(auto_class: Any, name: str, what: str) -> tuple[Any, Any, list[str]]:
    """A model, its processor and the tensors it lacks. Weights come from safetensors only, and bring no code."""
    source = str(Path(name).expanduser()) if Path(name).expanduser().is_dir() else name
    try:
        with quiet():
            model, report = auto_class.from_pretrained(
                source, dtype=torch.float32, use_safetensors=True, trust_remote_code=False, output_loading_info=True
            )
            processor = transformers.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
    except Exception as error:  # the hub's client, the loader and each model have error types of their own
        raise InputError(f"'{name}' could not be loaded as a transformers {what}: {first_line(error)}") from error
    return model, processor, sorted(report["missing_keys"])


def _load(name: str) -> tuple[Any, Any]:
    model, processor, absent = load_pretrained(transformers.AutoModelForObjectDetection, name, "object-detection model")
    if missing := [key for key in absent if not key.endswith("num_batches_tracked")]:
        raise InputError(f"'{name}' is not a trained detector: it has no weights for {missing[0]}.")
    if getattr(model.config, "anchor_image_size", None):
        model.config.anchor_image_size = None  # RT-DETR's anchors then follow the input's size
    return processor, model


@contextmanager
def quiet() -> Iterator[None]:
    """Hide the loader's table of unused tensors, and its progress bars where no terminal shows them."""
    level = transformers.logging.get_verbosity()
    hides_bars = transformers.logging.is_progress_bar_enabled() and not sys.stderr.isatty()
    if hides_bars:
        transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(level)
        if hides_bars:
            transformers.logging.enable_progress_bar()
