"""The cascade that refines a track's proposed box and says whether the object is in it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from trackweave.models.detracker.boxes import enlarged, grid_places, moved, patches
from trackweave.models.detracker.layers import perceptron
from trackweave.models.detracker.matching import PatchQueries

_CELLS = 9
_SPAN = 1.5  # the head sees this much more than the box, so that it can grow it


class Refined(NamedTuple):
    boxes: Tensor  # (images, objects, 4)
    logit: Tensor  # (images, objects): the object is in that box


class RefinementStep(nn.Module):
    """Looks at how each cell round the box resembles the track's own patches, so it serves any class of object."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.reduce = nn.Linear(width, 12)
        self.mix = nn.Sequential(
            nn.Conv2d(12 + 5, 32, 3, padding=1), nn.GELU(), nn.Conv2d(32, 32, 3, stride=2, padding=1), nn.GELU()
        )
        self.decide = perceptron(32 * ((_CELLS + 1) // 2) ** 2, 128, 5)

    def forward(self, field: Tensor, boxes: Tensor, queries: PatchQueries) -> Refined:
        cells, places = patches(field, enlarged(boxes, _SPAN), _CELLS), grid_places(_CELLS, _SPAN, field.device)
        cosines = (cells @ queries.vectors.transpose(1, 2)).masked_fill(~queries.valid[:, None], -1)
        distances = (places[:, None] - queries.places[:, None]).square().sum(-1)
        nearby = (20 * (cosines - distances)).softmax(-1)
        evidence = [
            self.reduce(cells),
            nearby @ queries.places - places,
            (nearby * cosines).sum(-1, True),
            cosines.amax(-1, True),
            cells.square().sum(-1, True) / 4,  # zero outside the image
        ]
        picture = 4 * torch.cat(evidence, dim=-1).transpose(1, 2).unflatten(2, (_CELLS, _CELLS))
        output = self.decide(self.mix(picture).flatten(1)).view(*boxes.shape[:2], 5)
        shift, growth = output[..., :2] / 10, (output[..., 2:4] / 5).clamp(-1, 1)
        return Refined(moved(boxes, shift, growth.exp()), output[..., 4] + 3)


class Refiner(nn.Module):
    def __init__(self, width: int, steps: int = 2) -> None:
        super().__init__()
        self.steps = nn.ModuleList(RefinementStep(width) for _ in range(steps))

    def forward(self, field: Tensor, boxes: Tensor, queries: PatchQueries) -> list[Refined]:
        """Each step's answer; the last is the best. Untrained, it returns the proposals with high confidence."""
        answers = []
        for step in self.steps:
            answers.append(step(field, boxes.detach(), queries))
            boxes = answers[-1].boxes
        return answers
