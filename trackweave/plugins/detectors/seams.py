"""Joining what a detector found in overlapping views of one image."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from trackweave.core.data.pairs import overlapping
from trackweave.core.data.shapes import corners_of, is_shape
from trackweave.io.frames import opencv

EDGE = 0.01  # a box that ends within this share of its view's size from a seam is cut by it
LEAST_AGREEMENT = 0.5
LEAST_COVER = 0.7


class View(NamedTuple):
    """A part of the image, and what was found there, in its own pixels."""

    box: np.ndarray
    rows: np.ndarray
    fields: dict[str, np.ndarray]


def joined(views: Sequence[View], shape: tuple[int, ...]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """A row for each object, best first, and its fields, in the pixels of an image of this shape."""
    sources = [(view, row) for view in views for row in range(len(view.rows))]
    rows = np.vstack([view.rows + np.r_[view.box[:2], view.box[:2], 0, 0] for view in views])
    owners = np.repeat(np.arange(len(views)), [len(view.rows) for view in views])
    view_boxes = np.array([view.box for view in views])
    cut = _cut_sides(rows[:, :4], view_boxes[owners], _around(view_boxes))
    groups = [_best_sight(group, rows, cut) for group in _same_objects(rows, owners, view_boxes)]
    members = np.array([index for group in groups for index in group], int)
    object_of = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    objects = rows[[group[0] for group in groups]]
    np.minimum.at(objects[:, :2], object_of, rows[members, :2])
    np.maximum.at(objects[:, 2:4], object_of, rows[members, 2:4])
    at_seam = np.bincount(object_of, (cut[members] & (rows[members, :4] == objects[object_of, :4])).any(axis=1)) > 0
    ranked = np.argsort(-objects[:, 4], kind="stable")
    kept = ranked[~np.isin(ranked, _parts_among(np.flatnonzero(at_seam), objects))]
    parts = [[sources[index] for index in groups[n]] for n in kept]
    examples = {
        name: array for view in sorted(views, key=lambda view: len(view.rows)) for name, array in view.fields.items()
    }
    return objects[kept], {name: _field(name, array, parts, shape) for name, array in examples.items()}


def _cut_sides(boxes: np.ndarray, views: np.ndarray, everything: np.ndarray) -> np.ndarray:
    """(N, 4): where each box reaches an edge of its view that another view sees past."""
    margins = EDGE * np.tile(views[:, 2:] - views[:, :2], 2)
    return ((boxes - views) * [1, 1, -1, -1] < margins) & (views != everything)


def _same_objects(rows: np.ndarray, owners: np.ndarray, views: np.ndarray) -> list[list[int]]:
    """Group the boxes, the best agreement first. The detector has told apart the boxes of one view."""
    groups = [[index] for index in range(len(rows))]
    for _, first, second in sorted(_agreements(rows, owners, views), reverse=True):
        if set(owners[groups[first]]).isdisjoint(owners[groups[second]]):
            both = groups[first] + groups[second]
            for index in both:
                groups[index] = both
    return [group for index, group in enumerate(groups) if group[0] == index]


def _agreements(rows: np.ndarray, owners: np.ndarray, views: np.ndarray) -> Iterator[tuple[float, int, int]]:
    """Pairs of boxes that coincide in the part of the image that both their views show."""
    members = [np.flatnonzero(owners == view) for view in range(len(views))]
    seams = np.triu(_area(_common(views[:, None], views)) > 0, 1)
    for one, other in np.argwhere(seams):
        firsts, seconds, shared = members[one], members[other], _common(views[one], views[other])
        first, second = _common(rows[firsts, None, :4], shared), _common(rows[seconds, :4], shared)
        both = _area(_common(first, second))
        iou = both / np.maximum(_area(first) + _area(second) - both, 1e-9)
        for a, b in np.argwhere((iou > LEAST_AGREEMENT) & (rows[firsts, None, 5] == rows[seconds, 5])):
            yield iou[a, b] * min(rows[firsts[a], 4], rows[seconds[b], 4]), firsts[a], seconds[b]


def _best_sight(group: list[int], rows: np.ndarray, cut: np.ndarray) -> list[int]:
    """The best box that no seam cuts, if it is not much weaker than a piece; else all the pieces, best first."""
    if len(group) == 1:
        return group
    ranked = sorted(group, key=lambda index: -rows[index, 4])
    strong = [index for index in ranked if rows[index, 4] >= rows[ranked[0], 4] / 2]
    return [index for index in strong if not cut[index].any()][:1] or ranked


def _parts_among(pieces: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """The pieces that lie within a larger object of their class, as an arm does that reaches over a seam."""
    wholes = objects[np.isfinite(objects).all(axis=1) & (_area(objects) > 0)]
    pieces = pieces[np.isfinite(objects[pieces]).all(axis=1)]
    own, others = overlapping(objects[pieces], wholes).T
    piece, whole = objects[pieces[own]], wholes[others]
    could_hold = (whole[:, 5] == piece[:, 5]) & (whole[:, 4] >= piece[:, 4] / 2) & (_area(whole) > _area(piece))
    return pieces[own[could_hold & (_area(_common(whole[:, :4], piece[:, :4])) > LEAST_COVER * _area(piece))]]


def _field(name: str, example: np.ndarray, objects: list[list[tuple[View, int]]], shape: tuple[int, ...]) -> np.ndarray:
    """Geometry is moved and put together. Any other field is that of the best piece."""
    shape_name = name if is_shape(name, example) else None
    if shape_name == "masks":
        masks = np.zeros((len(objects), *shape[:2]), bool)
        for mask, parts in zip(masks, objects, strict=True):
            for view, row in parts:
                left, top, right, bottom = view.box
                mask[top:bottom, left:right] |= view.fields[name][row]
        return masks
    values = np.empty((len(objects), *example.shape[1:]), example.dtype if example.dtype.kind != "U" else object)
    for index, parts in enumerate(objects):
        pieces = np.array([view.fields[name][row] for view, row in parts], values.dtype)
        corners = np.array([view.box[:2] for view, _ in parts])
        values[index] = _JOINS[shape_name](pieces, corners) if shape_name else pieces[0]
    return values


def _keypoints(pieces: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Each point from the piece that is surest of it."""
    pieces[..., :2] += corners[:, None]
    return pieces[pieces[..., 2].argmax(axis=0), np.arange(pieces.shape[1])]


def _oriented(pieces: np.ndarray, corners: np.ndarray) -> Any:
    pieces[:, :2] += corners
    if len(pieces) == 1:
        return pieces[0]
    centre, size, degrees = opencv().minAreaRect(corners_of(pieces).reshape(-1, 2).astype(np.float32))
    return *centre, *size, np.radians(degrees)


_JOINS = {"keypoints": _keypoints, "oriented": _oriented}


def _around(boxes: np.ndarray) -> np.ndarray:
    return np.r_[boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)]


def _common(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.concatenate(
        [np.maximum(first[..., :2], second[..., :2]), np.minimum(first[..., 2:], second[..., 2:])], -1
    )


def _area(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:4] - boxes[..., :2]).clip(0).prod(axis=-1)
