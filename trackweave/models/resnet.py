"""A timm ResNet without its last stages, which hold most of its weights."""

from pathlib import Path

import timm
import torch
from torch import nn

from trackweave.core.errors import InputError, nearest
from trackweave.models.weights import load_foreign, load_strictly


class ShortResNet(nn.Module):
    """The stem and the first `stages` stages of a ResNet, under timm's (and torchvision's) tensor names.

    Takes normalised RGB images and gives one map for each stage, with `channels[i]` channels at `strides[i]`.
    """

    def __init__(self, name: str = "resnet18", stages: int = 3) -> None:
        super().__init__()
        resnets = timm.list_models(module="resnet")
        if name.partition(".")[0] not in resnets:
            raise InputError(f"'{name}' is not one of timm's ResNets. {nearest(name, resnets)}")
        if not 1 <= stages <= 4:
            raise InputError(f"A ResNet has 1 to 4 stages, not {stages}.")
        whole = create_timm_model(name, pretrained=False)
        self.name = name
        self.stage_names = [f"layer{number}" for number in range(1, stages + 1)]
        for part in ("conv1", "bn1", "act1", "maxpool", *self.stage_names):
            self.add_module(part, whole.get_submodule(part))
        levels = whole.feature_info[1 : stages + 1]  # type: ignore[index]
        self.channels = [int(level["num_chs"]) for level in levels]
        self.strides = [int(level["reduction"]) for level in levels]

    def start_from(self, source: str | Path) -> None:
        """Take starting weights: `imagenet` (downloaded), `random`, or a file with this ResNet's tensors."""
        if source == "random":
            return
        whole = create_timm_model(self.name).state_dict() if source == "imagenet" else load_foreign(source)
        kept = dict(self.named_children())
        load_strictly(self, {key: value for key, value in whole.items() if key.partition(".")[0] in kept}, source)

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        maps = []
        for name, part in self.named_children():
            images = part(images)
            if name in self.stage_names:
                maps.append(images)
        return maps


def create_timm_model(name: str, pretrained: bool = True) -> nn.Module:
    """Build a timm model without its classifier. Pretrained weights come from the Hugging Face hub or its cache."""
    if not timm.is_model(name):
        raise InputError(f"timm has no model '{name}'. {nearest(name, timm.list_models())[:200]}")
    try:
        return timm.create_model(name, pretrained=pretrained, num_classes=0)
    except Exception as error:  # the hub's client has its own types for each way that a download fails
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"Could not get timm's '{name}' from huggingface.co: {reason}") from error
