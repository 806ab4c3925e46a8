"""What happens to a crop while it is tracked, done to a whole batch on its device."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

OCCLUDED = 0.45  # the share of crops that have something in front
CUT_OUT = 0.25  # the share of those things that are taken from the crops with masks, if there are any


class Augmented(NamedTuple):
    """A batch of crops, with (N, 1, H, W) masks from 0 to 1."""

    crops: Tensor
    """(N, 3, H, W) RGB from 0 to 255."""
    occluders: Tensor
    """Which of the training crops was put in front of each."""
    in_front: Tensor
    """Where that is."""
    hidden: Tensor
    """Where it, or anything else, covers the box."""
    inside: Tensor
    """What surely shows the object."""
    outside: Tensor
    """What surely does not."""


class Augmenter:
    """Sets each object in a loose box, before another scene and behind another object."""

    def __init__(self, pixels: np.ndarray, identities: np.ndarray, size: tuple[int, int], device: torch.device) -> None:
        self.pixels, self.device = torch.from_numpy(pixels).to(device), device
        self.masked = torch.from_numpy(pixels[..., 3].min(axis=(1, 2)) < 255).to(device)
        self.seen_once = torch.from_numpy(np.bincount(identities)[identities] == 1).to(device)
        self.cutouts, self.stills = self.masked.nonzero()[:, 0], self.seen_once.nonzero()[:, 0]
        height, width = size
        self.x = torch.linspace(1 / width - 1, 1 - 1 / width, width, device=device).view(1, 1, 1, -1)
        self.y = torch.linspace(1 / height - 1, 1 - 1 / height, height, device=device).view(1, 1, -1, 1)

    def __call__(self, batch: Tensor) -> Augmented:
        self.count = len(batch)
        crops, inside, outside = self._framed(batch)
        occluders = self._others(batch.roll(len(batch) // 2), self.cutouts, CUT_OUT)
        crops, in_front = self._occluded(crops, occluders)
        crops, erased = self._erased(self._blurred(self._relit(crops)))
        hidden = torch.maximum(in_front, erased)
        return Augmented(
            crops, occluders, in_front * (1 - erased), hidden, inside * (1 - hidden), torch.maximum(outside, hidden)
        )

    def _framed(self, batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The box is loose or tight, mirrored, or round the top alone. An object seen once is also turned and bent."""
        masked, once = self.masked[batch].view(-1, 1, 1, 1), self.seen_once[batch].view(-1, 1, 1, 1)
        slack = torch.where(self._sometimes(0.35) | once, 1.0, 0.4)
        x = self.x * self._side() * (slack * self._uniform(-0.25, 0.45)).exp() + slack * self._uniform(-0.3, 0.3)
        y = self.y * (slack * self._uniform(-0.2, 0.2)).exp() + slack * self._uniform(-0.15, 0.15)
        y = torch.where(self._sometimes(0.08), (y + 1) * self._uniform(0.55, 0.85) - 1, y)
        turn = torch.where(once | masked, self._uniform(-0.5, 0.5), self._uniform(-0.04, 0.04))
        x, y = x + turn * y + once * self._wave(y, 0.2), y - turn * x + once * self._wave(x, 0.2)
        picture, mask = self._sample(batch, x, y).split([3, 1], dim=1)
        in_box = ((x.abs() < 1) & (y.abs() < 1)).float()
        rounded = (3 - 3 * ((x / 0.9) ** 2 + y**4 * 0.7)).clamp(0, 1)
        moved = self._sometimes(0.25) | ((once | masked) & self._sometimes(0.5))
        kept = torch.where(moved, in_box * torch.where(masked, mask / 255, rounded), 1.0)
        kept = torch.where(self._sometimes(0.5), kept * in_box, kept)
        scenery = self._others(batch.roll(len(batch) // 3), self.stills, 0.5)
        behind = self._sample(scenery, self.x + self._side() * self._uniform(0.4, 1), self.y + self._uniform(-0.1, 0.4))
        core = ((x / torch.where(once, 0.7, 0.4)) ** 2 + ((y + 0.1) / 0.65) ** 2 < 1).float()
        inside = torch.where(masked, in_box * mask / 255, core)
        outside = torch.where(masked, 1 - inside, 1 - in_box * kept)
        return torch.lerp(behind[:, :3], picture, kept), inside, outside

    def _occluded(self, crops: Tensor, occluders: Tensor) -> tuple[Tensor, Tensor]:
        """Another object passes in front, nearer to the camera and so larger and lower."""
        scale, below = self._uniform(0.9, 1.6), self._sometimes(0.25)
        x = (self.x - self._side() * torch.where(below, self._uniform(0, 0.7), self._uniform(0.6, 1.4))) / scale
        y = (self.y - torch.where(below, self._uniform(0.7, 1.3), self._uniform(-0.2, 0.3))) / scale - (1 - 1 / scale)
        picture, mask = self._sample(occluders, x, y).split([3, 1], dim=1)
        x = x + self._wave(y, 0.08)
        person = torch.minimum((x / 0.62) ** 4 + ((y - 0.17) / 0.83) ** 4, (x / 0.25) ** 2 + ((y + 0.76) / 0.17) ** 2)
        cutout = mask / 255 * ((x.abs() < 1) & (y.abs() < 1))
        shape = torch.where(self.masked[occluders].view(-1, 1, 1, 1), cutout, (3.5 - 3 * person).clamp(0, 1))
        in_front = shape * self._sometimes(OCCLUDED)
        return torch.lerp(crops, picture, in_front), in_front

    def _relit(self, crops: Tensor) -> Tensor:
        """One camera's look for the whole batch, and a little shade for each crop. Hue tells objects apart."""
        saturation, gamma, *gains = torch.empty(5, device=self.device).uniform_(-1, 1)
        lit = torch.lerp(crops.mean(1, keepdim=True), crops, 1 + 0.3 * saturation)
        lit = lit * (1 + 0.08 * torch.stack(gains)).view(3, 1, 1) * self._uniform(0.75, 1.2)
        return (lit / 255).clamp(0, 1) ** (0.15 + 0.35 * gamma + self._uniform(-0.1, 0.1)).exp() * 255

    def _blurred(self, crops: Tensor) -> Tensor:
        """Blur some crops and sharpen others, as distance and motion do."""
        smooth = functional.avg_pool2d(crops, 3, stride=1, padding=1, count_include_pad=False)
        return torch.lerp(crops, smooth, self._uniform(-1.0, 1.0)).clamp(0, 255)

    def _erased(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """A rectangle of one colour (Zhong et al., 2020), and the black beyond an image's edge."""
        across = (self.x - self._uniform(-1, 1)).abs() < self._uniform(0.2, 0.9)
        down = (self.y - self._uniform(-1, 1)).abs() < self._uniform(0.1, 0.45)
        rectangle = across & down & self._sometimes(0.15)
        beyond_side = (self.x * self._side() > self._uniform(0.0, 1.0)) & self._sometimes(0.08)
        beyond = beyond_side | ((self.y > self._uniform(0.1, 1.0)) & self._sometimes(0.08))
        colour = self._uniform(30, 200) + self._uniform(-30, 30, channels=3)
        return torch.where(rectangle, colour, crops).masked_fill(beyond, 0), (rectangle | beyond).float()

    def _others(self, usual: Tensor, special: Tensor, share: float) -> Tensor:
        if not len(special):
            return usual
        drawn = special[torch.randint(len(special), usual.shape, device=self.device)]
        return torch.where(self._sometimes(share).flatten(), drawn, usual)

    def _sample(self, rows: Tensor, x: Tensor, y: Tensor) -> Tensor:
        grid = torch.stack(torch.broadcast_tensors(x[:, 0], y[:, 0]), dim=-1)
        pictures = self.pixels[rows].permute(0, 3, 1, 2).float()
        return functional.grid_sample(pictures, grid, padding_mode="border", align_corners=False)

    def _uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        return torch.empty(self.count, channels, 1, 1, device=self.device).uniform_(low, high)

    def _sometimes(self, chance: float) -> Tensor:
        return self._uniform(0, 1) < chance

    def _side(self) -> Tensor:
        return torch.where(self._sometimes(0.5), -1.0, 1.0)

    def _wave(self, along: Tensor, height: float) -> Tensor:
        return self._uniform(0, height) * torch.sin(along * self._uniform(1, 5) + self._uniform(0, 6.3))
