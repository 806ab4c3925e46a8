"""Made-up fields for a scene's boxes, for stages that need some."""

from collections.abc import Callable, Mapping

import numpy as np

from trackweave.core.recipe.resolve import Recipe

FieldMaker = Callable[[np.ndarray, tuple[int, int]], np.ndarray]
"""Takes (N, 4) boxes and the image's width and height, and returns a row for each box."""

KEYPOINTS = 17  # as in COCO


def _masks(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The ellipse in each box."""
    x, y, width, height, _ = _oriented(boxes, size).T[..., None, None]
    return ((np.arange(size[0]) - x) / width) ** 2 <= 0.25 - ((np.arange(size[1])[:, None] - y) / height) ** 2


def _keypoints(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """x, y and confidence, along the box's diagonal."""
    points = np.linspace(boxes[:, :2], boxes[:, 2:], KEYPOINTS, axis=1)
    return np.dstack([points, np.ones(points.shape[:2])])


def _oriented(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.column_stack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2], np.zeros(len(boxes))])


def _depth(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return size[1] / (boxes[:, 3] - boxes[:, 1])


_KNOWN: dict[str, FieldMaker] = {"masks": _masks, "keypoints": _keypoints, "oriented": _oriented}


def makers_for(recipe: Recipe, own: Mapping[str, FieldMaker] | None) -> dict[str, FieldMaker]:
    """For the fields that a recipe needs and does not give. An unknown one is a positive number for each box."""
    plugins = [part.plugin for spec in recipe.stages.values() for part in (spec, *spec.costs)]
    given = {"embeddings", *(name for plugin in plugins for name in plugin.gives_fields)}
    needed = [name for plugin in plugins for name in plugin.needs_fields if name not in given]
    return {name: _KNOWN.get(name, _depth) for name in needed} | dict(own or {})
