"""The network that turns an image into a feature pyramid, which CenterNet and DETracker's heads share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import timm
import torch
from torch import Tensor, nn

from trackweave.core.errors import InputError, nearest
from trackweave.models import IMAGENET_DEVIATION, IMAGENET_MEAN
from trackweave.models.cuda_graphs import Replayed
from trackweave.models.placement import Fit, Placement
from trackweave.models.resnet import create_timm_model
from trackweave.models.sharing import in_batch
from trackweave.models.weights import fingerprint

STRIDES = (4, 8, 16, 32)
SHORT_RESNET = "resnet18-short"  # without its last block, which holds 42% of the weights

Colours = Literal["imagenet", "centernet"]
# Whether a trunk expects RGB instead of BGR, then the mean and deviation in that order.
COLOURS = {
    "imagenet": (True, IMAGENET_MEAN, IMAGENET_DEVIATION),
    "centernet": (False, (0.40789654, 0.44719302, 0.47026115), (0.28863828, 0.27408164, 0.27809835)),
}


@dataclass(frozen=True)
class Pyramid:
    """One image's features: a (1, channels, height, width) map for each of `STRIDES`, finest first."""

    maps: list[Tensor]
    placement: Placement


class PyramidNetwork(nn.Module):
    """A timm trunk with its preprocessing. `size` and `fit` say how images are scaled: see `Placement.of`."""

    mean: Tensor
    deviation: Tensor

    def __init__(
        self,
        architecture: str = SHORT_RESNET,
        size: int = 384,
        fit: Fit = "area",
        colours: Colours = "imagenet",
        pretrained: bool = False,
    ) -> None:
        super().__init__()
        self.architecture, self.size, self.fit, self.colours = architecture, size, fit, colours
        self.trunk = _trunk(architecture, pretrained)
        self.channels: list[int] = self.trunk.feature_info.channels()
        self.wants_rgb, mean, deviation = COLOURS[colours]
        self.register_buffer("mean", 255 * torch.tensor(mean).view(3, 1, 1), persistent=False)
        self.register_buffer("deviation", 255 * torch.tensor(deviation).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> list[Tensor]:
        """Take (N, 3, H, W) BGR in 0–255, of any type, with H and W multiples of 32. Give a map for each stride."""
        images = (images.flip(1) if self.wants_rgb else images).to(self.mean.dtype)
        images = (images - self.mean) / self.deviation
        return self.trunk(images.contiguous(memory_format=torch.channels_last))

    def prepare(self, images: Sequence[np.ndarray]) -> tuple[Tensor, Placement]:
        """Turn BGR uint8 images of one size into a batch on this network's device."""
        placement = Placement.of(images[0], self.size, self.fit)
        batch = torch.from_numpy(np.stack([placement.apply(image) for image in images]))
        return batch.to(self.mean.device).permute(0, 3, 1, 2), placement

    @torch.no_grad()
    def pyramid(self, image: np.ndarray) -> Pyramid:
        batch, placement = self.prepare([image])
        return Pyramid(list(in_batch(self._replayed, batch)), placement)

    @cached_property
    def _replayed(self) -> Replayed:
        return Replayed(self)

    def fingerprint(self) -> str:
        """Identify the weights as they are stored, in half precision. Heads fit only the backbone they trained on."""
        return fingerprint(self.trunk.state_dict())

    def signature(self) -> tuple[str, int, str, str]:
        """Two backbones with the same signature give the same pyramid, so one pass can serve both."""
        return self.fingerprint(), self.size, self.fit, self.colours


def _trunk(architecture: str, pretrained: bool) -> timm.models.FeatureListNet:
    known = [SHORT_RESNET, "dla34", *timm.list_models(module="resnet")]
    if architecture not in known:
        raise InputError(f"There is no backbone '{architecture}'. {nearest(architecture, known)}")
    name = "resnet18.tv_in1k" if architecture == SHORT_RESNET else architecture
    trunk = timm.models.FeatureListNet(create_timm_model(name, pretrained), out_indices=(-4, -3, -2, -1))
    if architecture == SHORT_RESNET:
        del trunk.layer4[1]  # type: ignore[union-attr, operator]
    return trunk
