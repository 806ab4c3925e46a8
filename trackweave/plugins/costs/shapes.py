"""Costs from how well two shapes agree. Where either side has none, the overlap of the boxes stands in."""

from typing import Any

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.pairs import Pairs
from trackweave.core.data.shapes import FORMS, cropped, is_shape, shape_of, shared_part, standard
from trackweave.core.data.table import Column
from trackweave.core.errors import InputError, RecipeError
from trackweave.core.runtime.kinds import Cost
from trackweave.core.runtime.parameters import param
from trackweave.plugins.costs.overlap import overlaps

COCO_SIGMAS = np.array([26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89]) / 1000


class ShapeCost(Cost):
    """One minus a similarity between the shapes in a field."""

    apart = 1.0
    lowest = 0.0

    def similarities(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        """From 0 to 1, or NaN where a shape is missing."""
        raise NotImplementedError

    def cost(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        is_searched = frame.search_areas is not None and pairs.track_table is frame.tracks.predicted
        areas = frame.search_areas[pairs.tracks] if is_searched else pairs.track_boxes  # type: ignore[index]
        boxes, costs = pairs.detection_boxes, np.ones(len(pairs))
        is_near: Any = ((areas[:, :2] < boxes[:, 2:]) & (areas[:, 2:] > boxes[:, :2])).all(axis=1)
        if len(near := pairs if is_near.all() else pairs[is_near]):
            values = self.similarities(frame, near)
            costs[is_near] = 1 - np.where(np.isnan(values), overlaps(near), values)
        return costs

    def given(self, frame: Frame) -> np.ndarray:
        """The field in its standard form, with the caller's rows: `frame.fields` would copy every mask."""
        (name,) = self.needs_fields
        if not is_shape(name, shapes := frame.given_fields[name]):
            raise InputError(f"the cost '{self.use}' needs '{name}' as {FORMS[name]} numbers, not {shapes.shape}")
        return standard(name, shapes)


class _CarriedShapeCost(ShapeCost):
    """A track's shape is that of its last detection, moved as far as its box has moved since."""

    def columns(self) -> dict[str, Column]:
        return {"detected_at": Column((2,))}

    def observe(self, frame: Frame) -> None:
        found = frame.tracks.detections
        frame.tracks[self].detected_at[found >= 0] = centres(frame.detections.boxes[found[found >= 0]])

    def shifts(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        return centres(pairs.track_boxes) - frame.tracks[self].detected_at[pairs.tracks]


class MaskIou(_CarriedShapeCost):
    """One minus the IoU of a detection's mask and the track's last, moved to where the track is expected."""

    needs_fields = ("masks",)

    def similarities(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        masks, fields, found = self.given(frame), frame.tracks.fields, frame.detections.indices[pairs.detections]
        new = {row: _Crop(masks[row]) for row in set(found.tolist())}
        old = {row: _Crop(shape_of(fields, "masks", row)) for row in set(pairs.tracks.tolist())}
        each = zip(pairs.tracks.tolist(), found.tolist(), self.shifts(frame, pairs).round().astype(int), strict=True)
        return np.array([new[detection].iou(old[track], *shift) for track, detection, shift in each])


class _Crop:
    def __init__(self, mask: np.ndarray | None) -> None:
        self.pixels, self.left, self.top = cropped(np.zeros((0, 0), bool) if mask is None else mask)
        self.area = np.count_nonzero(self.pixels)

    def iou(self, other: "_Crop", dx: int, dy: int) -> float:
        if not (self.area and other.area):
            return np.nan
        parts = shared_part(self.pixels, other.pixels, other.left + dx - self.left, other.top + dy - self.top)
        shared = np.count_nonzero(parts[0] & parts[1])
        return float(shared / (self.area + other.area - shared))


class KeypointSimilarity(_CarriedShapeCost):
    """One minus COCO's object keypoint similarity (OKS) of a detection and the track's last, moved along with it.

    It is the mean, over the keypoints that both show, of exp(-distance² / (8 σ² × the area of the detection's box)).
    """

    needs_fields = ("keypoints",)

    sigmas: list[float] | None = param(
        None, "Each keypoint's σ, or one for all. By default COCO's for 17 keypoints, and otherwise their mean."
    )
    min_confidence: float = param(0.3, "Leave out keypoints with a lower confidence.", gt=0)

    def setup(self) -> None:
        if self.sigmas is not None and min(self.sigmas, default=0) <= 0:
            raise RecipeError(f"{self.name}.sigmas must be positive numbers, not {self.sigmas}")

    def similarities(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        new, fields = self.given(frame)[frame.detections.indices[pairs.detections]], frame.tracks.fields
        old = standard("keypoints", fields["keypoints"]) if "keypoints" in fields else None
        if old is None or old.shape[1] != new.shape[1]:
            return np.full(len(pairs), np.nan)
        old, boxes = old[pairs.tracks], pairs.detection_boxes
        distances = ((old[..., :2] + self.shifts(frame, pairs)[:, None] - new[..., :2]) ** 2).sum(axis=2)
        spreads = 8 * self._sigmas(new.shape[1]) ** 2 * (boxes[:, 2:] - boxes[:, :2]).prod(axis=1, keepdims=True)
        shown = (np.minimum(old[..., 2], new[..., 2]) >= self.min_confidence) & np.isfinite(distances)
        totals, counts = np.exp(-distances / spreads).sum(axis=1, where=shown), shown.sum(axis=1)
        return np.divide(totals, counts, out=np.full(len(pairs), np.nan), where=counts > 0)

    def _sigmas(self, count: int) -> np.ndarray:
        if self.sigmas is None:
            return COCO_SIGMAS if count == len(COCO_SIGMAS) else COCO_SIGMAS.mean(keepdims=True)
        if len(self.sigmas) not in (1, count):
            raise InputError(f"{self.name}.sigmas has {len(self.sigmas)} values, but there are {count} keypoints")
        return np.array(self.sigmas)


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, :2] + boxes[:, 2:4]) / 2
