"""Weights files: safetensors with versioned metadata, so that the file alone rebuilds its network."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from trackweave.core.atomic import whole_file
from trackweave.core.errors import InputError
from trackweave.models.identity import find_weights

FORMAT_VERSION = 1

Tensors = Mapping[str, torch.Tensor]


@dataclass(frozen=True)
class Weights:
    """The contents of a weights file. `metadata` is whatever JSON its writer gave."""

    path: Path
    tensors: dict[str, torch.Tensor]
    metadata: dict[str, Any]
    fingerprint: str
    kind: str


def fingerprint(tensors: Tensors) -> str:
    """A short hash of names and values, which storing in half precision does not change."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(_stored(tensors[name], half=True).float().numpy().tobytes())
    return digest.hexdigest()[:16]


def save_weights(path: Path, kind: str, tensors: Tensors, metadata: Mapping[str, Any], *, half: bool = True) -> None:
    """Write a weights file. An existing one is replaced only once the new one is whole."""
    header = {"format": FORMAT_VERSION, "kind": kind, "fingerprint": fingerprint(tensors), "metadata": dict(metadata)}
    stored = {name: _stored(tensor, half) for name, tensor in tensors.items()}
    with whole_file(path) as partial:
        partial.write_bytes(safetensors.torch.save(stored, {"trackweave": json.dumps(header)}))


def load_weights(name: str | Path, kind: str) -> Weights:
    """Read shipped weights or a file, which must have been saved as `kind`."""
    weights = read_weights(name)
    if weights.kind != kind:
        raise InputError(f"{weights.path} holds '{weights.kind}' weights, but '{kind}' weights are needed here.")
    return weights


def read_weights(name: str | Path) -> Weights:
    """Read shipped weights or a file, of any kind."""
    path = find_weights(name)
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["trackweave"])
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (not a dict)
        version = header["format"]
        weights = Weights(path, tensors, dict(header["metadata"]), header["fingerprint"], header["kind"])
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is cut off, or is not a weights file written by trackweave.") from error
    if version != FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}; this trackweave reads version {FORMAT_VERSION}.")
    return weights


def load_foreign(name: str | Path) -> dict[str, torch.Tensor]:
    """Read the tensors of someone else's `.pth` or `.safetensors` file, without unpickling objects."""
    path = find_weights(name)
    try:
        if path.suffix.lower() == ".safetensors":
            state: Any = safetensors.torch.load_file(path)
        else:
            state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises many unrelated types for a damaged file
        raise InputError(f"{path} is cut off, is not a checkpoint, or holds objects other than tensors.") from error
    for wrapper in ("state_dict", "model_state_dict", "model"):
        if isinstance(state, dict) and isinstance(state.get(wrapper), dict):
            state = state[wrapper]
    if not isinstance(state, dict) or not all(isinstance(value, torch.Tensor) for value in state.values()):
        raise InputError(f"{path} holds no table of named tensors.")
    return {str(key).removeprefix("module."): value for key, value in state.items()}


def load_strictly(network: torch.nn.Module, tensors: Tensors, source: object) -> None:
    """Fill `network` from `tensors`, or name the first tensor of `source` that does not fit it."""
    expected = network.state_dict()
    for name in sorted(expected.keys() | tensors.keys()):
        if name.endswith("num_batches_tracked"):  # older checkpoints lack these counters, and nothing reads them
            continue
        if name not in tensors:
            raise InputError(f"{source} does not fit this network: it lacks '{name}'.")
        if name not in expected:
            raise InputError(f"{source} does not fit this network, which has no '{name}'.")
        if tensors[name].shape != expected[name].shape:
            found, needed = tuple(tensors[name].shape), tuple(expected[name].shape)
            raise InputError(f"{source} does not fit this network: '{name}' has shape {found}, not {needed}.")
    network.load_state_dict(dict(tensors), strict=False)


def _stored(tensor: torch.Tensor, half: bool) -> torch.Tensor:
    tensor = tensor.detach().cpu()
    if half and tensor.is_floating_point() and not (tensor.abs() > torch.finfo(torch.float16).max).any():
        tensor = tensor.half()
    return tensor.clone(memory_format=torch.contiguous_format)
