"""YOLO text, one file an image: class, centre and size as fractions of the image, then maybe a score and an id.

JDE and FairMOT write the same with the id after the class. `yolo_shapes` has the rows of other tasks.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from trackweave.core.errors import InputError
from trackweave.io.box_table import LARGEST_FRACTION, BoxTable, ReadOptions
from trackweave.io.formats.mot import sizes_to_corners
from trackweave.io.formats.sequences import NUMBERED_STEM, frames_by_stem, warn_of_absent_images
from trackweave.io.formats.text import TextTable, is_number, open_text
from trackweave.io.formats.yolo_shapes import LAYOUTS, OddRowError, Split, split_rows, task_of
from trackweave.io.images import list_folder


def read_yolo(path: Path, options: ReadOptions, task: str | None = None) -> BoxTable:
    """YOLO text: a folder of frames, or one file as frame 1. Without an image size the boxes stay fractions."""
    if path.is_dir():
        files, frames, first_frame = _number_files(label_files(path), path, options)
    else:
        files, frames, first_frame = [path], [1], 1
    parsed = [_read_file(file) for file in files]
    places = [(file, line) for file, own in zip(files, parsed, strict=True) for line in own]
    rows, shapes = _split([row for own in parsed for row in own.values()], places, task)
    lines = np.array([line for _, line in places], int)
    if not shapes and _has_ids_second(rows):
        ids, boxes, scores = rows[:, 1], rows[:, 2:6], np.nan_to_num(rows[:, 6], nan=1)
    else:
        _refuse_pixels(rows, places)
        boxes, (ids, scores) = rows[:, 1:5], _ids_and_scores(rows[:, 5], rows[:, 6], path)
    detections = np.column_stack([boxes, scores, rows[:, 0]])
    sizes_to_corners(detections, centred=True)
    table = BoxTable.from_columns(
        np.repeat(frames, [len(own) for own in parsed]),
        ids,
        detections,
        lines,
        first_frame,
        class_names=options.class_names,
        source=str(path),
        fractional=not (boxes > LARGEST_FRACTION).any(),
        **shapes,
    )
    shift = 0 if first_frame is None else 1 - first_frame
    return replace(table, image_names={frame + shift: file.name for frame, file in zip(frames, files, strict=True)})


def read_yolo_segment(path: Path, options: ReadOptions) -> BoxTable:
    """YOLO text whose rows are polygons."""
    return read_yolo(path, options, "segment")


def read_yolo_pose(path: Path, options: ReadOptions) -> BoxTable:
    """YOLO text whose rows are boxes with keypoints."""
    return read_yolo(path, options, "pose")


def read_yolo_obb(path: Path, options: ReadOptions) -> BoxTable:
    """YOLO text whose rows are rotated boxes."""
    return read_yolo(path, options, "obb")


def _split(rows: list[np.ndarray], places: Sequence[tuple[Path, int]], task: str | None) -> Split:
    task = task or task_of(rows)
    try:
        return split_rows(rows, task)
    except OddRowError as error:
        (file, line), row = places[error.args[0]], rows[error.args[0]]
        raise InputError(
            f"{file}, line {line}: expected {LAYOUTS[task]} and optionally a score and an id, not {len(row)} numbers."
        ) from None


def holds_frames(folder: Path) -> bool:
    """Whether a folder's files of text are the frames of one sequence, rather than a sequence each."""
    files = label_files(folder)
    if not (sample := max(files, key=lambda file: file.stat().st_size, default=None)):
        return False
    try:
        if is_yolo(TextTable.survey(sample)):
            return True
        rows, _ = split_rows(list(_read_file(sample).values()), "detect")
    except (InputError, OddRowError):
        return False
    # JDE's rows look like MOTChallenge's, but a frame holds an id once, where a sequence holds it again and again.
    ids = rows[rows[:, 1] >= 0, 1]
    is_one_frame = len(set(ids)) == len(ids) if len(ids) else len(set(rows[:, 0])) == 1
    return _has_ids_second(rows) and is_one_frame and all(NUMBERED_STEM.fullmatch(file.stem) for file in files)


def _has_ids_second(rows: np.ndarray) -> bool:
    if not len(rows) or np.isnan(rows[:, 5]).any() or (rows[:, 1] != np.floor(rows[:, 1])).any():
        return False
    return bool(rows[:, 2:6].max() <= LARGEST_FRACTION or rows[:, 5].max() > 1)  # not pixels followed by a score


def _refuse_pixels(rows: np.ndarray, places: Sequence[tuple[Path, int]]) -> None:
    for row in np.nonzero(rows[:, 1:5] > LARGEST_FRACTION)[0].tolist():
        file, line = places[row]
        raise InputError(f"{file}, line {line}: YOLO boxes are fractions of the image, but these are pixels.")


def label_files(folder: Path) -> list[Path]:
    return [file for file in list_folder(folder) if file.suffix.lower() == ".txt" and file.name != "classes.txt"]


def is_yolo(text: TextTable) -> bool:
    """Whether the first row is a class and four fractions, rather than a frame, an id and a box."""
    if text.separator is not None or text.width < 5 or not all(map(is_number, text.first_row)):
        return False
    box = [float(cell.replace(",", ".")) for cell in text.first_row[1:5]]
    if text.width > 7:  # corners may lie on the image's border or beyond it, where MOTChallenge has a whole id
        return all(-1 < value < LARGEST_FRACTION for value in box) and (box[0] % 1 != 0 or text.width > 10)
    return all(0 <= value <= 1 for value in box) and (text.width == 5 or 0 < box[0] < 1)


def _number_files(files: list[Path], folder: Path, options: ReadOptions) -> tuple[list[Path], list[int], int | None]:
    """The files that are frames, their frames, and the number that those count from. An empty frame has no file."""
    if not files:
        raise InputError(f"{folder} holds no .txt files of YOLO boxes.")
    known = frames_by_stem(options)
    if named := [file for file in files if file.stem in known]:
        warn_of_absent_images(folder, [file.stem for file in files if file.stem not in known])
        return named, [known[file.stem] for file in named], 1
    videos: dict[str, dict[int, Path]] = {}
    for file in files:
        match = NUMBERED_STEM.fullmatch(file.stem)
        if not match or videos.setdefault(match[1], {}).setdefault(int(match[2]), file) != file:
            raise InputError(f"{file} is named after neither an image of the source nor a frame, as clip_12.txt is.")
    if len(videos) > 1:
        raise InputError(f"{folder} mixes the frames of several videos: {', '.join(videos)[:200]}. Keep one a folder.")
    frames = list(next(iter(videos.values())))
    return files, frames, 0 if options.first_frame is None and 0 in frames else options.first_frame


def _read_file(path: Path) -> dict[int, np.ndarray]:
    """The numbers of each row, by line."""
    rows = {}
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            cells = line.split()
            if not cells or cells[0].startswith("#"):
                continue
            try:
                rows[number] = np.array(cells, float)
            except ValueError:
                raise InputError(
                    f"{path}, line {number}: expected {LAYOUTS['detect']} and optionally a score and an id, "
                    f"between spaces, not {line.strip()[:60]!r}."
                ) from None
    return rows


def _ids_and_scores(sixth: np.ndarray, seventh: np.ndarray, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The sixth column is a score, unless it is the last and holds only whole numbers."""
    given = sixth[~np.isnan(sixth)]
    if np.isnan(seventh).all() and (given == np.floor(given)).all() and (given > 1).any():
        return np.nan_to_num(sixth, nan=-1), np.ones(len(sixth))
    if (given > 1).any():
        raise InputError(f"{path}: the sixth column holds neither scores from 0 to 1 nor whole ids.")
    return np.nan_to_num(seventh, nan=-1), np.nan_to_num(sixth, nan=1)
