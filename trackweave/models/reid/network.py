"""The networks that embed a crop. Each takes RGB values from 0 to 255, shaped (N, 3, *size), and gives unit vectors."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

from trackweave.core.errors import InputError
from trackweave.models import IMAGENET_DEVIATION, IMAGENET_MEAN
from trackweave.models.resnet import ShortResNet, create_timm_model
from trackweave.models.weights import Weights, load_foreign, load_strictly, load_weights

KIND = "reid"


class Network(nn.Module):
    """Normalises the pixels going into `features`, and the vectors coming out."""

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self, size: Sequence[int], mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__()
        self.size = (int(size[0]), int(size[1]))
        self.register_buffer("mean", 255 * torch.tensor(mean).view(3, 1, 1), persistent=False)
        self.register_buffer("deviation", 255 * torch.tensor(deviation).view(3, 1, 1), persistent=False)

    def forward(self, crops: torch.Tensor) -> torch.Tensor:
        return functional.normalize(self.features(self.standardise(crops)).float())

    def standardise(self, crops: torch.Tensor) -> torch.Tensor:
        return (crops - self.mean) / self.deviation

    def features(self, pixels: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def maps(self, crops: torch.Tensor) -> torch.Tensor:
        """(N, height, width, D): what each place in the crop shows. Unless a network knows better, it has one place."""
        return self(crops)[:, None, None]


class SmallNetwork(Network):
    """What `trackweave train reid` trains: a short ResNet, pooled over the upper and the lower half of the crop."""

    WIDENED = 512

    def __init__(
        self, backbone: str = "resnet18", stages: int = 3, size: Sequence[int] = (96, 48), dimensions: int = 256
    ) -> None:
        super().__init__(size, IMAGENET_MEAN, IMAGENET_DEVIATION)
        self.architecture = {"backbone": backbone, "stages": stages, "size": list(size), "dimensions": dimensions}
        self.trunk = ShortResNet(backbone, stages)
        if size[0] % (rows := 2 * self.trunk.strides[-1]):
            raise InputError(f"With {stages} stages, a crop's height must be a multiple of {rows}, not {size[0]}.")
        self.widen = nn.Sequential(
            nn.Conv2d(self.trunk.channels[-1], self.WIDENED, 1, bias=False),
            nn.BatchNorm2d(self.WIDENED),
            nn.ReLU(inplace=True),
        )
        self.project = nn.Linear(2 * self.WIDENED, dimensions, bias=False)
        self.neck = nn.BatchNorm1d(dimensions, affine=False)

    def features(self, pixels: torch.Tensor) -> torch.Tensor:
        halves = self.widen(self.trunk(pixels)[-1]).chunk(2, dim=2)
        return self.neck(self.project(torch.cat([half.mean((2, 3)) for half in halves], dim=1)))

    def maps(self, crops: torch.Tensor) -> torch.Tensor:
        """Each place's share in the vector, which is their mean."""
        halves = self.widen(self.trunk(self.standardise(crops))[-1]).permute(0, 2, 3, 1).chunk(2, dim=1)
        shares = [2 * half @ weight.T for half, weight in zip(halves, self.project.weight.chunk(2, dim=1), strict=True)]
        maps = torch.cat(shares, dim=1)
        return self.neck(maps.flatten(0, 2)).view_as(maps).float()


class TimmNetwork(Network):
    """Any pretrained timm model's pooled features."""

    def __init__(self, name: str) -> None:
        model = create_timm_model(name)
        config: dict = model.pretrained_cfg  # type: ignore[assignment]
        size = config["input_size"][1:] if config.get("fixed_input_size") else (128, 64)
        super().__init__(size, config["mean"], config["std"])
        self.model = model

    def features(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.model(pixels)


class GhostNetwork(Network):
    """The ResNet-50 of GHOST's authors, from their checkpoint."""

    def __init__(self, checkpoint: str | Path) -> None:
        super().__init__((384, 128), IMAGENET_MEAN, (0.299, 0.224, 0.225))  # 0.299, not 0.229: it was trained so
        self.trunk = ShortResNet("resnet50", stages=4)
        self.red = nn.Linear(self.trunk.channels[-1], 512)
        tensors = {
            name if name.startswith("red.") else f"trunk.{name}": tensor
            for name, tensor in load_foreign(checkpoint).items()
            if not name.startswith("fc")
        }
        load_strictly(self, tensors, checkpoint)

    def features(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.red(self.trunk(pixels)[-1].amax((2, 3)))


def load_network(name: str | Path) -> tuple[SmallNetwork, Weights]:
    """Rebuild a network from shipped weights, or from a file that `trackweave train reid` wrote."""
    weights = load_weights(name, KIND)
    try:
        network = SmallNetwork(**weights.metadata["architecture"])
    except (KeyError, TypeError) as error:
        raise InputError(f"{weights.path} does not describe its network.") from error
    load_strictly(network, weights.tensors, weights.path)
    return network.eval(), weights
