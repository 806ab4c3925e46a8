"""Reads detections, labels and results from any supported format into a `BoxTable`."""

import mmap
import re
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from trackweave.core.errors import InputError, PluginError
from trackweave.io.box_table import BoxTable, ReadOptions
from trackweave.io.formats import find_format, format_of_suffix
from trackweave.io.formats.classes import find_class_names
from trackweave.io.formats.csv import is_motchallenge_header
from trackweave.io.formats.mots import is_mots
from trackweave.io.formats.sequences import VideoFile, on_frames_of_source, require_one_spelling
from trackweave.io.formats.text import TextTable, is_number
from trackweave.io.formats.yolo import is_yolo
from trackweave.io.secrets import existing

__all__ = ["BoxTable", "ReadOptions", "detect_format", "read_boxes", "read_videos"]

# Formats that share a suffix, each with what only it writes. The first of these in the file decides.
_MARKS = {
    ".json": re.compile(
        rb'(?P<bdd100k>"(box2d|videoName)"\s*:)|(?P<label_studio>"sequence"\s*:\s*\[|"from_name"\s*:)'
        rb'|(?P<coco>"(image_id|images)"\s*:)'
    ),
    ".xml": re.compile(rb"(?P<detrac><sequence\b)|(?P<cvat><annotations\b)"),
}


def read_boxes(path: str | PathLike[str], format: str | None = None, **options: Any) -> BoxTable:
    """Read a file of boxes, or a folder of YOLO files, with the class names and `<name>.emb.npy` beside it.

    The format is detected unless named. `options` are the fields of `ReadOptions`.
    """
    table = VideoFile(read_videos(path, format, **options), Path(path)).pick(options.get("sequence"))
    return on_frames_of_source(table, ReadOptions(**options))


def read_videos(path: str | PathLike[str], format: str | None = None, **options: Any) -> list[BoxTable]:
    """Read every video of a file, with its frames as the file numbers them. Most files hold one."""
    path = existing(path)
    format = re.sub("^(label|yolo)-", r"\1_", format.lower()) if format else detect_format(path)
    options["class_names"] = options.get("class_names") or find_class_names(path)
    read = find_format("reader", format)(path, ReadOptions(**options))
    tables = read if isinstance(read, list) and read else [read]
    if not all(isinstance(table, BoxTable) for table in tables):
        raise PluginError(f"The reader '{format}' gave a {type(read).__name__}, not a BoxTable.")
    require_one_spelling(tables)
    embeddings = path.parent / f"{path.stem}.emb.npy"
    if embeddings.is_file() and path.is_file():
        tables = _with_embeddings(tables, embeddings)
    return [replace(table.with_size(options.get("image_size")), format=format) for table in tables]


def detect_format(path: Path) -> str:
    """Name a file's format from its suffix or, for a table of text, from its header and first row."""
    if path.is_dir():
        return "yolo"
    named = format_of_suffix("reader", path)
    if named in ("coco", "cvat") and (marks := _MARKS.get(path.suffix.lower())) and path.stat().st_size:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return next((str(found.lastgroup) for found in marks.finditer(content)), named)
    if named and named not in ("mot", "csv"):  # .txt and .csv say nothing of the columns
        return named
    if is_mots(path):
        return "mots"
    text = TextTable.survey(path)
    if text.width >= 17 and not is_number(text.first_row[2]) and all(map(is_number, text.first_row[3:])):
        return "kitti"
    if text.header and not is_motchallenge_header(text.header):
        return "csv"
    return "yolo" if is_yolo(text) else "mot"


def _with_embeddings(tables: list[BoxTable], path: Path) -> list[BoxTable]:
    try:
        embeddings = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, OverflowError, SyntaxError, TokenError) as error:
        raise InputError(f"{path} is not a NumPy array of numbers: {error}") from None
    lines = np.concatenate([table.lines for table in tables])
    if embeddings.ndim != 2 or len(embeddings) != len(lines) or embeddings.dtype.kind not in "fiu":
        raise InputError(
            f"{path} holds {embeddings.dtype} values of shape {embeddings.shape}, "
            f"but needs one row of numbers for each of the {len(lines)} boxes in {tables[0].source}."
        )
    in_order = (lines[1:] > lines[:-1]).all()
    rows = np.asarray(embeddings) if in_order else embeddings[lines.argsort(kind="stable").argsort()]
    parts = np.split(rows, np.cumsum([len(table) for table in tables[:-1]], dtype=np.intp))
    return [replace(table, embeddings=part) for table, part in zip(tables, parts, strict=True)]
