"""Writing a torch network as an ONNX file."""

import json
import logging
import warnings
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from trackweave.core.atomic import whole_file
from trackweave.core.errors import MissingExtraError
from trackweave.models.runtime import METADATA_KEY

TRACED_OPSET = 18


def can_export() -> bool:
    return all(find_spec(package) for package in ("onnx", "onnxscript", "onnxruntime"))


def write_onnx(
    network: torch.nn.Module,
    example: torch.Tensor,
    path: Path,
    outputs: Sequence[str],
    free_axes: Mapping[int, Any] | None = None,
    metadata: Mapping[str, Any] | None = None,
) -> None:
    """Export `network`, whose one input is called `images`. An existing file is replaced only by a whole one."""
    if not can_export():
        raise MissingExtraError("Exporting to ONNX", "onnx")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # they concern the exporter's own internals
        program = torch.onnx.export(
            network.eval(),
            (example,),
            input_names=["images"],
            output_names=list(outputs),
            dynamic_shapes=(dict(free_axes),) if free_axes else None,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of the exporting machine
    program.model.metadata_props[METADATA_KEY] = json.dumps(metadata or {})
    with whole_file(path) as partial:
        partial.write_bytes(program.model_proto.SerializeToString())


def trace_onnx(
    network: torch.nn.Module, example: torch.Tensor, path: Path, outputs: Sequence[str], free_axes: Mapping[int, str]
) -> None:
    """Export with torch's older exporter, which knows fewer operators and takes a tenth of the time."""
    torch.onnx.register_custom_op_symbolic("aten::_upsample_bicubic2d_aa", _antialiased_bicubic, TRACED_OPSET)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            network.eval(),
            (example,),
            path,
            input_names=["images"],
            output_names=list(outputs),
            dynamic_axes={"images": dict(free_axes)} if free_axes else None,
            opset_version=TRACED_OPSET,
            dynamo=False,
        )


def _antialiased_bicubic(graph: Any, image: Any, size: Any, *_: Any) -> Any:
    """How RF-DETR scales its position embeddings."""
    absent = graph.op("Constant", value_t=torch.empty(0))
    sizes = graph.op("Concat", graph.op("Shape", image, end_i=2), size, axis_i=0)
    cubic = {"mode_s": "cubic", "cubic_coeff_a_f": -0.5, "antialias_i": 1, "exclude_outside_i": 1}
    return graph.op("Resize", image, absent, absent, sizes, **cubic)
