"""All of DETracker's networks as one module, and its weights file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import nn

from trackweave.core.errors import InputError
from trackweave.models.backbone import PyramidNetwork
from trackweave.models.detracker.boxes import PATCH_STRIDE
from trackweave.models.detracker.flow import FlowNetwork
from trackweave.models.detracker.layers import STRIDES, Embedding
from trackweave.models.detracker.matching import MemoryWriter, PatchMatcher
from trackweave.models.detracker.refinement import Refiner
from trackweave.models.weights import load_strictly, load_weights, save_weights

KIND = "detracker"
PATCH_WIDTH = 64


class Heads(nn.Module):
    """`channels` are the backbone's. Untrained, the heads do soft-argmax flow and cosine matching."""

    backbone_fingerprint = ""  # of the backbone that they were trained on

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        channels = channels[: len(STRIDES)]
        self.flow = FlowNetwork(channels)
        self.patch_field = Embedding(channels, PATCH_STRIDE, PATCH_WIDTH)
        self.matcher = PatchMatcher(PATCH_WIDTH)
        self.refiner = Refiner(PATCH_WIDTH)
        self.memory_writer = MemoryWriter(PATCH_WIDTH)


def save_heads(path: Path, heads: Heads, backbone: PyramidNetwork, record: Mapping[str, Any]) -> None:
    metadata = {"backbone_fingerprint": backbone.fingerprint(), "training": record}
    save_weights(path, KIND, heads.state_dict(), metadata)


def load_heads(name: str | Path) -> Heads:
    """Load shipped weights by name, or a file from `trackweave train detracker`."""
    weights = load_weights(name, KIND)
    try:
        channels = [weights.tensors[f"patch_field.projections.{i}.weight"].shape[1] for i in range(len(STRIDES))]
        heads = Heads(channels)
        heads.backbone_fingerprint = weights.metadata["backbone_fingerprint"]
    except (KeyError, IndexError) as error:
        raise InputError(f"{weights.path} does not describe DETracker's heads: it lacks {error}.") from error
    load_strictly(heads, weights.tensors, weights.path)
    return heads.eval()
