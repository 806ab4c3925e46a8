"""JSON Lines: one object a box, with the keys of our CSV's header."""

import json
from array import array
from pathlib import Path

import numpy as np

from trackweave.core.errors import InputError
from trackweave.io.box_table import BoxTable, ReadOptions
from trackweave.io.formats.printing import print_rows
from trackweave.io.formats.sequences import split_videos
from trackweave.io.formats.text import open_text
from trackweave.io.results import RESULT_COLUMNS, ResultWriter

_DEFAULTS = {"id": -1, "score": 1, "class": -1}
_NUMERIC_KEYS = RESULT_COLUMNS[:8]


def read_json_lines(path: Path, options: ReadOptions) -> list[BoxTable]:
    """JSON Lines, one object a box."""
    values, lines, class_names = array("d"), array("q"), dict(options.class_names)
    videos: dict[str, int] = {}
    video_of_line = array("q")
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
    )
    return split_videos(whole, list(videos), np.asarray(video_of_line)[np.searchsorted(lines, whole.lines)])


class JsonLinesWriter(ResultWriter):
    """JSON Lines, one object a box."""

    suffix = ".jsonl"
    merges = True

    def encode(self, frames: np.ndarray, rows: np.ndarray) -> bytes:
        columns = self.result_columns(frames, rows, json.dumps)
        parts = [part for key, column in columns.items() for part in (", ", f'"{key}": ', column)]
        return print_rows(["{", *parts[1:], "}\n"])
