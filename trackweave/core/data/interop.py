"""Detections from Ultralytics and supervision, and tracks back to them. Neither is a dependency."""

from typing import TYPE_CHECKING, Any

import numpy as np

from trackweave.core.data.fields import as_field
from trackweave.core.data.shapes import corners_of, cropped, oriented_of, shapes_among, standard
from trackweave.core.errors import InputError

if TYPE_CHECKING:
    from trackweave.core.data.tracks import Tracks


def single_result(detections: Any) -> Any:
    """Ultralytics returns a list, even for one image."""
    if not (isinstance(detections, list) and detections and hasattr(detections[0], "orig_img")):
        return detections
    if len(detections) > 1:
        raise InputError(f"update takes one frame, but these are Ultralytics results for {len(detections)} images")
    return detections[0]


def boxes_and_fields(detections: Any) -> tuple[Any, dict[str, Any]]:
    """Another library's detections as an object with `xyxy`, and their fields. Anything else comes back as it is."""
    if hasattr(detections, "orig_img"):
        return _from_ultralytics(detections)
    if hasattr(detections, "xywhr"):
        return detections, {"oriented": detections.xywhr}
    return detections, _from_supervision(detections) if hasattr(detections, "tracker_id") else {}


def class_names_in(detections: Any) -> dict[int, str]:
    """The names that another library's detections give their classes."""
    detections = single_result(detections)
    if hasattr(detections, "orig_img"):
        return getattr(detections, "names", None) or {}
    if hasattr(detections, "tracker_id") and detections.class_id is not None and "class_name" in detections.data:
        return dict(zip(map(int, detections.class_id), map(str, detections.data["class_name"]), strict=True))
    return {}


def _from_ultralytics(result: Any) -> tuple[Any, dict[str, Any]]:
    if getattr(result, "obb", None) is not None:
        return boxes_and_fields(result.obb)
    if result.boxes is None:
        raise InputError("this Ultralytics result has no boxes; it needs a detect, segment, pose or OBB model")
    fields, count = {}, len(result.boxes.xyxy)
    if count and (masks := getattr(result, "masks", None)) is not None:
        fields["masks"] = _without_letterbox(as_field("masks", masks.data, count), *masks.orig_shape)
    if count and (keypoints := getattr(result, "keypoints", None)) is not None:
        fields["keypoints"] = standard("keypoints", as_field("keypoints", keypoints.data, count))
    return result.boxes, fields


def _without_letterbox(masks: np.ndarray, height: int, width: int) -> np.ndarray:
    """Unless asked for `retina_masks`, Ultralytics leaves masks on the network's input: scaled, centred and padded."""
    masks = standard("masks", masks)
    if masks.shape[1:] == (height, width):
        return masks
    gain = min(masks.shape[1] / height, masks.shape[2] / width)
    places = []  # of each row, then each column, of the image in the masks
    for size, padded in zip((height, width), masks.shape[1:], strict=True):
        used = max(round(size * gain), 1)
        places.append(((np.arange(size) + 0.5) * used / size - 0.5).clip(0, used - 1) + (padded - used) // 2)
    full = np.zeros((len(masks), height, width), bool)
    for target, (part, left, top) in zip(full, map(cropped, masks), strict=True):
        rows, down = _interpolation(places[0] - top, part.shape[0])
        columns, across = _interpolation(places[1] - left, part.shape[1])
        target[rows, columns] = down @ part.astype(np.float32) @ across.T > 0.5
    return full


def _interpolation(places: np.ndarray, count: int) -> tuple[slice, np.ndarray]:
    """Which of these rising places lie among `count` samples, and the matrix that interpolates linearly at them."""
    near = slice(*places.searchsorted([-1, count]))
    return near, np.maximum(1 - np.abs(places[near, None] - np.arange(count)), 0).astype(np.float32)


def _from_supervision(detections: Any) -> dict[str, Any]:
    if not len(detections.xyxy):
        return {}
    fields = dict(detections.data)
    if detections.mask is not None:
        fields["masks"] = standard("masks", np.asarray(detections.mask))
    if "xyxyxyxy" in fields:
        fields["oriented"] = oriented_of(np.asarray(fields.pop("xyxyxyxy"), np.float64).reshape(-1, 4, 2))
    if "keypoints_xy" in fields:
        import supervision

        points = supervision.KeyPoints.from_detections(detections)
        confidence = points.xy.any(axis=2) if points.keypoint_confidence is None else points.keypoint_confidence
        fields["keypoints"] = np.dstack([points.xy, confidence])
    return fields


def to_supervision(tracks: "Tracks") -> Any:
    import supervision

    shapes = shapes_among(tracks.fields)
    data: dict[str, Any] = {name: tracks.fields[name].copy() for name in tracks.fields if name not in shapes}
    if "oriented" in shapes:
        data["xyxyxyxy"] = corners_of(shapes["oriented"])
    if "keypoints" in shapes and "keypoints_xy" not in data:
        points = np.nan_to_num(shapes["keypoints"]).astype(np.float32)
        data |= {"keypoints_xy": points[..., :2], "keypoints_confidence": points[..., 2]}
    if tracks.class_names:
        data["class_name"] = np.array([_name(tracks, number) for number in tracks.classes.tolist()], str)
    return supervision.Detections(
        xyxy=tracks.boxes.copy(),
        mask=shapes.get("masks"),
        confidence=tracks.scores.copy(),
        class_id=tracks.classes,
        tracker_id=tracks.ids,
        data=data | {"detection_index": tracks.detection_indices},
    )


def to_ultralytics(tracks: "Tracks", image: Any) -> Any:
    import torch
    from ultralytics.engine.results import Results

    shapes, labels = shapes_among(tracks.fields), np.asarray(tracks)[:, 4:7]
    image = single_result(image)
    arrays: dict[str, np.ndarray] = {name: shapes[name] for name in ("masks", "keypoints") if name in shapes}
    if "oriented" in shapes or getattr(image, "obb", None) is not None:
        corner, size = tracks.boxes[:, :2], tracks.boxes[:, 2:] - tracks.boxes[:, :2]
        upright = np.column_stack([corner + size / 2, size, np.zeros(len(tracks))])
        oriented = shapes.get("oriented", upright)
        arrays["obb"] = np.hstack([np.where(np.isfinite(oriented).all(axis=1)[:, None], oriented, upright), labels])
    else:
        arrays["boxes"] = np.hstack([tracks.boxes, labels])
    tensors = {
        name: torch.from_numpy(array.astype(np.uint8) if name == "masks" else np.nan_to_num(array).astype(np.float32))
        for name, array in arrays.items()
    }
    if image is None:
        reach = np.ceil(tracks.boxes[:, [3, 2]].max(axis=0, initial=1)).astype(int)
        image = np.zeros((*(shapes["masks"].shape[1:] if "masks" in shapes else reach), 3), np.uint8)
    names = {**tracks.class_names, **{number: _name(tracks, number) for number in tracks.classes.tolist()}}
    return Results(getattr(image, "orig_img", image), getattr(image, "path", "image.jpg"), names, **tensors)


def _name(tracks: "Tracks", number: int) -> str:
    return tracks.class_names.get(number, "object" if number < 0 else str(number))
