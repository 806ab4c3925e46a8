"""On-the-fly domain adaptation: batch normalisation by the statistics of one frame's crops."""

import torch
from torch import nn
from torch.nn import functional


class FrameNorm(nn.Module):
    """Stands in for a trained `BatchNorm2d`, and mixes its stored statistics with those of the batch.

    `share` is the batch's part: 0 is the layer as trained, 1 is GHOST's adaptation. Nothing carries over between calls.
    """

    def __init__(self, trained: nn.BatchNorm2d) -> None:
        super().__init__()
        self.trained = trained
        self.share = 0.0
        # timm's BatchNormAct2d applies its activation itself
        self.activation = getattr(trained, "act", nn.Identity())

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        layer = self.trained
        mean, variance = layer.running_mean, layer.running_var
        if self.share == 1 or mean is None or variance is None:
            mean = variance = None
        elif self.share > 0:
            own_mean, own_square = maps.mean((0, 2, 3), dtype=mean.dtype), maps.float().square().mean((0, 2, 3))
            square = torch.lerp(variance + mean.square(), own_square, self.share)
            mean = torch.lerp(mean, own_mean, self.share)
            variance = (square - mean.square()).clamp(min=0)
        maps = functional.batch_norm(maps, mean, variance, layer.weight, layer.bias, mean is None, 0.0, layer.eps)
        return self.activation(maps)


def make_adaptable(network: nn.Module) -> list[FrameNorm]:
    """Put a `FrameNorm` in the place of each `BatchNorm2d`, and return them."""
    norms = []
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.BatchNorm2d):
                norms.append(FrameNorm(child.float()))
                setattr(parent, name, norms[-1])
    return norms
