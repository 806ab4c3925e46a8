"""A re-identification network as an ONNX file, with the outputs `embeddings` and `maps`."""

import json
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from trackweave.core.atomic import whole_file
from trackweave.core.errors import MissingExtraError
from trackweave.models.export import can_export, trace_onnx
from trackweave.models.reid.crops import cut_crops
from trackweave.models.reid.network import Network, load_network
from trackweave.models.runtime import METADATA_KEY

EXAMPLES = 64


def export_network(name: str, path: Path, int8: bool = False) -> None:
    """Export shipped weights or a weights file. With `int8`, the convolutions work on 8-bit integers."""
    if not can_export():
        raise MissingExtraError("Exporting to ONNX", "onnx")
    import onnx

    from trackweave.models.hub.quantise import dead_leaves, quantise

    network, weights = load_network(name)
    corners = np.random.default_rng(0).uniform(0, 256, (EXAMPLES, 2))
    boxes = np.hstack([corners, corners + np.linspace(32, 256, EXAMPLES)[:, None]])
    crops = cut_crops(dead_leaves(512, 512), boxes, network.size).transpose(0, 3, 1, 2).astype(np.float32, order="C")
    crops[::4, 0], crops[::4, 2] = crops[1::4, 0], crops[2::4, 2]  # garish ones, so that bright colours are in range
    with whole_file(path) as partial:
        trace_onnx(_WithMaps(network), torch.from_numpy(crops[:2]), partial, ["embeddings", "maps"], {0: "batch"})
        if int8:
            quantise(partial, crops)
        model = onnx.load(partial)
        onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(weights.metadata)})
        onnx.save(model, partial)


class _WithMaps(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.network.maps(crops)
        return functional.normalize(maps.mean((1, 2))), maps
