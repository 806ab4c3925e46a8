"""BDD100K's JSON, which is Scalabel's: a list of frames, each with its video's name, its index and its labels."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from trackweave.io.box_table import BoxTable, ReadOptions
from trackweave.io.formats.documents import Collector, load_json, naming_faults

CLASSES = ("pedestrian", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle")
REGIONS = ("other person", "other vehicle", "trailer")
_INDEX_KEYS = ("frameIndex", "frame_index", "index")


def read_bdd100k(path: Path, options: ReadOptions) -> list[BoxTable]:
    """BDD100K's and Scalabel's JSON."""
    document = load_json(path)
    with naming_faults(f"{path} is not laid out as BDD100K's JSON"):
        frames = list(document["frames"] if isinstance(document, dict) else document)
    videos: dict[str | None, Collector] = defaultdict(lambda: Collector(path, "entry"))
    image_names: dict[str | None, dict[int, str]] = defaultdict(dict)
    stated = False
    for number, frame in enumerate(frames, 1):
        with naming_faults(f"{path}, entry {number}"):
            video = str(frame.get("videoName") or frame.get("video_name") or "") or None
            index = next((int(frame[key]) for key in _INDEX_KEYS if frame.get(key) is not None), None)
            stated |= index is not None
            index = len(image_names[video]) if index is None else index
            image_names[video][index + 1] = str(frame.get("name", ""))
            boxes = videos[video]
            for label in frame.get("labels") or []:
                if box := label.get("box2d"):
                    corners = [float(box[key]) for key in ("x1", "y1", "x2", "y2")]
                    boxes.add(number, index, label.get("id"), corners, _score(label), str(label.get("category") or ""))
    labels = {label for boxes in videos.values() for label in boxes.labels}
    known = options.class_names or (dict(enumerate(CLASSES + REGIONS, 1)) if labels <= {*CLASSES, *REGIONS} else {})
    return [
        videos[video].table(0, known, video=video, image_names=image_names[video], frames_stated=stated)
        for video in list(videos) or [None]
    ]


def _score(label: dict[str, Any]) -> float:
    attributes = label.get("attributes") or {}
    if any(attributes.get(key) for key in ("crowd", "Crowd", "ignored")):
        return 0
    return 1 if label.get("score") is None else float(label["score"])
