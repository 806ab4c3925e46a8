"""CVAT's own XML: "CVAT for video 1.1", with a `track` for each object, and "CVAT for images 1.1"."""

import re
import warnings
from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path
from xml.etree.ElementTree import Element

from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.io.box_table import BoxTable, ReadOptions
from trackweave.io.formats.documents import Collector, load_xml, naming_faults, upright

_OTHER_SHAPES = ("polygon", "polyline", "points", "ellipse", "cuboid", "mask", "skeleton")


def read_cvat_xml(path: Path, options: ReadOptions) -> BoxTable:
    root = load_xml(path)
    if root.tag != "annotations":
        raise InputError(f"{path} starts with <{root.tag}>, but CVAT's XML starts with <annotations>.")
    if len(tasks := root.findall("meta/project/tasks/task")) > 1:
        raise InputError(f"{path} is a project of {len(tasks)} tasks. Export each task on its own.")
    if others := [shape for shape in _OTHER_SHAPES if root.find(f"*/{shape}") is not None]:
        warnings.warn(f"{path}: only boxes are read, not: {', '.join(others)}.", TrackweaveWarning, stacklevel=2)
    with naming_faults(f"{path}, <meta>"):
        labelled, size = _labelled_frames(root), root.find("meta//original_size")
        image_size = None if size is None else (int(size.findtext("width", "")), int(size.findtext("height", "")))

    tracks, images = root.findall("track"), root.findall("image")
    boxes, image_names = Collector(path, "<track>" if tracks else "<image>"), {}
    for number, track in enumerate(tracks, 1):
        with naming_faults(f"{path}, <track> {number}"):
            _add_track(boxes, number, track, labelled)
    for number, image in enumerate(images, 1):
        with naming_faults(f"{path}, <image> {number}"):
            frame = int(image.attrib["id"])
            image_names[frame + 1] = image.get("name", "")
            for box in image.findall("box"):
                _add(boxes, number, frame, _attributes(box).get("track_id"), _shape(box), box, box.attrib["label"])
    labels = [name.text or "" for name in root.findall("meta//labels/label/name")]
    return boxes.table(
        0,
        dict(enumerate(labels, 1)) or options.class_names,  # from 1, as in CVAT's MOT export
        video=root.findtext("meta//source") or None,
        image_size=image_size,
        image_names=image_names,
        labelled=labelled and range(labelled.start + 1, labelled.stop + 1, labelled.step),
    )


def _labelled_frames(root: Element) -> range | None:
    """The frames of the video that the task or job showed, counted from 0."""
    if not (stop := root.findtext("meta//stop_frame")):
        return None
    step = re.search(r"step\s*=\s*(\d+)", root.findtext("meta//frame_filter", ""))
    return range(int(root.findtext("meta//start_frame") or 0), int(stop) + 1, int(step[1]) if step else 1)


def _add_track(boxes: Collector, number: int, track: Element, labelled: range | None) -> None:
    """An export lists the frames between key frames too. A track of key frames alone is filled as CVAT would."""
    listed = sorted(track.findall("box"), key=lambda box: int(box.attrib["frame"]))
    only_keys = all(box.get("keyframe") == "1" for box in listed)
    for box, following in zip_longest(listed, listed[1:]):
        if box.get("outside") == "1":
            continue
        frame, shape = int(box.attrib["frame"]), _shape(box)
        shapes, step = [(frame, shape)], labelled.step if labelled else 1
        if only_keys and following is not None:
            shapes += boxes.between(range(frame, int(following.attrib["frame"]), step), shape, _shape(following))
        elif only_keys and labelled:
            shapes += boxes.between(range(frame, labelled.stop, step), shape, shape)
        for frame, shape in shapes:
            _add(boxes, number, frame, track.attrib["id"], shape, box, track.attrib["label"])


def _add(boxes: Collector, line: int, frame: int, track: object, shape: list[float], box: Element, label: str) -> None:
    x1, y1, x2, y2, degrees = shape
    attributes = _attributes(box)
    score = box.get("score") or attributes.get("score") or attributes.get("confidence") or 1
    ignored = any(attributes.get(key, "").lower() == "true" for key in ("ignored", "ignore", "crowd"))
    corners = upright(shape[:4], degrees, ((x1 + x2) / 2, (y1 + y2) / 2))
    boxes.add(line, frame, track, corners, 0 if ignored else float(score), label)


def _shape(box: Element) -> list[float]:
    return [*(float(box.attrib[key]) for key in ("xtl", "ytl", "xbr", "ybr")), float(box.get("rotation", 0))]


def _attributes(box: Element) -> Mapping[str, str]:
    return {child.get("name", "").lower(): child.text for child in box.findall("attribute") if child.text}
