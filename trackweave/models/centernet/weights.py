"""Saving and loading CenterNet: our own weights files, and the authors' two COCO checkpoints."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trackweave.core.errors import InputError
from trackweave.models.backbone import PyramidNetwork
from trackweave.models.centernet.network import CenterNet
from trackweave.models.coco_classes import COCO_CLASSES
from trackweave.models.weights import load_foreign, load_strictly, load_weights, save_weights

KIND = "centernet"
LARGEST_SIZE = 4096


def save_centernet(path: Path, network: CenterNet, record: Mapping[str, Any]) -> None:
    """Write a file that is enough to rebuild `network`. `record` says how it was trained."""
    save_weights(path, KIND, network.state_dict(), describe(network) | {"training": record})


def describe(network: CenterNet) -> dict[str, Any]:
    backbone = {key: getattr(network.backbone, key) for key in ("architecture", "size", "fit", "colours")}
    return {"backbone": backbone, "neck": network.neck_name, "classes": network.class_names}


def is_authors(name: str | Path) -> bool:
    return Path(name).suffix.lower() in (".pth", ".pt")


def load_centernet(name: str | Path) -> CenterNet:
    """Load shipped weights by name, a file from `trackweave train centernet`, or an authors' `.pth` checkpoint."""
    if is_authors(name):
        return _load_authors(name)
    weights = load_weights(name, KIND)
    described = weights.metadata
    try:
        network = CenterNet(PyramidNetwork(**described["backbone"]), described["classes"], described["neck"])
        if not 32 <= network.backbone.size <= LARGEST_SIZE:
            raise ValueError("size")
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{weights.path} does not describe a CenterNet: {error}") from error
    load_strictly(network, weights.tensors, weights.path)
    return network.eval()


def _load_authors(name: str | Path) -> CenterNet:
    tensors = load_foreign(name)
    if "hm.2.bias" not in tensors:
        raise InputError(f"{name} is neither the CenterNet authors' ctdet_coco_dla_2x nor their ctdet_coco_resdcn18.")
    if any(key.startswith("dla_up.") for key in tensors):
        network = CenterNet(PyramidNetwork("dla34", 512, "letterbox", "centernet"), COCO_CLASSES, "aggregation")
    else:
        network = CenterNet(PyramidNetwork("resnet18", 512, "letterbox", "centernet"), COCO_CLASSES, "deconvolution")
    unused = ("base.fc.", "base.level3.project.", "base.level4.project.")  # saved by the authors, never run
    load_strictly(
        network, {_our_name(key): value for key, value in tensors.items() if not key.startswith(unused)}, name
    )
    return network.eval()


def _our_name(key: str) -> str:
    if key.startswith(("hm.", "wh.", "reg.")):
        return key
    if key.startswith(("dla_up.", "ida_up.", "deconv_layers.")):
        return f"neck.{key}"
    return f"backbone.trunk.{key.removeprefix('base.')}"
