"""Making a trained network fast to run."""

from itertools import pairwise
from typing import TypeVar

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_weights

from trackweave.models.devices import choose_device, inference_dtype

Network = TypeVar("Network", bound=nn.Module)

RESNET_PAIRS = {("conv1", "bn1"), ("conv2", "bn2"), ("conv3", "bn3"), ("convolution", "normalization")}
STATISTICS = ("running_mean", "running_var", "weight", "bias")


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
    """Merge each batch normalisation into the convolution just before it, in a `Sequential` or in a ResNet's block."""
    for parent in list(network.modules()):
        for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
            in_turn = isinstance(parent, nn.Sequential) or (first, second) in RESNET_PAIRS
            if in_turn and type(conv) is nn.Conv2d and _is_plain_normalisation(norm):
                mean, variance, scale, shift = (getattr(norm, key) for key in STATISTICS)
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight, conv.bias, mean, variance, getattr(norm, "eps", 1e-5), scale, shift
                )
                setattr(parent, second, nn.Identity())


def _is_plain_normalisation(module: nn.Module) -> bool:
    frozen = type(module).__name__.endswith("FrozenBatchNorm2d")  # each transformers model has a class of its own
    return (type(module) is nn.BatchNorm2d or frozen) and all(getattr(module, key) is not None for key in STATISTICS)
