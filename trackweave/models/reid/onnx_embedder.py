"""Running a re-identification network from an ONNX file."""

import json
from pathlib import Path

import numpy as np

from trackweave.core.errors import InputError
from trackweave.models import IMAGENET_DEVIATION, IMAGENET_MEAN
from trackweave.models.reid.crops import cut_crops
from trackweave.models.reid.embedders import Embedder
from trackweave.models.runtime import METADATA_KEY, open_session
from trackweave.models.sharing import in_batch

USUAL_SIZE = (256, 128)  # for a model that takes any size
MAPS = "maps"  # the output of our exports that tells places apart
PIXEL_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


class OnnxEmbedder(Embedder):
    """Runs a model from (N, 3, H, W) RGB crops to (N, D) vectors. Its normalisation is fixed, so it cannot adapt."""

    def __init__(self, path: Path, device: str | None, standardise_pixels: bool) -> None:
        self.session = open_session(path, device)
        inputs, output = self.session.get_inputs(), self.session.get_outputs()[0]
        shape = [side if isinstance(side, int) and side > 0 else None for side in inputs[0].shape] if inputs else []
        is_image = len(inputs) == 1 and len(shape) == 4 and shape[1] in (3, None) and inputs[0].type in PIXEL_TYPES
        if (
            not is_image
            or len(output.shape) < 2
            or any(isinstance(side, int) and side > 1 for side in output.shape[2:])
        ):
            raise InputError(f"{path} is no re-id model: it must take floats (N, 3, height, width) and give (N, D).")
        self.input_name, self.dtype, self.batch = inputs[0].name, PIXEL_TYPES[inputs[0].type], shape[0]
        self.size = shape[2] or USUAL_SIZE[0], shape[3] or USUAL_SIZE[1]
        ours = self.session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
        self.metadata = json.loads(ours or "{}")
        self.standardise_pixels = standardise_pixels and not ours  # our exports do it themselves
        self.has_maps = bool(ours) and MAPS in (each.name for each in self.session.get_outputs())
        self.output_name = MAPS if self.has_maps else output.name

    def embed_maps(self, image: np.ndarray, boxes: np.ndarray, adaptation: float = 0.0) -> np.ndarray:
        return in_batch(self._embed_crops, cut_crops(image, boxes, self.size))[0]

    def _embed_crops(self, crops: np.ndarray) -> list[np.ndarray]:
        if self.standardise_pixels:
            crops = (crops / 255 - np.array(IMAGENET_MEAN, np.float32)) / np.array(IMAGENET_DEVIATION, np.float32)
        crops, step = crops.transpose(0, 3, 1, 2), self.batch or len(crops)
        filled = np.zeros((len(crops) + -len(crops) % step, *crops.shape[1:]), self.dtype)
        filled[: len(crops)] = crops
        batches = filled.reshape(-1, step, *filled.shape[1:])
        vectors = np.concatenate(
            [self.session.run([self.output_name], {self.input_name: batch})[0] for batch in batches]
        )
        return [(vectors if self.has_maps else vectors.reshape(len(filled), 1, 1, -1))[: len(crops)]]
