"""COCO JSON: photos, the videos of COCO-video and TAO, and flat lists of results."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from trackweave.core.data.shapes import box_around
from trackweave.core.errors import InputError
from trackweave.io.box_table import BoxTable, ReadOptions, shape_columns
from trackweave.io.formats.documents import MALFORMED, fault, load_json, naming_faults
from trackweave.io.formats.mot import sizes_to_corners
from trackweave.io.images import natural_order
from trackweave.io.masks import StoredMask

Record = dict[str, Any]
Annotations = list[tuple[int, Record]]  # each with its position in the file

_FRAME_KEYS = ("frame_index", "frame_id")
_ID_KEYS = ("track_id", "instance_id")


def read_coco(path: Path, options: ReadOptions) -> list[BoxTable]:
    """COCO JSON: videos, photos as the frames of one video, or a flat list of results."""
    document = load_json(path)
    with naming_faults(f"{path} is not laid out as COCO JSON"):
        if isinstance(document, list):
            return [_read_results(list(enumerate(document, 1)), path, options)]
        return _read_data_set(document, path, options)


def _read_data_set(document: Record, path: Path, options: ReadOptions) -> list[BoxTable]:
    class_names = {int(category["id"]): str(category["name"]) for category in document.get("categories", [])}
    options = replace(options, class_names=class_names or options.class_names)
    video_names = {video["id"]: video.get("name", video.get("file_name")) for video in document.get("videos", [])}
    images: dict[str, list[Record]] = defaultdict(list)
    video_of_image = {}
    for image in document["images"]:
        video = image.get("video_id", path.stem)
        video_of_image[image["id"]] = name = str(video_names.get(video) or video)
        images[name].append(image)
    if len(video_of_image) < len(document["images"]):
        raise InputError(f"{path}: two images have the same id.")
    annotations: dict[str, Annotations] = defaultdict(list)
    for number, annotation in enumerate(document["annotations"], 1):
        if annotation["image_id"] not in video_of_image:
            raise InputError(f"{path}, annotation {number}: no image has the id {annotation['image_id']!r}.")
        annotations[video_of_image[annotation["image_id"]]].append((number, annotation))
    first = _first_frame(document["images"], options)
    tables = []
    for name in images or [path.stem]:
        table = _read_video(_number_images(images[name], first, path), annotations[name], path, options)
        is_named = len(images) > 1 or name in map(str, video_names.values())
        tables.append(replace(table, video=name if is_named else None, frames_stated=first is not None))
    return tables


def _first_frame(images: list[Record], options: ReadOptions) -> int | None:
    """The number that all of the file's videos count from, if its images have frame numbers."""
    if not images or not (key := _frame_key(images[0])):
        return None
    starts_at_0 = key == "frame_index" or any(image[key] == 0 for image in images)
    return int(not starts_at_0) if options.first_frame is None else options.first_frame


def _frame_key(image: Record) -> str:
    return next((key for key in _FRAME_KEYS if key in image), "")


def _number_images(images: list[Record], first: int | None, path: Path) -> dict[int, Record]:
    """The images by frame: as they say, or else in their names' natural order."""
    if first is None:
        images = sorted(images, key=lambda image: natural_order(Path(str(image.get("file_name", image["id"])))))
        return dict(enumerate(images, 1))
    frames = [int(image[_frame_key(image)]) + 1 - first for image in images]
    if len(set(frames)) < len(frames):
        raise InputError(f"{path}: two images of one video are the same frame.")
    return dict(zip(frames, images, strict=True))


def _read_video(images: dict[int, Record], annotations: Annotations, path: Path, options: ReadOptions) -> BoxTable:
    frames = {image["id"]: frame for frame, image in images.items()}
    table = _tabulate(annotations, frames, 1, path, options, {image["id"]: image for image in images.values()})
    return replace(
        table,
        image_ids={frame: image["id"] for frame, image in images.items()},
        image_names={frame: str(image["file_name"]) for frame, image in images.items() if "file_name" in image},
    )


def _read_results(annotations: Annotations, path: Path, options: ReadOptions) -> BoxTable:
    """A flat list names only images. Without the data set that lists them, an image's id is its frame."""
    if options.image_ids:
        frames = {image: frame for frame, image in options.image_ids.items()}
        annotations = [(number, entry) for number, entry in annotations if entry["image_id"] in frames]
        return _tabulate(annotations, frames, 1, path, options)
    if len({entry.get("video_id") for _, entry in annotations}) > 1:
        raise InputError(f"{path} mixes several videos, and does not say which frame each image is.")
    frames = {entry["image_id"]: entry["image_id"] for _, entry in annotations}
    return _tabulate(annotations, frames, options.first_frame, path, options)


def _tabulate(
    annotations: Annotations,
    frames: Mapping[Any, int],
    first_frame: int | None,
    path: Path,
    options: ReadOptions,
    images: Mapping[Any, Record] | None = None,
) -> BoxTable:
    rows, masks, keypoints = np.empty((len(annotations), 8)), {}, {}
    for row, (number, entry) in enumerate(annotations):
        try:
            if mask := _mask(entry, images[entry["image_id"]] if images else {}):
                masks[row] = mask
            if entry.get("keypoints"):
                keypoints[row] = np.array(entry["keypoints"], float).reshape(-1, 3)
            left, top, width, height = entry.get("bbox") or _box_of(mask, keypoints.get(row))
            keys = entry.get("attributes") if isinstance(entry.get("attributes"), dict) else {}  # CVAT's track ids
            track = next((place[key] for place in (entry, keys) for key in _ID_KEYS if place and key in place), -1)
            score = 0 if entry.get("iscrowd") or entry.get("ignore") else entry.get("score", 1)
            values = frames[entry["image_id"]], track, left, top, width, height, score, entry.get("category_id", -1)
            rows[row] = [float(value) for value in values]
        except MALFORMED as error:
            raise InputError(f"{path}, annotation {number}: {fault(error)}.") from None
    sizes_to_corners(rows[:, 2:])
    return BoxTable.from_columns(
        rows[:, 0],
        rows[:, 1],
        rows[:, 2:],
        [number for number, _ in annotations],
        first_frame,
        class_names=options.class_names,
        source=str(path),
        line_name="annotation",
        **shape_columns(len(rows), masks, keypoints),
    )


def _mask(entry: Record, image: Record) -> StoredMask | None:
    if not entry.get("segmentation"):
        return None
    size = int(image.get("width") or 0), int(image.get("height") or 0)
    return StoredMask.from_coco(entry["segmentation"], size if min(size) > 0 else None)


def _box_of(mask: StoredMask | None, keypoints: np.ndarray | None) -> tuple[float, ...]:
    """COCO's results for masks and keypoints have no box of their own."""
    if mask:
        left, top, right, bottom = mask.box()
    elif keypoints is not None:
        seen = keypoints[keypoints[:, 2] > 0, :2]
        left, top, right, bottom = box_around(seen) if len(seen) else np.zeros(4)
    else:
        raise KeyError("bbox")
    return left, top, right - left, bottom - top
