"""Turns whatever a caller or a detector passes into arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from trackweave.core.data.interop import boxes_and_fields, single_result
from trackweave.core.errors import InputError
from trackweave.core.limits import MAX_BOXES


def as_array(values: Any, what: str) -> np.ndarray:
    """An array of numbers from an array, a list or a tensor on any device."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    try:
        array = np.asarray(values)
        return array if array.dtype.kind in "fiub" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be a rectangular array of numbers: {error}") from None


def as_detected(detections: Any) -> tuple[np.ndarray, dict[str, Any]]:
    """A C-ordered float64 (N, 5) or (N, 6) array, and the fields that came with it. The caller's is not written to."""
    if isinstance(detections, tuple) and len(detections) == 2 and isinstance(detections[1], Mapping):
        table, fields = as_detected(detections[0])
        return table, {**fields, **detections[1]}
    boxes, fields = boxes_and_fields(single_result(detections))
    return as_detection_table(boxes), fields


def as_detection_table(detections: Any) -> np.ndarray:
    if hasattr(detections, "xyxy"):
        boxes = as_array(detections.xyxy, "boxes")
        names = ("conf", "cls") if hasattr(detections, "conf") else ("confidence", "class_id")
        columns = [
            np.full(len(boxes), absent) if getattr(detections, name) is None else getattr(detections, name)
            for name, absent in zip(names, (1.0, -1.0), strict=True)
        ]
        detections = np.column_stack([boxes, *(as_array(column, "scores and classes") for column in columns)])
    table = np.array(as_array(detections, "detections"), np.float64, order="C")
    if table.size == 0 and table.shape[0] == 0:
        return np.empty((0, 6))
    if table.ndim != 2 or table.shape[1] not in (5, 6):
        raise InputError(f"detections must be (N, 5) or (N, 6): x1, y1, x2, y2, score[, class]; got {table.shape}")
    if len(table) > MAX_BOXES:
        raise InputError(f"a frame may have at most {MAX_BOXES:,} detections, not {len(table):,}")
    return table


def as_image(image: Any) -> np.ndarray:
    """BGR uint8. Grey and BGRA images are converted."""
    pixels = as_array(image, "the image")
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or not pixels.size:
        raise InputError(f"the image must be a (height, width, 3) BGR uint8 array; got {pixels.shape} {pixels.dtype}")
    return np.ascontiguousarray(pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels[..., :3])


def as_warp(values: Any) -> np.ndarray:
    warp = np.array(as_array(values, "the warp"), np.float64, order="C")
    if warp.shape != (2, 3) or not np.isfinite(warp).all():
        raise InputError(f"a warp is a finite (2, 3) affine matrix; got shape {warp.shape}")
    return warp


def with_classes(table: np.ndarray) -> np.ndarray:
    """Detections as (N, 6), where -1 is no class."""
    return table if table.shape[1] == 6 else np.column_stack([table, np.full(len(table), -1.0)])
