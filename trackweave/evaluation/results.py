"""Finding and reading the result that belongs to each sequence of the truth."""

import warnings
from dataclasses import replace
from os import PathLike
from pathlib import Path

from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.evaluation.label_files import box_files, frames_in
from trackweave.evaluation.truth import Truth
from trackweave.io.boxes import BoxTable, ReadOptions, read_videos
from trackweave.io.formats.sequences import ByVideo, VideoFile, on_frames_of_source
from trackweave.io.secrets import existing
from trackweave.io.sidecar import read_sidecar

_ALWAYS_FROM_0 = ("kitti", "cvat", "bdd100k")  # so they say nothing of their user's habits


def load_results(path: str | PathLike[str], truth: Truth, first_frame: int | None = None) -> dict[str, BoxTable]:
    """Read one file, or a folder with a file for every sequence. `first_frame` is what the files count from."""
    files = _find_results(existing(path), list(truth.sequences))
    shared = len(set(files.values())) < len(files)
    results: dict[str, BoxTable] = {}
    videos: VideoFile | None = None
    for name, file in files.items():
        labels = truth.sequences[name].labels
        # A folder of labels lists only the images that have boxes.
        images = {} if labels.format == "yolo" else labels.image_names
        options = ReadOptions(first_frame, {}, labels.image_size, images, labels.image_ids)
        if not (shared and videos and videos.tables[0].video):
            videos = VideoFile(read_videos(file, **vars(options)), file)
        tables = videos.tables
        if shared and tables[0].video is None and not (tables[0].format == "coco" and _tells_apart(tables[0], labels)):
            raise InputError(f"The truth has {len(files)} sequences, so {file} must be a folder with a file for each.")
        is_bare = len(files) == len(tables) == 1 and labels.video is None  # a file of labels may be called anything
        result = on_frames_of_source(videos.pick(None if is_bare else name), options)
        results[name] = _with_sidecar(result, file)
        _require_known_start(results[name], labels)
    return results


def _tells_apart(result: BoxTable, labels: BoxTable) -> bool:
    """Whether a result is a flat list, whose rows were picked by the ids of the labels' images."""
    return bool(labels.image_ids) and not result.image_ids


def _find_results(path: Path, names: list[str]) -> dict[str, Path]:
    if not path.is_dir():
        return dict.fromkeys(names, path)
    if frames := frames_in(path):
        return dict.fromkeys(names, frames)
    files = ByVideo(box_files(path).items())
    found = {name: fitting[0] for name in names if len(fitting := files.fitting(name)) == 1}
    if missing := [name for name in names if name not in found]:
        raise InputError(
            f"{path} has no result for {', '.join(missing)[:300]}. Each sequence needs its <sequence>.txt; "
            "to score just one, give its folder as the truth."
        )
    return found


def _with_sidecar(result: BoxTable, file: Path) -> BoxTable:
    """Add what the record of our own run knows."""
    if (run := read_sidecar(file)) is None:
        return result
    if not run.get("complete", True):
        warnings.warn(f"{file} is from a run that did not finish.", TrackweaveWarning, stacklevel=3)
    if result.image_size is None and (size := (run.get("input") or {}).get("size")):
        result = result.with_size(tuple(size))
    names = run.get("class_names")
    if result.format == "mot" and isinstance(names, dict) and names:
        result = replace(result, class_names={number: str(name) for number, name in names.items()})
    return result if result.first_frame is not None else replace(result, first_frame=1)


def _require_known_start(result: BoxTable, labels: BoxTable) -> None:
    """A result without a frame 0 may still count from 0, as its truth does, and would then be scored a frame off."""
    doubtful = labels.first_frame == 0 and labels.format not in _ALWAYS_FROM_0 and result.first_frame is None
    if doubtful and 0 < result.last_frame < labels.last_frame:
        raise InputError(
            f"{labels.source} counts frames from 0, and {result.source} could count from 0 or 1. "
            "Say which with --first-frame."
        )
