"""`tiles` and `region`: detectors that show parts of the image to another detector."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any, ClassVar

import numpy as np

from trackweave.core.data.conversion import as_detected, with_classes
from trackweave.core.data.fields import as_field
from trackweave.core.data.frame import Frame
from trackweave.core.data.shapes import shapes_among
from trackweave.core.errors import InputError, RecipeError
from trackweave.core.runtime.kinds import Detector
from trackweave.core.runtime.parameters import param
from trackweave.io.frames import opencv
from trackweave.models.placement import LARGEST_FRACTION
from trackweave.plugins.detectors.seams import View, joined

MOST_TILES = 1024


class RegionDetector(Detector):
    """Shows the recipe's detector only a region of interest, and keeps the boxes whose centres are inside."""

    needs: ClassVar[tuple[str, ...]] = ("image", "detector")

    points: list[tuple[float, float]] = param(
        [], "The region in pixels: a polygon, or a rectangle's opposite corners. By default the whole image."
    )

    def setup(self) -> None:
        self._detector = self.inputs["detector"]
        self.unknown_class_hint = self._detector.unknown_class_hint  # type: ignore[misc]
        if "image" not in self._detector.needs:
            raise RecipeError(f"{self.name} needs a detector that looks at images, not '{self._detector.use}'")
        self._outline = np.array(self.points, np.float32).reshape(-1, 2)
        if len(self.points) == 2:
            (left, top), (right, bottom) = self._outline
            self._outline = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
        if self.points and np.linalg.matrix_rank(self._outline - self._outline[0]) < 2:
            raise RecipeError(f"{self.name}.points: they enclose no area")

    def cache_key(self) -> object:
        return ()

    def detect(self, frame: Frame) -> Any:
        assert frame.image is not None
        boxes = self._views(self._bounds(frame.image))
        rows, fields = joined(self._seen(frame.image, boxes), frame.image.shape)
        if not self.points:
            return rows, fields
        centres = ((rows[:, :2] + rows[:, 2:4]) / 2).tolist()
        inside = np.array([opencv().pointPolygonTest(self._outline, centre, False) >= 0 for centre in centres], bool)
        return rows[inside], {name: values[inside] for name, values in fields.items()}

    def _bounds(self, image: np.ndarray) -> np.ndarray:
        """The part of the image around the region."""
        height, width = image.shape[:2]
        if not self.points:
            return np.array([0, 0, width, height])
        corners = np.floor(self._outline.min(axis=0)), np.ceil(self._outline.max(axis=0))
        bounds = np.clip(corners, 0, (width, height)).astype(int)
        if (bounds[1] - bounds[0]).min() < 2:
            raise InputError(f"{self.name}.points: the region has no pixels of the {width}×{height} image")
        return bounds.ravel()

    def _views(self, bounds: np.ndarray) -> Sequence[np.ndarray]:
        return [bounds]

    def _seen(self, image: np.ndarray, boxes: Sequence[np.ndarray]) -> list[View]:
        views, at_once = [], getattr(self._detector, "batch_size", 4)
        for start in range(0, len(boxes), at_once):
            batch = boxes[start : start + at_once]
            crops = [np.ascontiguousarray(image[top:bottom, left:right]) for left, top, right, bottom in batch]
            for box, found in zip(batch, self._detector.detect_batch(crops), strict=True):
                rows, given = as_detected(found)
                if len(rows) and np.abs(rows[:, :4]).max() <= LARGEST_FRACTION:
                    rows[:, :4] *= np.tile(box[2:] - box[:2], 2)
                fields = {name: as_field(name, values, len(rows)) for name, values in given.items()}
                views.append(self._view(box, with_classes(rows), fields | shapes_among(fields)))
        return views

    def _view(self, box: np.ndarray, rows: np.ndarray, fields: dict[str, np.ndarray]) -> View:
        return View(box, rows, fields)


class TilesDetector(RegionDetector):
    """Runs the recipe's detector on overlapping tiles, to find small objects in a large image."""

    size: int = param(640, "A tile's side, in the image's pixels.", ge=32)
    overlap: float = param(0.2, "The least share of a tile that its neighbour shows too.", ge=0.05, le=0.75)
    whole: bool = param(True, "Also look at the whole image, for the objects that are larger than the overlap.")

    def cache_key(self) -> object:
        return ()

    def _views(self, bounds: np.ndarray) -> Sequence[np.ndarray]:
        columns, rows = self._spans(bounds[0], bounds[2]), self._spans(bounds[1], bounds[3])
        if (count := len(columns) * len(rows)) > MOST_TILES:
            raise InputError(f"{self.name}.size: it makes {count:,} tiles, and there may be {MOST_TILES:,}. Raise it.")
        tiles = [np.array([left, top, right, bottom]) for (top, bottom), (left, right) in product(rows, columns)]
        return [*tiles, bounds] if self.whole and count > 1 else tiles

    def _spans(self, start: int, end: int) -> list[tuple[int, int]]:
        """Equal tiles along one axis, evenly spread."""
        side = min(self.size, end - start)
        count = 1 + math.ceil((end - start - side) / (side * (1 - self.overlap)))
        return [(round(first), round(first) + side) for first in np.linspace(start, end - side, count)]

    def _view(self, box: np.ndarray, rows: np.ndarray, fields: dict[str, np.ndarray]) -> View:
        if (box[2:] - box[:2]).max() <= self.size:
            return View(box, rows, fields)
        large = (rows[:, 2:4] - rows[:, :2]).max(axis=1) > self.overlap * self.size  # some tile shows the others whole
        return View(box, rows[large], {name: values[large] for name, values in fields.items()})
