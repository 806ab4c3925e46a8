"""Running a hub model through ONNX Runtime. It is exported once for each input size, and kept in the cache folder."""

import hashlib
import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from torch import Tensor

from trackweave.core.atomic import whole_file
from trackweave.core.errors import InputError
from trackweave.io.folders import cache_folder
from trackweave.models.export import write_onnx
from trackweave.models.hub.model import HubModel
from trackweave.models.hub.quantise import dead_leaves, quantise_trunk
from trackweave.models.runtime import open_session

FORMAT_VERSION = 1
KEPT_FILES = 4


class Exported:
    """A `Forward` for frames of the same size as `image`."""

    def __init__(self, model: HubModel, image: np.ndarray, int8: bool) -> None:
        pixels = model.pixels([dead_leaves(*image.shape[:2])])
        path = cache_folder() / f"models-{FORMAT_VERSION}" / f"{_key(model, pixels, int8)}.onnx"
        try:
            self._session = open_session(path, "cpu")
        except InputError:  # not there yet, or damaged
            print("Exporting the detector to ONNX. This is done once for each frame size.", file=sys.stderr)
            _export(model, pixels, int8, path)
            self._session = open_session(path, "cpu")

    def __call__(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        outputs = [self._session.run(None, {"images": image[None].contiguous().numpy()}) for image in pixels]
        logits, boxes = (torch.from_numpy(np.concatenate(parts)) for parts in zip(*outputs, strict=True))
        return logits, boxes


def _key(model: HubModel, pixels: Tensor, int8: bool) -> str:
    facts = model.network.model.config.to_json_string(), transformers.__version__, tuple(pixels.shape), int8
    digest = hashlib.sha256(repr(facts).encode())
    for tensor in (pixels, *model.network.state_dict().values()):
        digest.update(np.ascontiguousarray(tensor.numpy()).data)
    return digest.hexdigest()[:32]


def _export(model: HubModel, pixels: Tensor, int8: bool, path: Path) -> None:
    with whole_file(path) as partial:
        write_onnx(model.network, pixels, partial, ["logits", "boxes"])
        if int8:
            quantise_trunk(partial, pixels.contiguous().numpy())
    for old in sorted(path.parent.glob("*.onnx"), key=lambda file: file.stat().st_mtime)[:-KEPT_FILES]:
        old.unlink(missing_ok=True)
