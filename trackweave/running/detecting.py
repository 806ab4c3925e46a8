"""Finding and reading a sequence's file of detections."""

import glob
import weakref
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from trackweave.core.errors import InputError
from trackweave.io.boxes import BoxTable, ReadOptions, detect_format, read_videos
from trackweave.io.formats.sequences import VideoFile, on_frames_of_source
from trackweave.io.formats.yolo import holds_frames
from trackweave.io.frames import DEFAULT_FPS
from trackweave.io.images import list_folder
from trackweave.io.secrets import shown
from trackweave.io.sources import Clip, holds_boxes, is_sequence_folder
from trackweave.running.settings import Settings

SHORTEST_FRAME_MS = 8  # at 120 fps
FEWEST_STEPS = 4  # to tell times from frames

_last_read: dict[int, tuple[object, VideoFile]] = {}  # by the id of a job's settings, for as long as those live


def with_detections(sequence: Clip, settings: Settings) -> Clip:
    """The sequence with the file of detections that these settings choose for it, or none."""
    if path := _given_path(settings):
        found = _locate(path, sequence)
        if found.is_dir() and not settings.detections_format and _holds_other_boxes(found):
            raise InputError(f"{found} holds neither {sequence.name}.txt, for {sequence.origin}, nor YOLO labels")
        return replace(sequence, detections=found)
    first, *others = settings.recipe.of_kind("detector")
    return replace(sequence, detections=None) if others or (settings.own_detector and first.use != "file") else sequence


def _given_path(settings: Settings) -> Path | None:
    detector, *others = settings.recipe.of_kind("detector")
    path = settings.detections or (detector.use == "file" and not others and detector.parameters["path"])
    return Path(path).expanduser() if path else None


def _locate(path: Path, sequence: Clip) -> Path:
    places = [path]
    if sequence.folder:
        # From inside another sequence's folder, det/det.txt is still each sequence's own.
        inside_first = sequence.among > 1 or is_sequence_folder(Path())
        places.insert(0 if inside_first else 1, sequence.folder / path)
    files = sorted(filter(holds_boxes, path.glob(f"{glob.escape(sequence.name)}.*")))
    named = [*(file for file in files if file.stem == sequence.name), path / sequence.name]
    if found := next(filter(Path.exists, [*named, *places]), None):
        return found
    tried = dict.fromkeys(places) if shown(path) == str(path) else [shown(path)]
    raise InputError(f"there are no detections at {' or '.join(map(str, tried))}")


def _holds_other_boxes(folder: Path) -> bool:
    """Whether a folder that would be read as YOLO labels has only files of another format."""
    files = (file for file in list_folder(folder) if holds_boxes(file) and file.name != "classes.txt")
    formats = (detect_format(file) for file in files if file.stat().st_size)
    return next(formats, "yolo") != "yolo" and "yolo" not in formats and not holds_frames(folder)


def doubts(table: BoxTable, settings: Settings) -> Iterator[str]:
    """Say why a run on a file of detections may not have given what was asked for."""
    detector = settings.recipe.of_kind("detector")[0]
    if settings.detector_changes and detector.use != "file":
        yield (
            f"{', '.join(settings.detector_changes)} had no effect, because the detections came from a file. "
            f"To run the detector instead, pass --detector {detector.use}."
        )
    for name, column in (("masks", table.masks), ("oriented", table.corners)):
        if column is not None and name not in table.field_names:
            yield f"{table.source}: the field '{name}' needs the image's size. Give the video or images as the source."
    if not len(table):
        yield f"{table.source} holds no detections"


def read_detections(path: Path, sequence: Clip, settings: Settings) -> BoxTable:
    """Read a sequence's boxes, and refuse those of another sequence and those that are not numbered by frame."""
    options = replace(sequence.read_options, first_frame=settings.first_frame)
    videos = _videos_in(path, options, settings)
    wanted = next(filter(videos.fitting, sequence.aliases), sequence.name)
    is_just_boxes = len(videos.tables) == sequence.among == 1 and not (sequence.footage or sequence.folder)
    table = on_frames_of_source(videos.pick(None if is_just_boxes else wanted), options)
    _refuse_shared(table, path, sequence, settings)
    _refuse_times(table, sequence, settings)
    return table


def _videos_in(path: Path, options: ReadOptions, settings: Settings) -> VideoFile:
    """A file that holds several videos is read once, and not again for each of them."""
    job, reading = id(settings), (path, options.class_names, options.image_size)
    if job in _last_read and _last_read[job][0] == reading:
        return _last_read[job][1]
    videos = VideoFile(read_videos(path, settings.detections_format, **vars(options)), path)
    if len(videos.tables) > 1:
        _last_read[job] = reading, videos
        weakref.finalize(settings, _last_read.pop, job, None)
    return videos


def _refuse_shared(table: BoxTable, path: Path, sequence: Clip, settings: Settings) -> None:
    """One file serves several sequences only by naming them, as its videos or in its images' names."""
    is_own = sequence.folder is not None and not path.is_absolute() and sequence.folder / path == path
    if sequence.among == 1 or path != _given_path(settings) or is_own or table.video is not None:
        return
    if not (table.image_names and all(sequence.name in name for name in table.image_names.values())):
        raise InputError(
            f"{path} cannot be the detections of {sequence.among} sequences. Give a path inside each sequence's "
            "folder, or a folder with a file named after each."
        )


def _refuse_times(table: BoxTable, sequence: Clip, settings: Settings) -> None:
    """Milliseconds in the frame column would put seconds between frames, and break every track."""
    steps = np.diff(table.frames)
    steps = steps[steps > 0]
    if len(steps) < FEWEST_STEPS or np.median(steps) < SHORTEST_FRAME_MS:
        return
    step = int(np.percentile(steps, 25, method="lower"))  # some frames have no boxes
    if sequence.length:
        are_times = table.last_frame > 2 * sequence.length
        ending = f"{sequence.origin} has {sequence.length} frames"
    else:
        is_uneven = (steps % step).any() and (abs(steps - step) <= max(step // 10, 1)).mean() > 0.5  # 33, 34, 33
        are_stated = settings.first_frame is not None or settings.detect_every > 1
        are_times = (is_uneven or step > max(sequence.fps, DEFAULT_FPS)) and not are_stated
        ending = f"if they are frames, say so with --first-frame {int(table.first_frame != 0)}"
    if are_times and step >= SHORTEST_FRAME_MS:
        sample = ", ".join(map(str, np.unique(table.frames)[:4] - (table.first_frame == 0)))
        raise InputError(
            f"{table.source}: the frames {sample}... look like times in milliseconds. "
            f"Replace them by frame numbers (time × frame rate / 1000, rounded); {ending}."
        )
