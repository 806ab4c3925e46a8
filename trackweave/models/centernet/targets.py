"""What the heads should say of a labelled image, and the loss for saying otherwise."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from trackweave.models.centernet.network import STRIDE, Maps

IGNORED = -1  # the class of an object that is neither to be found nor wrong to find
BOX_WEIGHT = 4.0


class Targets(NamedTuple):
    heat: Tensor  # (classes, H, W): exactly 1 at a centre, and falling off around it
    boxes: Tensor  # (4, H, W): the box that each cell should predict, in input pixels
    weights: Tensor  # (H, W): how much that box counts. Each object's weights sum to 1.


def gaussian_radius(width: float, height: float) -> int:
    """The authors' radius, in cells, for an object of this many cells."""
    width, height = math.ceil(width), math.ceil(height)
    return int(math.sqrt(0.49 * (width + height) ** 2 + 0.84 * width * height) - 0.7 * (width + height))


def draw_targets(boxes: np.ndarray, classes: np.ndarray, class_count: int, shape: tuple[int, int]) -> Targets:
    """Draw (N, 4) corner boxes for an input of `shape` (height, width). Boxes centred outside it are left out."""
    rows, columns = shape[0] // STRIDE, shape[1] // STRIDE
    heat = np.zeros((class_count, rows, columns), np.float32)
    wanted = np.zeros((4, rows, columns), np.float32)
    weights = np.zeros((rows, columns), np.float32)
    sizes = (boxes[:, 2:] - boxes[:, :2]) / STRIDE
    cells = np.floor((boxes[:, :2] + boxes[:, 2:]) / (2 * STRIDE)).astype(int)
    for index in np.argsort(-sizes.prod(axis=1)):  # so that a small object keeps its cells inside a large one
        (x, y), ignored = cells[index], classes[index] == IGNORED
        if not (0 <= x < columns and 0 <= y < rows and sizes[index].min() > 0):
            continue
        radius = gaussian_radius(*sizes[index]) * (2 if ignored else 1)
        ys, xs = slice(max(0, y - radius), y + radius + 1), slice(max(0, x - radius), x + radius + 1)
        squared = (np.arange(rows)[ys, None] - y) ** 2 + (np.arange(columns)[xs] - x) ** 2
        bell = np.exp(-squared / (2 * ((2 * radius + 1) / 6) ** 2))
        if ignored:  # just short of a peak, where the focal loss asks for nothing
            heat[:, ys, xs] = np.maximum(heat[:, ys, xs], np.minimum(4 * bell, 0.99))
            continue
        heat[classes[index], ys, xs] = np.maximum(heat[classes[index], ys, xs], bell)
        share = bell / bell.sum()
        won = share > weights[ys, xs]
        weights[ys, xs][won] = share[won]
        wanted[:, ys, xs][:, won] = boxes[index, :, None]
    return Targets(torch.from_numpy(heat), torch.from_numpy(wanted), torch.from_numpy(weights))


def focal_loss(logits: Tensor, heat: Tensor) -> Tensor:
    """−(1 − p)² ln p at peaks and −(1 − y)⁴ p² ln(1 − p) elsewhere, over the number of peaks."""
    peaks, p = heat == 1, logits.sigmoid()
    found = (1 - p) ** 2 * functional.logsigmoid(logits)
    background = (1 - heat) ** 4 * p**2 * functional.logsigmoid(-logits)
    return -torch.where(peaks, found, background).sum() / peaks.sum().clamp(min=1)


def box_loss(maps: Maps, targets: Targets) -> Tensor:
    """The loss of the size and offset heads.

    The authors put an L1 loss on size and offset at the centre cell alone. Here every cell under an object's Gaussian
    predicts its box, by generalised overlap: small sets teach more that way, and a peak one cell off is still right.
    """
    errors = generalized_box_iou_loss(maps.boxes().movedim(1, -1), targets.boxes.movedim(1, -1))
    return BOX_WEIGHT * (errors * targets.weights).sum() / targets.weights.sum().clamp(min=1)
