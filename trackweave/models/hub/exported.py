"""Running a hub model through ONNX Runtime. It is exported once, and kept in the cache folder."""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from trackweave.core.atomic import whole_file
from trackweave.core.errors import InputError
from trackweave.io.folders import cache_folder, keep_newest
from trackweave.models.export import trace_onnx, write_onnx
from trackweave.models.hub.model import Forward, HubModel
from trackweave.models.hub.sizes import InputSize
from trackweave.models.runtime import open_session

FORMAT_VERSION = 3
KEPT_FILES = 4
MOST_SIZES = 2  # of a model that is exported for each, so a folder of photos in many shapes is left to torch
ANY_SIZE_MODELS = ("detr",)  # the trace of another model may hold the size of its example
EXAMPLE = InputSize((320, 480), (320, 480))
OUTPUTS = ("logits", "boxes")


class Exports:
    """One file for all input sizes where the model allows it, and else one for each."""

    def __init__(self, model: HubModel, int8: bool) -> None:
        self.model, self.int8 = model, int8
        self._forwards: dict[InputSize | None, Forward] = {}

    def forward_for(self, image: np.ndarray) -> Forward | None:
        size: InputSize | None = self.model.input_size(image)
        if size and not size.is_padded and self.model.config.model_type in ANY_SIZE_MODELS:
            size = None
        if size not in self._forwards and len(self._forwards) < MOST_SIZES:
            self._forwards[size] = partial(_run, self._session(size))
        return self._forwards.get(size)

    def _session(self, size: InputSize | None) -> Any:
        path = cache_folder() / f"models-{FORMAT_VERSION}" / f"{self._key(size)}.onnx"
        try:
            return open_session(path, "cpu")
        except InputError:  # not there yet, or damaged
            print("Exporting the detector to ONNX. This is done once.", file=sys.stderr)
            with whole_file(path) as unfinished:
                self._export(size, unfinished)
            keep_newest(path.parent, "*.onnx", KEPT_FILES)
            return open_session(path, "cpu")

    def _key(self, size: InputSize | None) -> str:
        facts = self.model.config.to_json_string(), self.model.processor.to_json_string(), transformers.__version__
        digest = hashlib.sha256(repr((facts, size, self.int8)).encode())
        for tensor in self.model.network.state_dict().values():
            digest.update(np.ascontiguousarray(tensor.numpy()).data)
        return digest.hexdigest()[:32]

    def _export(self, size: InputSize | None, path: Path) -> None:
        from trackweave.models.hub.quantise import dead_leaves, quantise

        example = size or EXAMPLE
        pixels = self.model.pixels([dead_leaves(*example.scaled)], example).contiguous()
        network = _AtSize(self.model, example)
        try:
            with _plain_attention(self.model.network.model, masked=size is not None):
                trace_onnx(network, pixels, path, OUTPUTS, {} if size else {2: "height", 3: "width"})
        except RuntimeError:  # an operator that only the slower exporter knows
            if size is None:
                raise
            write_onnx(network, pixels, path, OUTPUTS)
        if self.int8:
            quantise(path, pixels.numpy())


class _AtSize(nn.Module):
    """The model with its padding's mask built in, so that it has one input."""

    def __init__(self, model: HubModel, size: InputSize) -> None:
        super().__init__()
        self.network, self.size = model.network, size

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        return self.network(pixels, self.size)


@contextmanager
def _plain_attention(model: Any, masked: bool) -> Iterator[None]:
    """Fused attention is exported with a guard against empty rows. That and a mask that hides nothing cost a fifth."""
    usual = model.config._attn_implementation
    transformers.AttentionInterface.register("unmasked", _unmasked_attention)
    model.set_attn_implementation({"": "eager" if masked else "unmasked"})
    try:
        yield
    finally:
        model.set_attn_implementation({"": usual})


def _unmasked_attention(
    _: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: None, scaling: float, **__: Any
) -> tuple[Tensor, None]:
    return ((query * scaling @ key.transpose(2, 3)).softmax(-1) @ value).transpose(1, 2).contiguous(), None


def _run(session: Any, pixels: Tensor) -> tuple[Tensor, Tensor]:
    outputs = [session.run(None, {"images": image[None].contiguous().numpy()}) for image in pixels]
    logits, boxes = (torch.from_numpy(np.concatenate(parts)) for parts in zip(*outputs, strict=True))
    return logits, boxes
