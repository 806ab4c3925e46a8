"""Choosing where a network runs."""

import re

import torch

from trackweave.core.errors import InputError


def choose_device(name: str) -> torch.device:
    """Return the device called `cpu`, `cuda`, `cuda:N` or `mps`. `auto` is the fastest one present."""
    name = name.strip().lower()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9]\d?))?", name):
        raise InputError(f"'{name}' is not a device. Choose from: auto, cpu, cuda, cuda:N, mps.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"Device '{name}' is not here: torch finds {torch.cuda.device_count()} CUDA GPUs. Use 'cpu'.")
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise InputError("Device 'mps' is not here: it needs a Mac with a Metal GPU. Use 'cpu'.")
    return device


def inference_dtype(device: torch.device) -> torch.dtype:
    """Half precision on a GPU, where it is faster, and single precision on a CPU, where it is not."""
    return torch.float32 if device.type == "cpu" else torch.float16
