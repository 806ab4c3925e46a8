"""Turning the convolutional trunk of an exported detector into 8-bit integers."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from trackweave.io.frames import opencv
from trackweave.models.runtime import onnx_runtime

TRUNK_OPERATIONS = ("Conv", "Relu", "Add", "MaxPool")


def dead_leaves(height: int, width: int) -> np.ndarray:
    """Overlapping ellipses whose sizes follow a power law, which gives them the statistics of photographs.

    They set the range of each layer's values, so that the quantised model owes nothing to the first video it saw.
    """
    cv2, random = opencv(), np.random.default_rng(0)
    image = np.zeros((height, width, 3), np.uint8)
    for radius in np.sort(4.5 / np.sqrt(random.uniform(1e-4, 1, 20_000)))[::-1]:
        colour = np.clip(random.uniform(0, 255) + random.normal(0, 25, 3), 0, 255).tolist()
        centre = int(random.integers(width)), int(random.integers(height))
        axes = int(radius * random.uniform(0.3, 2)), int(radius)
        cv2.ellipse(image, centre, axes, random.uniform(0, 180), 0, 360, colour, -1, cv2.LINE_AA)
    return image


def quantise_trunk(path: Path, pixels: np.ndarray) -> None:
    """Rewrite an ONNX file, with ranges measured on `pixels`. Attention stays exact: boxes are sensitive to it."""
    onnx_runtime()
    import onnx
    from onnxruntime import quantization

    class OneImage(quantization.CalibrationDataReader):
        def __init__(self) -> None:
            self.left = [{"images": pixels}]

        def get_next(self) -> dict[str, np.ndarray] | None:
            return self.left.pop() if self.left else None

    model = onnx.load(path)
    if not (trunk := _trunk_nodes(model.graph)):
        return
    del model.graph.value_info[:]  # the quantiser infers shapes again, and trips over the exporter's
    logging.disable(logging.WARNING)  # it advises the root logger on steps that the exporter has already taken
    try:
        quantization.quantize_static(
            model,
            path,
            OneImage(),
            op_types_to_quantize=list(TRUNK_OPERATIONS),
            nodes_to_quantize=trunk,
            per_channel=True,
            reduce_range=True,  # with 8-bit weights, sums overflow on processors without VNNI
            activation_type=quantization.QuantType.QUInt8,
        )
    finally:
        logging.disable(logging.NOTSET)


def _trunk_nodes(graph: Any) -> list[str]:
    """The plain convolutional layers that start at the image, less those that project their result onwards."""
    reached = {"images", *(tensor.name for tensor in graph.initializer)}
    nodes = []
    for node in graph.node:
        if node.op_type in TRUNK_OPERATIONS and reached.issuperset(node.input):
            nodes.append(node)
            reached.update(node.output)
    read = {name for node in nodes for name in node.input}
    return [node.name for node in nodes if node.op_type != "Conv" or node.output[0] in read]
