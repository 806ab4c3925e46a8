"""Turning an exported detector's convolutional trunk and large linear layers into 8-bit integers.

ONNX Runtime's own quantiser writes the same operators, but loops over channels in Python and takes ten times as long.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from trackweave.io.frames import opencv
from trackweave.models.runtime import open_session

TRUNK_OPERATIONS = ("Conv", "Relu", "Add", "MaxPool", "Cast")
STANDARDISING = ("Constant", "Sub", "Div")  # which may come before the first convolution
LEAST_WEIGHTS = 2**18  # the feed-forward layers. Rounding attention and the heads costs boxes 0.06 of IoU
LARGEST_WEIGHT = 63  # with all 8 bits, sums overflow on processors without VNNI


def dead_leaves(height: int, width: int) -> np.ndarray:
    """Overlapping ellipses whose sizes follow a power law, which gives them the statistics of photographs.

    They set the range of each layer's values, so that the quantised model owes nothing to the first video it saw.
    """
    cv2, random = opencv(), np.random.default_rng(0)
    image = np.zeros((height, width, 3), np.uint8)
    for radius in np.sort(4.5 / np.sqrt(random.uniform(1e-4, 1, 5_000)))[::-1]:
        colour = np.clip(random.uniform(0, 255) + random.normal(0, 25, 3), 0, 255).tolist()
        centre = int(random.integers(width)), int(random.integers(height))
        axes = int(radius * random.uniform(0.3, 2)), int(radius)
        cv2.ellipse(image, centre, axes, random.uniform(0, 180), 0, 360, colour, -1, cv2.LINE_AA)
    return image


def quantise(path: Path, pixels: np.ndarray) -> None:
    """Rewrite an ONNX file, with the trunk's ranges measured on `pixels`."""
    model = onnx.load(path)
    trunk = _trunk(model.graph)
    writer = _Writer(model.graph, _ranges(path, model, trunk, pixels))
    in_trunk = {node.output[0] for node in trunk}
    nodes = [new for node in model.graph.node for new in writer.rewritten(node, node.output[0] in in_trunk)]
    read = {name for node in nodes for name in node.input}
    constants = [tensor for name, tensor in writer.constants.items() if name in read]
    graph = helper.make_graph(nodes, model.graph.name, model.graph.input, model.graph.output, constants)
    onnx.save(_like(model, graph, helper.make_opsetid("com.microsoft", 1)), path)


class _Writer:
    """Brackets operators in `QuantizeLinear` and `DequantizeLinear`, which ONNX Runtime fuses into integer ones."""

    def __init__(self, graph: Any, ranges: dict[str, tuple[float, float]]) -> None:
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        self.ranges = ranges
        self.steps: dict[str, np.float32] = {}
        # A sum that only a Relu reads is rounded after the Relu, which spends all 256 values on the positive half.
        self.rounded = {name for node in graph.node if node.op_type != "Relu" for name in node.input} & set(ranges)

    def rewritten(self, node: Any, in_trunk: bool) -> Iterator[Any]:
        weights = self.constants.get(node.input[1]) if len(node.input) > 1 else None
        if (
            node.op_type == "MatMul"
            and weights is not None
            and len(weights.dims) == 2
            and np.prod(weights.dims) >= LEAST_WEIGHTS
        ):
            stored = self._add(node.output[0] + ".weights", *_per_channel(numpy_helper.to_array(weights), axis=1))
            yield helper.make_node(
                "DynamicQuantizeMatMul", [node.input[0], *stored], node.output, domain="com.microsoft"
            )
            return
        if in_trunk and node.op_type == "Conv" and node.input[0] in self.steps:
            yield from self._integer_weights(node)
        if (name := node.output[0]) not in self.rounded:
            yield node
            return
        low, high = self.ranges[name]
        step = self.steps[name] = np.float32((high - low) / 255 or 1)
        grid = self._add(name, step, np.uint8(round(-low / step)))
        node.output[0] = f"{name}.exact"
        yield node
        yield helper.make_node("QuantizeLinear", [f"{name}.exact", *grid], [f"{name}.rounded"])
        yield helper.make_node("DequantizeLinear", [f"{name}.rounded", *grid], [name])

    def _integer_weights(self, conv: Any) -> Iterator[Any]:
        weights, *biases = (numpy_helper.to_array(self.constants[name]) for name in conv.input[1:])
        integers, steps = _per_channel(weights, axis=0)
        sum_steps = steps * self.steps[conv.input[0]]
        limit = np.iinfo(np.int32).max // 2
        rounded = [(np.rint(bias / sum_steps).clip(-limit, limit).astype(np.int32), sum_steps) for bias in biases]
        for place, (values, scale) in enumerate([(integers, steps), *rounded], 1):
            name = conv.input[place] = f"{conv.output[0]}.input{place}"
            stored = self._add(name, values, scale, np.zeros(len(scale), values.dtype))
            yield helper.make_node("DequantizeLinear", stored, [name], axis=0)

    def _add(self, stem: str, *arrays: Any) -> list[str]:
        named = {f"{stem}.{number}": np.asarray(array) for number, array in enumerate(arrays)}
        self.constants |= {name: numpy_helper.from_array(array, name) for name, array in named.items()}
        return list(named)


def _per_channel(weights: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Integer weights, and what one of their steps is worth in each output channel."""
    largest = np.abs(weights).max(axis=tuple(set(range(weights.ndim)) - {axis}), keepdims=True)
    steps = np.maximum(largest / LARGEST_WEIGHT, 1e-7)  # a dead channel's bias must still fit in 32 bits
    return np.rint(weights / steps).astype(np.int8), steps.ravel()


def _trunk(graph: Any) -> list[Any]:
    """The plain convolutional layers that start at the image, less those that project their result onwards."""
    reached = {"images", *(tensor.name for tensor in graph.initializer)}
    nodes, began = [], False
    for node in graph.node:
        if node.op_type in TRUNK_OPERATIONS + (() if began else STANDARDISING) and reached.issuperset(node.input):
            nodes.append(node)
            reached.update(node.output)
            began |= node.op_type == "Conv"
    read = {name for node in nodes for name in node.input}
    return [node for node in nodes if node.op_type != "Conv" or node.output[0] in read]


def _ranges(path: Path, model: Any, trunk: list[Any], pixels: np.ndarray) -> dict[str, tuple[float, float]]:
    """The least and greatest value, zero included, of each of the trunk's results. It overwrites `path`."""
    if not any(node.op_type == "Conv" for node in trunk):
        return {}
    names = [node.output[0] for node in trunk if node.op_type not in ("Constant", "Sub")]
    read = {name for node in trunk for name in node.input}
    outputs = [helper.make_empty_tensor_value_info(name) for name in names]
    constants = [tensor for tensor in model.graph.initializer if tensor.name in read]
    onnx.save(_like(model, helper.make_graph(trunk, "trunk", model.graph.input, outputs, constants)), path)
    results = open_session(path, "cpu").run(names, {"images": pixels})
    return {name: (values.min(initial=0), values.max(initial=0)) for name, values in zip(names, results, strict=True)}


def _like(model: Any, graph: Any, *more_operators: Any) -> Any:
    return helper.make_model(graph, ir_version=model.ir_version, opset_imports=[*model.opset_import, *more_operators])
