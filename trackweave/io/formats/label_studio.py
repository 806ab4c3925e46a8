"""Label Studio's JSON and JSON-MIN for video: a task for each video, with key frames in per cent of the picture."""

import re
from itertools import zip_longest
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from trackweave.core.errors import InputError
from trackweave.io.box_table import BoxTable, ReadOptions
from trackweave.io.formats.classes import number_names
from trackweave.io.formats.documents import Collector, load_json, naming_faults, upright

Record = dict[str, Any]


def read_label_studio(path: Path, options: ReadOptions) -> list[BoxTable]:
    """Label Studio's video rectangles. Without an image size the boxes are fractions."""
    document = load_json(path)
    videos: dict[str | None, Collector] = {}
    for number, task in enumerate(document if isinstance(document, list) else [document], 1):
        with naming_faults(f"{path}, task {number}"):
            if (regions := _regions(task, f"{path}, task {number}")) is None:
                continue
            if (name := _video_name(task.get("data", task))) in videos:
                raise InputError(f"{path}, task {number}: the video '{name}' is labelled twice. Keep one of the two.")
            videos[name] = boxes = Collector(path, "region")
        for track, region in enumerate(regions, 1):
            with naming_faults(f"{path}, task {number}, region {track}"):
                _add_region(boxes, track, region, options.image_size)
    if not videos:
        raise InputError(f"{path} holds no task that is labelled with Label Studio's video rectangles.")
    _, known = number_names([label for boxes in videos.values() for label in boxes.labels], options.class_names)
    return [boxes.table(1, known, video=name, fractional=not options.image_size) for name, boxes in videos.items()]


def _regions(task: Record, place: str) -> list[Record] | None:
    """Those of the task's one annotation or, without any, of its one prediction. None if nobody has labelled it."""
    if "data" not in task:  # JSON-MIN has each control's values under its name
        listed = (value for values in task.values() if isinstance(values, list) for value in values)
        return [value for value in listed if isinstance(value, dict) and "sequence" in value] or None
    made = [one for one in task.get("annotations") or [] if not one.get("was_cancelled")]
    made = [one for one in made if one.get("ground_truth")] or made
    made = made or [one for one in task.get("predictions") or [] if isinstance(one, dict)]
    if len(made) > 1:
        raise InputError(f"{place} has {len(made)} annotations. Keep one, or mark one as the ground truth.")
    if not made:
        return None
    results = made[0]["result"]
    # The class may be in a result of its own, with the rectangle's id.
    labels = {one.get("id"): one["value"]["labels"] for one in results if one.get("type") == "labels"}
    regions = [
        {"score": one.get("score"), "labels": labels.get(one.get("id"))} | one["value"]
        for one in results
        if one.get("type") == "videorectangle"
    ]
    return regions if regions or not results else None


def _video_name(data: Record) -> str | None:
    """The file's name, without the eight digits that an upload puts before it."""
    texts = [value for value in data.values() if isinstance(value, str)]
    address = data.get("video") or data.get("video_url") or next((text for text in texts if "/" in text), None)
    if not address:
        return None
    place = unquote(address.partition("?d=")[2] or address.partition("?")[0])  # local storage is /local-files/?d=
    return re.sub(r"^[0-9a-f]{8}-", "", Path(place).stem) if "upload/" in place else Path(place).stem


def _add_region(boxes: Collector, track: int, region: Record, size: tuple[int, int] | None) -> None:
    """An enabled key frame moves on to the next one, or stays to the video's end. A disabled one is the last seen."""
    keys = sorted(region["sequence"], key=lambda key: int(key["frame"]))
    label = str((region.get("labels") or [""])[0])
    across, down = (side / 100 for side in size or (1, 1))
    for key, following in zip_longest(keys, keys[1:]):
        frame, shape = int(key["frame"]), _shape(key)
        shapes = [(frame, shape)]
        if key.get("enabled", True):
            stop = int(following["frame"]) if following else int(region.get("framesCount") or 0) + 1
            shapes += boxes.between(range(frame, stop), shape, _shape(following or key))
        score = next((float(place["score"]) for place in (key, region) if place.get("score") is not None), 1)
        for frame, (x, y, width, height, degrees) in shapes:
            if degrees % 360 and not size:
                raise ValueError("a turned box needs the video's size: give the video, or --image-size")
            box = x * across, y * down, (x + width) * across, (y + height) * down
            boxes.add(track, frame, track, upright(box, degrees, box[:2]), score, label)


def _shape(key: Record) -> list[float]:
    return [*(float(key[name]) for name in ("x", "y", "width", "height")), float(key.get("rotation") or 0)]
