"""Trained networks as ONNX files that carry their weights file's description."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.export import Dim

from trackweave.models.centernet import weights as centernet
from trackweave.models.centernet.network import CenterNet
from trackweave.models.export import write_onnx
from trackweave.models.placement import COARSEST_STRIDE
from trackweave.models.reid import network as reid
from trackweave.models.reid.export import export_network
from trackweave.models.weights import read_weights


def export_weights(name: str, path: Path) -> None:
    """Export shipped weights or a weights file, of either kind."""
    if not centernet.is_authors(name) and read_weights(name).kind == reid.KIND:
        export_network(name, path)
    else:
        export_centernet(centernet.load_centernet(name), path)


def export_centernet(network: CenterNet, path: Path) -> None:
    """The file takes (N, 3, H, W) BGR from 0 to 255, H and W multiples of 32, and gives (N, 100, 6) boxes."""
    axes = {0: Dim("batch"), 2: COARSEST_STRIDE * Dim("rows"), 3: COARSEST_STRIDE * Dim("columns")}
    write_onnx(_Decoded(network), torch.zeros(2, 3, 96, 128), path, ["detections"], axes, centernet.describe(network))


class _Decoded(nn.Module):
    def __init__(self, network: CenterNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images).decode()
