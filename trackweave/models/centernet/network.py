"""The CenterNet network: a backbone, a neck, and the heatmap, size and offset heads."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from trackweave.io.formats.classes import name_key
from trackweave.models.backbone import STRIDES, PyramidNetwork
from trackweave.models.centernet.necks import AggregationNeck, DeconvolutionNeck, LightNeck
from trackweave.models.placement import Placement
from trackweave.models.sharing import in_batch

STRIDE = STRIDES[0]
MOST_OBJECTS = 100

Neck = Literal["light", "aggregation", "deconvolution"]
NECKS: dict[str, type[LightNeck | AggregationNeck | DeconvolutionNeck]] = {
    "light": LightNeck,
    "aggregation": AggregationNeck,
    "deconvolution": DeconvolutionNeck,
}


class Maps(NamedTuple):
    """What the heads say of each stride-4 cell, as (N, channels, H, W)."""

    logits: Tensor  # for each class, that an object's centre lies in the cell
    sizes: Tensor  # its width and height, in cells
    offsets: Tensor  # from the cell's corner to its centre, in cells

    def boxes(self) -> Tensor:
        """Return the box that each cell predicts, as (N, 4, H, W) corners in input pixels."""
        rows, columns = (torch.arange(count, device=self.sizes.device) for count in self.sizes.shape[2:])
        centres = torch.stack(torch.meshgrid(columns, rows, indexing="xy")) + self.offsets
        return STRIDE * torch.cat([centres - self.sizes / 2, centres + self.sizes / 2], dim=1)

    def decode(self, most: int = MOST_OBJECTS) -> Tensor:
        """Return the highest 3×3 peaks as (N, most, 6): corners in input pixels, score, class."""
        heat = self.logits.sigmoid()
        peaks = heat * (functional.max_pool2d(heat, 3, stride=1, padding=1) == heat)
        # The padding lets a map with few cells give as many rows as any other.
        scores, places = functional.pad(peaks.flatten(1), (0, most)).topk(most)
        cells = heat.shape[2] * heat.shape[3]
        classes = places // cells
        boxes = self.boxes().flatten(2).gather(2, (places - classes * cells)[:, None].expand(-1, 4, -1))
        return torch.cat([boxes, scores[:, None], classes[:, None].to(boxes.dtype)], dim=1).transpose(1, 2)


class CenterNet(nn.Module):
    def __init__(self, backbone: PyramidNetwork, class_names: Sequence[str], neck: Neck = "light") -> None:
        super().__init__()
        self.backbone, self.class_names, self.neck_name = backbone, tuple(class_names), neck
        self.neck = NECKS[neck](backbone.channels)
        self.hm = self._head(len(class_names), bias=-4.6)  # 1% of the cells are peaks, to begin with
        self.wh = self._head(2, bias=2.5)
        self.reg = self._head(2, bias=0.5)

    def _head(self, outputs: int, bias: float) -> nn.Sequential:
        hidden, last = self.neck.head_channels, nn.Conv2d(self.neck.head_channels, outputs, 1)
        nn.init.constant_(last.bias, bias)  # type: ignore[arg-type]
        return nn.Sequential(nn.Conv2d(self.neck.channels, hidden, 3, padding=1), nn.ReLU(inplace=True), last)

    def with_classes(self, class_names: Sequence[str]) -> "CenterNet":
        """Return a network for other classes that keeps all it can, including the classes that it knows by name."""
        new, tensors = CenterNet(self.backbone, class_names, self.neck_name), self.state_dict()
        known = {name_key(name): row for row, name in enumerate(self.class_names)}
        rows = [known.get(name_key(name)) for name in class_names]
        for key in ("hm.2.weight", "hm.2.bias"):
            fresh = new.state_dict()[key]
            tensors[key] = torch.stack([fresh[at] if row is None else tensors[key][row] for at, row in enumerate(rows)])
        new.load_state_dict(tensors)
        return new

    def forward(self, images: Tensor) -> Maps:
        return self.read(self.backbone(images))

    def read(self, pyramid: Sequence[Tensor]) -> Maps:
        """Run everything after the backbone."""
        features = self.neck(pyramid)
        logits, sizes, offsets = (head(features).float() for head in (self.hm, self.wh, self.reg))
        if self.neck_name == "light":  # logarithms are learnt in far fewer steps than the authors' plain sizes
            sizes = sizes.clamp(max=8).exp()
        return Maps(logits, sizes, offsets)

    @torch.no_grad()
    def detect(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Give (N, 6) rows of corners, score and class for each of some BGR images of one size."""
        batch, placement = self.backbone.prepare(images)
        return self.detect_in(in_batch(self.backbone, batch), placement)

    @torch.no_grad()
    def detect_in(self, pyramid: Sequence[Tensor], placement: Placement) -> list[np.ndarray]:
        """Do the same from the backbone's maps."""
        return [placement.detections(rows) for rows in in_batch(self._rows_in, *pyramid)[0]]

    def _rows_in(self, *pyramid: Tensor) -> list[np.ndarray]:
        return [self.read(pyramid).decode().cpu().numpy()]
