"""The material that clips are composed from, as tensors on the training device."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trackweave.training.detracker.reading import Cutout, TrainingShot

MOST_BOXES = 40  # in a picture


class Runs(NamedTuple):
    """Groups consecutive pictures into runs: a sequence, one object's cut-outs, or a lone still."""

    first: Tensor  # for each picture, the first of its run
    last: Tensor
    chances: Tensor  # of being drawn: stills and longer runs each get half, and those runs share theirs evenly

    @classmethod
    def of(cls, runs: Sequence[Sequence[object]], device: torch.device) -> "Runs":
        lengths = torch.tensor([len(run) for run in runs])
        ends, still = lengths.cumsum(0), lengths == 1
        chances = 1 / (lengths * torch.where(still, still.sum(), (~still).sum()))
        return cls(*(part.repeat_interleave(lengths).to(device) for part in (ends - lengths, ends - 1, chances)))


class TrainingFootage(NamedTuple):
    pictures: Tensor  # (N, 3, height, width) uint8, all stretched to one shape
    aspects: Tensor  # their true widths over their heights
    boxes: Tensor  # (N, MOST_BOXES, 4), from −1 to 1 across the picture
    ids: Tensor  # (N, MOST_BOXES), −1 where there is no box
    classes: Tensor
    runs: Runs

    @classmethod
    def of(cls, runs: Sequence[Sequence[TrainingShot]], device: torch.device) -> "TrainingFootage":
        shots = [shot for run in runs for shot in run]
        boxes = np.zeros((len(shots), MOST_BOXES, 4), np.float32)
        ids, classes = np.full((2, len(shots), MOST_BOXES), -1)
        for row, shot in enumerate(shots):
            for table, values in ((boxes, shot.boxes), (ids, shot.ids), (classes, shot.classes)):
                table[row, : len(values)] = values[:MOST_BOXES]
        aspects = np.array([shot.aspect for shot in shots], np.float32)
        labels = (torch.from_numpy(column).to(device) for column in (aspects, boxes, ids, classes))
        return cls(_stacked([shot.picture for shot in shots], device), *labels, Runs.of(runs, device))  # type: ignore


class MovingCutouts(NamedTuple):
    pictures: Tensor  # (N, 4, side, side) uint8 BGRA, each stretched over its object's box
    sizes: Tensor  # (N, 2): that box's true width and height
    outlines: Tensor  # (N, points), complex, from −1 to 1: enough of the convex hull to box a turned object
    runs: Runs
    textured: bool  # or else they are bare shapes

    @classmethod
    def of(cls, runs: Sequence[Sequence[Cutout]], device: torch.device) -> "MovingCutouts":
        """With no masks to cut from, the cut-outs are random blobs."""
        textured = bool(runs)
        runs = runs or [[Cutout.blob(seed)] for seed in range(64)]
        cutouts = [cutout for run in runs for cutout in run]
        sizes = torch.tensor([cutout.size for cutout in cutouts], dtype=torch.float32, device=device)
        outlines = torch.from_numpy(np.stack([cutout.outline() for cutout in cutouts])).to(device)
        pictures = _stacked([cutout.picture for cutout in cutouts], device)
        return cls(pictures, sizes, outlines, Runs.of(runs, device), textured)


def _stacked(pictures: Sequence[np.ndarray], device: torch.device) -> Tensor:
    return torch.from_numpy(np.stack(pictures)).to(device).permute(0, 3, 1, 2)
