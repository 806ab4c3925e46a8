"""YOLO text, one file an image: class, centre and size as fractions of the image, then maybe a score and an id."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from trackweave.core.errors import InputError
from trackweave.io.box_table import BoxTable, ReadOptions
from trackweave.io.formats.mot import sizes_to_corners
from trackweave.io.formats.text import TextTable, is_number, open_text
from trackweave.io.images import list_folder

_LARGEST_FRACTION = 2  # boxes may leave the image, but pixels are far larger
_NUMBERED_STEM = re.compile(r"(.*?)([0-9]{1,15})")


def read_yolo(path: Path, options: ReadOptions) -> BoxTable:
    """YOLO text: a folder of frames, or one file as frame 1. Without an image size the boxes stay fractions."""
    if path.is_dir():
        files = label_files(path)
        frames, first_frame = _number_files(files, path, options)
    else:
        files, frames, first_frame = [path], [1], 1
    parsed = [_read_file(file) for file in files]
    rows = np.concatenate([np.empty((0, 7)), *(rows for rows, _ in parsed)])
    lines = np.concatenate([np.empty(0, int), *(lines for _, lines in parsed)])
    ids, scores = _ids_and_scores(rows[:, 5], rows[:, 6], path)
    detections = np.column_stack([rows[:, 1:5], scores, rows[:, 0]])
    sizes_to_corners(detections, centred=True)
    detections[:, :4] *= np.tile(options.image_size or (1, 1), 2)
    table = BoxTable.from_columns(
        np.repeat(frames, [len(lines) for _, lines in parsed]),
        ids,
        detections,
        lines,
        first_frame,
        class_names=options.class_names,
        source=str(path),
    )
    shift = 0 if first_frame is None else 1 - first_frame
    return replace(table, image_names={frame + shift: file.name for frame, file in zip(frames, files, strict=True)})


def label_files(folder: Path) -> list[Path]:
    return [file for file in list_folder(folder) if file.suffix.lower() == ".txt" and file.name != "classes.txt"]


def is_yolo(text: TextTable) -> bool:
    """Whether the first row is a class and four fractions, rather than a frame, an id and a box."""
    if text.separator is not None or not 5 <= text.width <= 7 or not all(map(is_number, text.first_row)):
        return False
    box = [float(cell.replace(",", ".")) for cell in text.first_row[1:5]]
    return all(0 <= value <= 1 for value in box) and (text.width == 5 or 0 < box[0] < 1)


def _number_files(files: Sequence[Path], folder: Path, options: ReadOptions) -> tuple[list[int], int | None]:
    """Each file's frame, and the number that they count from. A frame without boxes has no file."""
    if not files:
        raise InputError(f"{folder} holds no .txt files of YOLO boxes.")
    known = {Path(name).stem: frame for frame, name in options.image_names.items()}
    if all(file.stem in known for file in files):
        return [known[file.stem] for file in files], 1
    videos: dict[str, dict[int, Path]] = {}
    for file in files:
        match = _NUMBERED_STEM.fullmatch(file.stem)
        if not match or videos.setdefault(match[1], {}).setdefault(int(match[2]), file) != file:
            raise InputError(f"{file} is named after neither an image of the source nor a frame, as clip_12.txt is.")
    if len(videos) > 1:
        raise InputError(f"{folder} mixes the frames of several videos: {', '.join(videos)[:200]}. Keep one a folder.")
    frames = list(next(iter(videos.values())))
    return frames, 0 if options.first_frame is None and 0 in frames else options.first_frame


def _read_file(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Seven columns, NaN where a row is shorter, and line numbers. Ultralytics gives no id to an untracked box."""
    rows, lines = [], []
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            cells = line.split()
            if not cells or cells[0].startswith("#"):
                continue
            if not 5 <= len(cells) <= 7 or not all(is_number(cell) and "," not in cell for cell in cells):
                raise InputError(
                    f"{path}, line {number}: expected class, centre x, centre y, width, height and optionally "
                    f"a score and an id, between spaces, not {line.strip()[:60]!r}."
                )
            row = [float(cell) for cell in cells]
            if max(row[1:5]) > _LARGEST_FRACTION:
                raise InputError(f"{path}, line {number}: YOLO boxes are fractions of the image, but these are pixels.")
            rows.append(row + [np.nan] * (7 - len(row)))
            lines.append(number)
    return np.array(rows).reshape(-1, 7), np.array(lines, int)


def _ids_and_scores(sixth: np.ndarray, seventh: np.ndarray, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The sixth column is a score, unless it is the last and holds only whole numbers."""
    given = sixth[~np.isnan(sixth)]
    if np.isnan(seventh).all() and (given == np.floor(given)).all() and (given > 1).any():
        return np.nan_to_num(sixth, nan=-1), np.ones(len(sixth))
    if (given > 1).any():
        raise InputError(f"{path}: the sixth column holds neither scores from 0 to 1 nor whole ids.")
    return np.nan_to_num(seventh, nan=-1), np.nan_to_num(sixth, nan=1)
