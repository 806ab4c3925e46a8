"""Running ONNX files. Needs the `onnx` extra, and no torch."""

import os
from pathlib import Path
from types import ModuleType
from typing import Any

from trackweave.core.errors import InputError, MissingExtraError

METADATA_KEY = "trackweave"  # under which our exports keep their weights file's metadata, as JSON


def onnx_runtime() -> ModuleType:
    """Import ONNX Runtime, which reports its use to Microsoft unless it is told otherwise before it starts."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError as error:
        raise MissingExtraError("Running ONNX models", "onnx") from error
    return onnxruntime


def open_session(path: Path, device: str | None = None) -> Any:
    """Load a model on CUDA if that is asked for or, with no `device`, if this ONNX Runtime has it; else on the CPU."""
    runtime = onnx_runtime()
    kind, _, index = (device or "auto").lower().partition(":")
    has_cuda = "CUDAExecutionProvider" in runtime.get_available_providers()
    if kind not in ("auto", "cpu") and not (kind == "cuda" and has_cuda):
        raise InputError(f"This ONNX Runtime cannot use device '{device}'. Use 'cpu' or, for cuda, onnxruntime-gpu.")
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    providers = [("CUDAExecutionProvider", {"device_id": int(index or 0)})] if has_cuda and kind != "cpu" else []
    options = runtime.SessionOptions()
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # decoding and tracking need cores too
    threads = os.environ.get("OMP_NUM_THREADS", "")  # as torch does
    options.intra_op_num_threads = int(threads) if threads.isdigit() else 0
    try:
        return runtime.InferenceSession(path, options, [*providers, "CPUExecutionProvider"])
    except Exception as error:  # its errors share no base class
        raise InputError(f"{path} is not an ONNX model that can be run: {error}") from error
