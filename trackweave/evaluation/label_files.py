"""Finding and reading the labels of a sequence or a data set."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from trackweave.core.errors import InputError
from trackweave.io.boxes import BoxTable, read_boxes, read_videos
from trackweave.io.formats.mot import as_regions
from trackweave.io.formats.sequences import VideoFile, sequence_of_file
from trackweave.io.formats.yolo import holds_frames
from trackweave.io.images import list_folder
from trackweave.io.seqinfo import SeqInfo
from trackweave.io.sources import VIDEO_SUFFIXES, holds_boxes

_LABEL_FILES = ("gt/kitti_label.txt", "gt/gt.txt")  # KITTI's own file first: only it has the DontCare regions
UAVDT_CLASSES = {1: "car", 2: "truck", 3: "bus"}

Labels = tuple[str, BoxTable, SeqInfo | None]


def read_labels(path: Path, image_size: tuple[int, int] | None) -> Iterator[Labels]:
    """Each sequence's name and labels, and its seqinfo.ini if it has a folder."""
    for name, file in _find_labels(path).items():
        info = SeqInfo(file.absolute().parents[1] / "seqinfo.ini") if file.absolute().parent.name == "gt" else None
        tables = read_videos(file, image_size=image_size or (info.size if info else None))
        if info:
            tables = [replace(VideoFile(tables, file).pick(name), video=name)]
        for table in tables:
            yield _without_video_suffix(table.video or name), _with_uavdt_files(table, file), info


def box_files(folder: Path) -> dict[str, Path]:
    """The files of boxes in a folder, and its folders with a file for each frame, by sequence name."""
    files: dict[str, Path] = {}
    for file in list_folder(folder):
        if holds_boxes(file) and file.name != "classes.txt" and ".partial" not in file.name:
            name = file.stem.removesuffix(".kitti")
            if files.setdefault(name, file) != file:
                raise InputError(f"{files[name]} and {file.name} are both for the sequence '{name}'. Keep one.")
    for child in filter(Path.is_dir, list_folder(folder)):
        if child.name not in files and (frames := frames_in(child)):
            files[child.name] = frames
    return files


def frames_in(folder: Path) -> Path | None:
    """Where a sequence has a file for each frame: in its folder or, as JDE and FairMOT keep them, in its img1."""
    return next((place for place in (folder, folder / "img1") if place.is_dir() and holds_frames(place)), None)


def _find_labels(path: Path) -> dict[str, Path]:
    if path.is_file():
        return {_uavdt_sequence(sequence_of_file(path)): path}
    if labels := _labels_in(path) or frames_in(path):
        folder = path.resolve()
        return {(folder.parent if folder.name == "img1" else folder).name: labels}
    if found := {folder.name: labels for folder in list_folder(path) if (labels := _labels_in(folder))}:
        return found
    for name, file in box_files(path / "label_02" if (path / "label_02").is_dir() else path).items():
        if not name.endswith("_gt_ignore"):
            found.setdefault(_uavdt_sequence(name) if file.is_file() else name, file)
    if not found:
        raise InputError(f"{path} holds no labels: no gt/gt.txt, no folders with one, and no <sequence>.txt.")
    return found


def _labels_in(folder: Path) -> Path | None:
    return next((folder / name for name in _LABEL_FILES if (folder / name).is_file()), None)


def _without_video_suffix(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and f"{dot}{suffix}".lower() in VIDEO_SUFFIXES else name


def _uavdt_sequence(stem: str) -> str:
    return stem.removesuffix("_gt_whole").removesuffix("_gt")


def _with_uavdt_files(labels: BoxTable, file: Path) -> BoxTable:
    """UAVDT has `NAME_gt.txt`, its regions in `NAME_gt_ignore.txt`, and `NAME_gt_whole.txt` with the class last."""
    if file.is_dir():
        return labels
    if file.stem.endswith("gt_whole") and labels.visibility is not None:
        detections = np.column_stack([labels.boxes, np.ones(len(labels)), labels.visibility])
        labels = replace(labels, detections=detections, visibility=None, class_names=UAVDT_CLASSES)
    regions = file.with_name(f"{file.stem.removesuffix('_whole')}_ignore.txt")
    if regions.is_file():
        return replace(labels, ignored=as_regions(read_boxes(regions, "mot", first_frame=labels.first_frame)))
    return labels
