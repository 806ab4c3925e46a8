"""Making a trained network fast to run."""

from itertools import pairwise
from typing import TypeVar

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_weights

from trackweave.plugins.networks.devices import choose_device, inference_dtype

Network = TypeVar("Network", bound=nn.Module)


def for_inference(network: Network, device_name: str | None) -> Network:
    """Fold normalisations away and move to the device, in its best precision. The weights' fingerprint changes."""
    device = choose_device(device_name or "auto")
    fold_normalisations(network.eval().requires_grad_(False))
    network.to(device, inference_dtype(device))
    for module in network.modules():
        if type(module) is nn.Conv2d:
            module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network


def fold_normalisations(network: nn.Module) -> None:
    """Merge each batch normalisation into the convolution that feeds it.

    The pairs are those that are sure to run one after the other: neighbours in a `Sequential`, and a ResNet's `convN`
    and `bnN`.
    """
    for parent in list(network.modules()):
        children = dict(parent.named_children())
        pairs = pairwise(children) if isinstance(parent, nn.Sequential) else ((f"conv{i}", f"bn{i}") for i in (1, 2, 3))
        for first, second in pairs:
            conv, norm = children.get(first), children.get(second)
            if type(conv) is nn.Conv2d and norm is not None and _is_plain_normalisation(norm, conv.out_channels):
                mean, variance, scale, shift = (getattr(norm, key) for key in _STATISTICS)
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight, conv.bias, mean, variance, getattr(norm, "eps", 1e-5), scale, shift
                )
                setattr(parent, second, nn.Identity())


_STATISTICS = ("running_mean", "running_var", "weight", "bias")


def _is_plain_normalisation(module: nn.Module, channels: int) -> bool:
    frozen = type(module).__name__.endswith("FrozenBatchNorm2d")  # each transformers model has a class of its own
    return (type(module) is nn.BatchNorm2d or frozen) and all(
        getattr(getattr(module, key, None), "shape", None) == (channels,) for key in _STATISTICS
    )
