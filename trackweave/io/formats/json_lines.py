"""JSON Lines: one object a box, with the keys of our CSV's header and then its fields."""

import json
from array import array
from pathlib import Path
from typing import Any

import numpy as np

from trackweave.core.data.fields import LARGE_ROW
from trackweave.core.data.shapes import FORMS, is_shape, shape_of, standard
from trackweave.core.data.tracks import Tracks
from trackweave.core.errors import InputError
from trackweave.io.box_table import BoxTable, ReadOptions, shape_columns
from trackweave.io.formats.documents import naming_faults
from trackweave.io.formats.printing import DECIMALS, print_position, print_rows
from trackweave.io.formats.sequences import split_videos
from trackweave.io.formats.text import open_text
from trackweave.io.masks import StoredMask, coco_run_lengths
from trackweave.io.results import RESULT_COLUMNS, ResultWriter

_DEFAULTS = {"id": -1, "score": 1, "class": -1}
_NUMERIC_KEYS = RESULT_COLUMNS[:8]
_UNWRITTEN = ("embeddings", "class_name", "detection_index")  # too long to read, or there already


def read_json_lines(path: Path, options: ReadOptions) -> list[BoxTable]:
    """JSON Lines, one object a box."""
    values, lines, class_names = array("d"), array("q"), dict(options.class_names)
    videos: dict[str, int] = {}
    video_of_line = array("q")
    shapes: dict[str, dict[int, Any]] = {"masks": {}, "keypoints": {}, "oriented": {}}
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if line.isspace():
                continue
            try:
                box = _DEFAULTS | json.loads(line)
                values.extend([box[key] for key in _NUMERIC_KEYS])
                if box.get("class_name") and box["class"] >= 0:
                    class_names[int(box["class"])] = str(box["class_name"])
            except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
                raise InputError(
                    f"{path}, line {number}: expected a JSON object with the numbers frame, x1, y1, x2, y2 "
                    f"and optionally id, score and class, not {line.strip()[:80]!r}."
                ) from None
            for name, column in shapes.items():
                if box.get(name):
                    with naming_faults(f"{path}, line {number}, {name}"):
                        column[len(lines)] = _read_shape(name, box[name])
            lines.append(number)
            video_of_line.append(videos.setdefault(str(box.get("sequence", box.get("video", ""))), len(videos)))
    rows = np.frombuffer(values).reshape(-1, len(_NUMERIC_KEYS))
    whole = BoxTable.from_columns(
        rows[:, 0],
        rows[:, 1],
        rows[:, 2:],
        np.array(lines),
        options.first_frame,
        class_names=class_names,
        source=str(path),
        **shape_columns(len(lines), **shapes),
    )
    return split_videos(whole, list(videos), np.asarray(video_of_line)[np.searchsorted(lines, whole.lines)])


def _read_shape(name: str, value: Any) -> Any:
    if name == "masks":
        return StoredMask.from_coco(value)
    if not is_shape(name, shape := np.array([value], float)):
        raise ValueError(f"expected one row of {FORMS[name]}")
    return standard(name, shape)[0]


class JsonLinesWriter(ResultWriter):
    """JSON Lines, one object a box."""

    suffix = ".jsonl"
    merges = True

    def keep(self, tracks: Tracks) -> list[str] | None:
        """Each row's fields as text, so that no mask waits in the batch."""
        names = [name for name in tracks.fields if name not in _UNWRITTEN]
        return [_spell_fields(tracks, names, row) for row in range(len(tracks))] if names else None

    def encode(self, frames: np.ndarray, rows: np.ndarray) -> bytes:
        columns = self.result_columns(frames, rows, json.dumps)
        parts = [part for key, column in columns.items() for part in (", ", f'"{key}": ', column)]
        if any(frame.kept for frame in self.batch):
            parts.append(np.array([text for frame in self.batch for text in frame.kept or [""] * len(frame.rows)], "S"))
        return print_rows(["{", *parts[1:], "}\n"])


def _spell_fields(tracks: Tracks, names: list[str], row: int) -> str:
    values: dict[str, Any] = {}
    for name in names:
        key = f"field_{name}" if name in (*RESULT_COLUMNS, "sequence", "video") else name
        value: Any = tracks.fields.row(name, row)
        if name == "masks" and (mask := shape_of(tracks.fields, name, row)) is not None:
            values[key] = coco_run_lengths(mask) if mask.any() else None
        elif name == "ground" and np.shape(value) == (2,) and value.dtype.kind == "f" and np.isfinite(value).all():
            values[key] = [float(print_position(one)) for one in value]
        elif getattr(value, "nbytes", 0) <= LARGE_ROW:
            values[key] = _plain(value)
    return "".join(f", {json.dumps(key)}: {json.dumps(value, default=str)}" for key, value in values.items())


def _plain(value: Any) -> Any:
    """JSON has no NaN, so a number that is not finite becomes null, as does a whole array of them."""
    if isinstance(value, float | np.ndarray | np.generic) and (array := np.asarray(value)).dtype.kind == "f":
        is_finite = np.isfinite(array)
        if not (count := np.count_nonzero(is_finite)):
            return None
        rounded = array.astype(float).round(DECIMALS)
        return (rounded if count == array.size else np.where(is_finite, rounded, np.array(None))).tolist()
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
