"""The networks that embed a crop. Each takes RGB values from 0 to 255, shaped (N, 3, *size), and gives unit vectors."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

from trackweave.core.errors import InputError
from trackweave.models import IMAGENET_DEVIATION, IMAGENET_MEAN
from trackweave.models.reid.colours import BINS, by_cell, histograms
from trackweave.models.resnet import ShortResNet, create_timm_model
from trackweave.models.weights import Weights, load_foreign, load_strictly, load_weights

KIND = "reid"


class Network(nn.Module):
    """Gives a map of vectors, whose mean describes the whole crop."""

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self, size: Sequence[int], mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__()
        self.size = (int(size[0]), int(size[1]))
        self.register_buffer("mean", 255 * torch.tensor(mean).view(3, 1, 1), persistent=False)
        self.register_buffer("deviation", 255 * torch.tensor(deviation).view(3, 1, 1), persistent=False)

    def forward(self, crops: torch.Tensor) -> torch.Tensor:
        return functional.normalize(self.maps(crops).mean((1, 2)))

    def standardise(self, crops: torch.Tensor) -> torch.Tensor:
        return (crops - self.mean) / self.deviation

    def maps(self, crops: torch.Tensor) -> torch.Tensor:
        """(N, height, width, D) in single precision: what each place in the crop shows."""
        raise NotImplementedError


class Branches(NamedTuple):
    """What a `SmallNetwork` finds, before it is joined."""

    learned: torch.Tensor
    """(N, height, width, D)."""
    foreground: torch.Tensor | None
    """(N, H / 2, W / 2): the logit of a pixel's belonging to the object."""


class SmallNetwork(Network):
    """What `trackweave train reid` trains: a short ResNet, projected apart in the upper and the lower half of the crop.

    With `colour`, that share of each cosine comes from a histogram of the pixels that the network takes for the
    object. It holds for things that are unlike any in the training data.
    """

    WIDENED = 512
    bins: torch.Tensor

    def __init__(
        self,
        backbone: str = "resnet18",
        stages: int = 3,
        size: Sequence[int] = (96, 48),
        dimensions: int = 256,
        colour: float = 0.0,
    ) -> None:
        super().__init__(size, IMAGENET_MEAN, IMAGENET_DEVIATION)
        self.architecture = {
            "backbone": backbone, "stages": stages, "size": list(size), "dimensions": dimensions, "colour": colour,
        }  # fmt: skip
        self.trunk, self.colour = ShortResNet(backbone, stages), colour
        if size[0] % (rows := 2 * self.trunk.strides[-1]):
            raise InputError(f"With {stages} stages, a crop's height must be a multiple of {rows}, not {size[0]}.")
        self.widen = nn.Sequential(
            nn.Conv2d(self.trunk.channels[-1], self.WIDENED, 1, bias=False),
            nn.BatchNorm2d(self.WIDENED),
            nn.ReLU(inplace=True),
        )
        self.project = nn.Linear(2 * self.WIDENED, dimensions, bias=False)
        self.neck = nn.BatchNorm1d(dimensions, affine=False)
        if colour:
            if size[1] % (columns := self.trunk.strides[-1]):
                raise InputError(
                    f"With {stages} stages, a crop's width must be a multiple of {columns}, not {size[1]}."
                )
            # Each stage has a say on every pixel of a half-size crop that one of its places covers.
            self.segment = nn.ModuleList(
                nn.Sequential(nn.Conv2d(channels, (stride // 2) ** 2, 1), nn.PixelShuffle(stride // 2))
                for channels, stride in zip(self.trunk.channels, self.trunk.strides, strict=True)
            )
            self.register_buffer("bins", torch.arange(float(BINS))[:, None], persistent=False)

    def maps(self, crops: torch.Tensor) -> torch.Tensor:
        return self.join(crops, self.branches(crops))

    def branches(self, crops: torch.Tensor) -> Branches:
        levels = self.trunk(self.standardise(crops))
        wide = self.widen(levels[-1]).permute(0, 2, 3, 1)
        middle = self.size[0] // self.trunk.strides[-1] // 2
        upper, lower = 2 * self.project.weight[:, : self.WIDENED], 2 * self.project.weight[:, self.WIDENED :]
        learned = torch.cat([wide[:, :middle] @ upper.T, wide[:, middle:] @ lower.T], dim=1)
        learned = self.neck(learned.flatten(0, 2)).view_as(learned).float()
        if not self.colour:
            return Branches(learned, None)
        votes = [head(level) for head, level in zip(self.segment, levels, strict=True)]
        return Branches(learned, torch.cat(votes, dim=1).float().sum(1))

    def join(self, crops: torch.Tensor, branches: Branches) -> torch.Tensor:
        """Each place is as long as it has much of the object, so that the map's mean leaves out what is in front."""
        if branches.foreground is None:
            return branches.learned
        cells = self.size[0] // self.trunk.strides[-1], self.size[1] // self.trunk.strides[-1]
        pixels = by_cell(functional.avg_pool2d(crops.float(), 2).transpose(0, 1), *cells)
        weights = by_cell(branches.foreground.sigmoid() + 1e-3, *cells)
        colours = (histograms(pixels, weights, self.bins.float()) + 1e-6).sqrt()
        learned = functional.normalize(branches.learned, dim=3) * weights.sum(3, keepdim=True).sqrt()
        return torch.cat([_scaled(learned, 1 - self.colour), _scaled(colours, self.colour)], dim=3)


def _scaled(maps: torch.Tensor, share: float) -> torch.Tensor:
    """So that the square of the mean's length is `share`."""
    return maps * (share**0.5 / maps.mean((1, 2), keepdim=True).norm(dim=3, keepdim=True))


class TimmNetwork(Network):
    """Any pretrained timm model's pooled features."""

    def __init__(self, name: str) -> None:
        model = create_timm_model(name)
        config: dict = model.pretrained_cfg  # type: ignore[assignment]
        size = config["input_size"][1:] if config.get("fixed_input_size") else (128, 64)
        super().__init__(size, config["mean"], config["std"])
        self.model = model

    def maps(self, crops: torch.Tensor) -> torch.Tensor:
        return self.model(self.standardise(crops)).float()[:, None, None]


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

    def maps(self, crops: torch.Tensor) -> torch.Tensor:
        return self.red(self.trunk(self.standardise(crops))[-1].amax((2, 3))).float()[:, None, None]


def start_from(network: SmallNetwork, source: str) -> None:
    """Take what fits of other re-id weights, or else starting weights for the trunk alone."""
    if source == "random":
        return
    tensors = {} if source == "imagenet" else load_foreign(source)
    if "project.weight" not in tensors:
        network.trunk.start_from(source)
        return
    trunk = {name.removeprefix("trunk."): value for name, value in tensors.items() if name.startswith("trunk.")}
    load_strictly(network.trunk, trunk, source)
    for name, own in network.state_dict().items():
        if own.ndim and name in tensors and (first := tensors[name][: len(own)]).shape == own.shape:
            own.copy_(first)  # a shorter vector starts as the first values of a longer one


def load_network(name: str | Path) -> tuple[SmallNetwork, Weights]:
    """Rebuild a network from shipped weights, or from a file that `trackweave train reid` wrote."""
    weights = load_weights(name, KIND)
    try:
        network = SmallNetwork(**weights.metadata["architecture"])
    except (KeyError, TypeError) as error:
        raise InputError(f"{weights.path} does not describe its network.") from error
    load_strictly(network, weights.tensors, weights.path)
    return network.eval(), weights
