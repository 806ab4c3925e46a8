"""Three ways from a feature pyramid to the one stride-4 map that the heads read.

The deformable two are the authors', and keep the attribute names that their checkpoints use.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import deform_conv2d


def _convolution(inputs: int, outputs: int, kernel: int, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding=dilation * (kernel // 2), dilation=dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class LightNeck(nn.Module):
    """A top-down pyramid that narrows as it gets finer, where pixels are many."""

    channels, head_channels = 32, 32

    def __init__(self, inputs: Sequence[int]) -> None:
        super().__init__()
        widths = (32, 64, 96, 128)
        self.lateral = nn.ModuleList(_convolution(given, width, 1) for given, width in zip(inputs, widths, strict=True))
        self.context = _convolution(widths[-1], widths[-1], 3, dilation=2)  # sees the whole of a large object
        self.merge = nn.ModuleList(_convolution(width, widths[max(0, i - 1)], 3) for i, width in enumerate(widths))

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        coarsest = self.lateral[3](maps[3])
        merged = self.merge[3](coarsest + self.context(coarsest))
        for level in (2, 1, 0):
            above = functional.interpolate(merged, scale_factor=2.0, mode="bilinear")
            merged = self.merge[level](self.lateral[level](maps[level]) + above)
        return merged


class DeformableConvolution(nn.Conv2d):
    """A 3×3 convolution that predicts where its nine taps lie, and how much each counts."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1)
        self.conv_offset_mask = nn.Conv2d(inputs, 27, 3, padding=1)
        for parameter in self.conv_offset_mask.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        offsets, mask = self.conv_offset_mask(features).split([18, 9], dim=1)
        return deform_conv2d(features, offsets, self.weight, self.bias, padding=(1, 1), mask=torch.sigmoid(mask))


class DeconvolutionNeck(nn.Module):
    """Doubles the coarsest map three times, and reads no other."""

    channels, head_channels = 64, 64

    def __init__(self, inputs: Sequence[int]) -> None:
        super().__init__()
        self.deconv_layers = nn.Sequential()
        for given, width in ((inputs[-1], 256), (256, 128), (128, 64)):
            for layer in (DeformableConvolution(given, width), nn.ConvTranspose2d(width, width, 4, 2, 1, bias=False)):
                self.deconv_layers.extend([layer, nn.BatchNorm2d(width), nn.ReLU(inplace=True)])

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        return self.deconv_layers(maps[-1])


class _DeformableBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = DeformableConvolution(inputs, outputs)
        self.actf = nn.Sequential(nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))

    def forward(self, features: Tensor) -> Tensor:
        return self.actf(self.conv(features))


class _Aggregation(nn.ModuleDict):
    """Brings each map to the first one's size and width, in turn: xᵢ ← nodeᵢ(upᵢ(projᵢ(xᵢ)) + xᵢ₋₁)."""

    def __init__(self, width: int, inputs: Sequence[int], factors: Sequence[int]) -> None:
        super().__init__()
        for i, (given, factor) in enumerate(zip(inputs, factors, strict=True), start=1):
            self[f"proj_{i}"] = _DeformableBlock(given, width)
            self[f"up_{i}"] = nn.ConvTranspose2d(
                width, width, 2 * factor, factor, factor // 2, groups=width, bias=False
            )
            self[f"node_{i}"] = _DeformableBlock(width, width)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        merged = [maps[0]]
        for i, features in enumerate(maps[1:], start=1):
            merged.append(self[f"node_{i}"](self[f"up_{i}"](self[f"proj_{i}"](features)) + merged[-1]))
        return merged


class AggregationNeck(nn.Module):
    """Iterative deep aggregation, for DLA-34."""

    channels, head_channels = 64, 256

    def __init__(self, inputs: Sequence[int]) -> None:
        super().__init__()
        self.dla_up = nn.ModuleDict(
            {f"ida_{i}": _Aggregation(inputs[2 - i], [inputs[3 - i]] * (i + 1), [2] * (i + 1)) for i in range(3)}
        )
        self.ida_up = _Aggregation(inputs[0], inputs[1:3], [2, 4])

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        maps, outputs = list(maps), []
        for first, aggregation in zip((2, 1, 0), self.dla_up.values(), strict=True):
            maps[first:] = aggregation(maps[first:])
            outputs.append(maps[-1])
        return self.ida_up(outputs[::-1])[-1]
