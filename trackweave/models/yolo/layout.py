"""Reading an export's first output, as its metadata describes it."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from trackweave.core.errors import InputError
from trackweave.models.placement import COARSEST_STRIDE, LARGEST_FRACTION

TASKS = ("detect", "segment", "pose", "obb")
USUAL_SIZE = 640


@dataclass(frozen=True)
class Layout:
    task: str = "detect"
    class_count: int = 0
    size: int = USUAL_SIZE
    stride: int = COARSEST_STRIDE
    keypoints: tuple[int, ...] = ()
    """How many there are, and how many numbers each has."""
    is_finished: bool = False
    """It gives a row for each object, not a column for each anchor."""
    is_rtdetr: bool = False

    @classmethod
    def of(cls, metadata: Mapping[str, str], class_count: int) -> "Layout":
        arguments = dict(ast.literal_eval(metadata.get("args", "{}")))
        head = metadata.get("head") or metadata.get("description", "")  # older exports name no head
        return cls(
            task=metadata.get("task", "detect"),
            class_count=class_count,
            size=int(np.max(ast.literal_eval(metadata.get("imgsz", str(USUAL_SIZE))))),
            stride=max(int(metadata.get("stride", 0)), COARSEST_STRIDE),
            keypoints=tuple(map(int, ast.literal_eval(metadata.get("kpt_shape", "()")))),
            is_finished=metadata.get("end2end") == "True" or arguments.get("nms") is True,
            is_rtdetr="rtdetr" in head.lower().replace("-", ""),
        )

    def candidates(self, output: np.ndarray, canvas: tuple[int, int], min_score: float) -> np.ndarray:
        """Rows of a box in the input's pixels, its score, its class and then its task's numbers.

        The box is its corners, except for `obb`, where it is its centre and size.
        """
        if output.ndim != 3:
            raise _unknown(output)
        table = output[0]
        if self.is_rtdetr:
            has_classes = table.shape[1] == 6 and not (table[:, 5] % 1).any()  # older exports give every score
            rows = _confident(table, min_score) if has_classes else _best_classes(table.T, None, min_score)
            rows[:, :4] = _corners(rows[:, :4] * np.tile(canvas, 2))
            return rows
        if table.shape[1] >= 6 and (self.is_finished or _looks_finished(table, canvas, min_score)):
            return _confident(table, min_score)
        if len(table) <= 4 or not (len(table) < table.shape[1] or table.shape[1] == _cell_count(canvas, self.stride)):
            raise _unknown(output)
        rows = _best_classes(table, None if self.task == "detect" else self.class_count, min_score)
        if self.task != "obb":
            rows[:, :4] = _corners(rows[:, :4])
        return rows


def _cell_count(canvas: tuple[int, int], coarsest: int) -> int:
    return sum((canvas[0] // stride) * (canvas[1] // stride) for stride in (8, 16, 32, 64) if stride <= coarsest)


def _looks_finished(table: np.ndarray, canvas: tuple[int, int], min_score: float) -> bool:
    """YOLOv5 with one class has six columns too: a centre, a size and two scores, which half precision rounds to 1."""
    if table.shape[1] != 6 or (table[:, 5] % 1).any():
        return False
    if len(table) in (3 * _cell_count(canvas, 32), 3 * _cell_count(canvas, 64)):
        return False
    boxes = _confident(table, min_score)[:, :4]
    are_corners = (boxes[:, 2:] >= boxes[:, :2]).all(axis=1)
    return not len(boxes) or bool(are_corners.mean() > 0.5 and boxes.max() > LARGEST_FRACTION)


def _confident(rows: np.ndarray, min_score: float) -> np.ndarray:
    return rows[(rows[:, 4] >= min_score) & (rows[:, 4] > 0)]


def _best_classes(columns: np.ndarray, class_count: int | None, min_score: float) -> np.ndarray:
    """From columns of a box, a score for each class and further numbers. With no `class_count` there are none."""
    end = 4 + class_count if class_count else len(columns)
    best = columns[4:end].max(axis=0)
    kept = np.flatnonzero((best >= min_score) & (best > 0))
    columns = columns[:, kept]
    return np.vstack([columns[:4], best[kept], columns[4:end].argmax(axis=0), columns[end:]]).T


def _corners(centred: np.ndarray) -> np.ndarray:
    return np.hstack([centred[:, :2] - centred[:, 2:] / 2, centred[:, :2] + centred[:, 2:] / 2])


def _unknown(output: np.ndarray) -> InputError:
    return InputError(
        f"gives an output of shape {output.shape}. That is neither YOLOv8's (N, 4 + classes, anchors) nor finished "
        "boxes (N, boxes, 6: x1, y1, x2, y2 in pixels, score, class). YOLOv5's own exports are not read."
    )
