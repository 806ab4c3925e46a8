"""MOTS text, of MOTS20 and KITTI MOTS: frame, id, class, the image's height and width, and a mask in COCO's RLE."""

import re
from pathlib import Path

import numpy as np

from trackweave.io.box_table import BoxTable, ReadOptions, shape_columns
from trackweave.io.formats.documents import naming_faults
from trackweave.io.formats.text import is_number, open_text
from trackweave.io.masks import StoredMask, checked_size

_ROW = re.compile(r"\s*(\d+)\s+(-?\d+)\s+(\d+)\s+(\d+)\s+(\d+)\s+([0-o]+)\s*")
_CLASSES = {1: "car", 2: "pedestrian", 10: "ignored region"}
_IGNORED = 10
_ENOUGH_TO_TELL = 1000  # characters


def is_mots(path: Path) -> bool:
    with open_text(path) as file:
        row = _ROW.fullmatch(file.read(_ENOUGH_TO_TELL).lstrip().partition("\n")[0])
    return row is not None and not is_number(row[6])


def read_mots(path: Path, options: ReadOptions) -> BoxTable:
    """MOTS text: a mask a line, from which its box follows."""
    rows, masks = [], []
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if line.isspace():
                continue
            with naming_faults(f"{path}, line {number}"):
                if not (cells := _ROW.fullmatch(line)):
                    raise ValueError(f"expected frame, id, class, height, width and RLE, not {line.strip()[:60]!r}")
                frame, track, label, height, width = map(float, cells.groups()[:5])
                masks.append(StoredMask(cells[6], size=checked_size(width, height)))
                rows.append([number, frame, track, *masks[-1].box(), label != _IGNORED, label])
    values = np.array(rows, float).reshape(-1, 9)
    return BoxTable.from_columns(
        values[:, 1],
        values[:, 2],
        values[:, 3:],
        values[:, 0].astype(np.int64),
        options.first_frame,
        class_names=options.class_names or _CLASSES,
        source=str(path),
        **shape_columns(len(masks), masks=dict(enumerate(masks))),
    )
