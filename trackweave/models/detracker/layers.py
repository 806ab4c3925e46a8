"""Building blocks that DETracker's networks share."""

from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

STRIDES = (4, 8, 16)  # of the backbone maps that the networks read

Layer = TypeVar("Layer", nn.Linear, nn.Conv2d)


def silent(layer: Layer) -> Layer:
    """Zero a layer, so that the branch it ends adds nothing until it is trained."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def convolution(inputs: int, outputs: int, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation), nn.LeakyReLU(0.1))


def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    """Two layers whose output starts at zero."""
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), silent(nn.Linear(hidden, outputs)))


def cell_centres(rows: int, columns: int, device: torch.device | str) -> Tensor:
    """The (x, y) centre of each cell of a grid, in cells: (rows, columns, 2)."""
    x, y = torch.arange(columns, device=device) + 0.5, torch.arange(rows, device=device) + 0.5
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=-1)


def around_peak(probability: Tensor, rows: int, columns: int) -> tuple[Tensor, Tensor]:
    """The mass and the mean position, in cells, of the 3×3 cells round each distribution's peak.

    `probability` is (..., rows · columns). A mean over all cells would fall between rival peaks.
    """
    peak = probability.argmax(-1, keepdim=True)
    step = torch.arange(9, device=peak.device)
    x, y = peak % columns + (step % 3 - 1), peak // columns + (step // 3 - 1)
    inside = (x >= 0) & (x < columns) & (y >= 0) & (y < rows)
    near = probability.gather(-1, (y * columns + x) * inside) * inside
    mass = near.sum(-1)
    position = (near[..., None] * (torch.stack([x, y], dim=-1) + 0.5)).sum(-2)
    return mass, position / mass[..., None].clamp_min(1e-12)


class Embedding(nn.Module):
    """Unit vectors for matching, on a grid of one stride, from the backbone's three maps.

    Untrained, it is a random projection of the centred maps, which keeps their cosines.
    """

    def __init__(self, channels: Sequence[int], stride: int, width: int) -> None:
        super().__init__()
        self.stride = stride
        self.projections = nn.ModuleList(nn.Conv2d(count, width, 1, bias=False) for count in channels)
        for weight in self.projections.parameters():
            nn.init.normal_(weight, std=weight.shape[1] ** -0.5)
        self.correction = nn.Sequential(convolution(width, 2 * width), silent(nn.Conv2d(2 * width, width, 1)))

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        levels = []
        for level, stride, projection in zip(maps, STRIDES, self.projections, strict=False):  # ignores coarser maps
            level = level.float()
            if stride < self.stride:
                level = functional.avg_pool2d(level, self.stride // stride)
            level = functional.normalize(level - level.mean((2, 3), keepdim=True)) * level.shape[1] ** 0.5
            level = projection(level)
            if stride > self.stride:
                level = functional.interpolate(level, scale_factor=stride // self.stride, mode="bilinear")
            levels.append(level)
        mixed = sum(levels[1:], levels[0])
        return functional.normalize(mixed + self.correction(mixed))
