"""Areas and IoU, of single boxes in kernels and of whole arrays in NumPy. Importing it loads no compiler.

A box is `x1, y1, x2, y2`: four numbers, or four arrays, as `boxes.T` gives them.
"""

from typing import Any

import numpy as np

_TINY = float(np.finfo(float).tiny)


def larger(a: Any, b: Any) -> Any:
    return np.maximum(a, b)


def smaller(a: Any, b: Any) -> Any:
    return np.minimum(a, b)


def area(box: Any) -> Any:
    return larger(box[2] - box[0], 0.0) * larger(box[3] - box[1], 0.0)


def intersection(a: Any, b: Any) -> Any:
    return area((larger(a[0], b[0]), larger(a[1], b[1]), smaller(a[2], b[2]), smaller(a[3], b[3])))


def iou(a: Any, b: Any) -> Any:
    shared = intersection(a, b)
    return shared / larger(area(a) + area(b) - shared, _TINY)


def iou_matrix(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N, M): the IoU of every two boxes from two tables."""
    return iou(first.T[:, :, None], second.T[:, None])
