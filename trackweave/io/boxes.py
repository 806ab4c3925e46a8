"""Reads detections, labels and results from any supported format into a `BoxTable`."""

import pkgutil
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from trackweave.core.errors import InputError, nearest
from trackweave.io.box_table import BoxTable, ReadOptions
from trackweave.io.formats.classes import find_class_names
from trackweave.io.formats.text import TextTable, is_number
from trackweave.io.formats.yolo import is_yolo

__all__ = ["BoxTable", "ReadOptions", "detect_format", "read_boxes"]

_READERS = {
    "mot": "trackweave.io.formats.mot:read_mot",
    "csv": "trackweave.io.formats.named:read_csv",
    "jsonl": "trackweave.io.formats.json_lines:read_json_lines",
    "kitti": "trackweave.io.formats.kitti:read_kitti",
    "cvat": "trackweave.io.formats.cvat:read_cvat",
    "coco": "trackweave.io.formats.coco:read_coco",
    "yolo": "trackweave.io.formats.yolo:read_yolo",
}
_FORMAT_OF_SUFFIX = {"json": "coco", "ndjson": "jsonl", "zip": "cvat"}


def read_boxes(path: str | PathLike[str], format: str | None = None, **options: Any) -> BoxTable:
    """Read a file of boxes, or a folder of YOLO files, with the class names and `<name>.emb.npy` beside it.

    The format is detected unless named. `options` are the fields of `ReadOptions`.
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    format = format.lower() if format else detect_format(path)
    if format not in _READERS:
        raise InputError(f"There is no box format '{format}'. {nearest(format, _READERS)}")
    options["class_names"] = options.get("class_names") or find_class_names(path)
    table = pkgutil.resolve_name(_READERS[format])(path, ReadOptions(**options))
    embeddings = path.parent / f"{path.stem}.emb.npy"
    if embeddings.is_file() and path.is_file():
        table = replace(table, embeddings=_read_embeddings(embeddings, table))
    return replace(table, format=format)


def detect_format(path: Path) -> str:
    """Name a file's format from its suffix or, for a table of text, from its header and first row."""
    if path.is_dir():
        return "yolo"
    suffix = path.suffix[1:].lower()
    named = _FORMAT_OF_SUFFIX.get(suffix, suffix)
    if named in _READERS and named != "csv":  # MOTChallenge text is often saved as .csv
        return named
    text = TextTable.survey(path)
    if text.width >= 17 and not is_number(text.first_row[2]) and all(map(is_number, text.first_row[3:])):
        return "kitti"
    if text.header:
        return "csv"
    return "yolo" if is_yolo(text) else "mot"


def _read_embeddings(path: Path, table: BoxTable) -> np.ndarray:
    try:
        embeddings = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, SyntaxError) as error:
        raise InputError(f"{path} is not a NumPy array of numbers: {error}") from None
    if embeddings.ndim != 2 or len(embeddings) != len(table) or embeddings.dtype.kind not in "fiu":
        raise InputError(
            f"{path} holds {embeddings.dtype} values of shape {embeddings.shape}, "
            f"but needs one row of numbers for each of the {len(table)} boxes in {table.source}."
        )
    if (table.lines[1:] > table.lines[:-1]).all():
        return np.asarray(embeddings)
    return embeddings[table.lines.argsort(kind="stable").argsort()]
