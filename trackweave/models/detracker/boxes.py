"""Box arithmetic on tensors. Boxes are (..., 4) corners; a place is (x, y) from a box's centre, in box sizes."""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import roi_align

from trackweave.models.detracker.layers import cell_centres

PATCH_STRIDE = 8


def centre_and_size(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, (boxes[..., 2:] - boxes[..., :2]).clamp_min(1.0)


def corners(centre: Tensor, size: Tensor) -> Tensor:
    return torch.cat([centre - size / 2, centre + size / 2], dim=-1)


def enlarged(boxes: Tensor, factor: float) -> Tensor:
    centre, size = centre_and_size(boxes)
    return corners(centre, size * factor)


def clipped(boxes: Tensor, width: float, height: float) -> Tensor:
    x, y = boxes[..., 0::2].clamp(0, width), boxes[..., 1::2].clamp(0, height)
    return torch.stack([x, y], dim=-1).flatten(-2)


def moved(boxes: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    """Boxes shifted by a place and scaled about their centres."""
    centre, size = centre_and_size(boxes)
    return corners(centre + shift * size, size * scale)


def movement(start: Tensor, end: Tensor) -> tuple[Tensor, Tensor]:
    """The shift and scale with which `moved` takes `start` to `end`."""
    (centre, size), (new_centre, new_size) = centre_and_size(start), centre_and_size(end)
    return (new_centre - centre) / size, new_size / size


def grid_places(cells: int, span: float, device: torch.device | str) -> Tensor:
    """The places of a cells × cells grid over a box enlarged `span` times, row by row."""
    return (cell_centres(cells, cells, device).flatten(0, 1) / cells - 0.5) * span


def pooled(field: Tensor, stride: int, boxes: Tensor, cells: int) -> Tensor:
    """ROI-align (images, boxes, 4) on (images, channels, rows, columns): (images · boxes, cells², channels)."""
    image = torch.arange(len(boxes), device=boxes.device, dtype=boxes.dtype)[:, None, None]
    regions = torch.cat([image.expand(-1, boxes.shape[1], 1), boxes], dim=-1).flatten(0, 1)
    return roi_align(field, regions, cells, 1 / stride, sampling_ratio=2, aligned=True).flatten(2).transpose(1, 2)


def patches(field: Tensor, boxes: Tensor, cells: int) -> Tensor:
    """Each box's cells × cells unit vectors from a patch field. A cell outside the image is zero."""
    return functional.normalize(pooled(field, PATCH_STRIDE, boxes, cells), dim=-1, eps=1e-3)
