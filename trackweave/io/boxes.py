"""Reads detections, labels and results from any supported format into a `BoxTable`."""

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
from trackweave.io.formats.text import TextTable, is_number
from trackweave.io.formats.yolo import is_yolo

__all__ = ["BoxTable", "ReadOptions", "detect_format", "read_boxes"]


def read_boxes(path: str | PathLike[str], format: str | None = None, **options: Any) -> BoxTable:
    """Read a file of boxes, or a folder of YOLO files, with the class names and `<name>.emb.npy` beside it.

    The format is detected unless named. `options` are the fields of `ReadOptions`.
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    format = format.lower() if format else detect_format(path)
    options["class_names"] = options.get("class_names") or find_class_names(path)
    table = find_format("reader", format)(path, ReadOptions(**options))
    if not isinstance(table, BoxTable):
        raise PluginError(f"The reader '{format}' gave a {type(table).__name__}, not a BoxTable.")
    embeddings = path.parent / f"{path.stem}.emb.npy"
    if embeddings.is_file() and path.is_file():
        table = replace(table, embeddings=_read_embeddings(embeddings, table))
    return replace(table, format=format)


def detect_format(path: Path) -> str:
    """Name a file's format from its suffix or, for a table of text, from its header and first row."""
    if path.is_dir():
        return "yolo"
    named = format_of_suffix("reader", path)
    if named and named not in ("mot", "csv"):  # .txt and .csv say nothing of the columns
        return named
    text = TextTable.survey(path)
    if text.width >= 17 and not is_number(text.first_row[2]) and all(map(is_number, text.first_row[3:])):
        return "kitti"
    if text.header and not is_motchallenge_header(text.header):
        return "csv"
    return "yolo" if is_yolo(text) else "mot"


def _read_embeddings(path: Path, table: BoxTable) -> np.ndarray:
    try:
        embeddings = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, OverflowError, SyntaxError, TokenError) as error:
        raise InputError(f"{path} is not a NumPy array of numbers: {error}") from None
    if embeddings.ndim != 2 or len(embeddings) != len(table) or embeddings.dtype.kind not in "fiu":
        raise InputError(
            f"{path} holds {embeddings.dtype} values of shape {embeddings.shape}, "
            f"but needs one row of numbers for each of the {len(table)} boxes in {table.source}."
        )
    if (table.lines[1:] > table.lines[:-1]).all():
        return np.asarray(embeddings)
    return embeddings[table.lines.argsort(kind="stable").argsort()]
