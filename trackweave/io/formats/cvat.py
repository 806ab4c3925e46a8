"""CVAT's zips: of its own XML, or "MOT 1.1" with `gt/gt.txt`, whose class is a line number of `gt/labels.txt`."""

import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np

from trackweave.core.errors import InputError
from trackweave.io.box_table import BoxTable, ReadOptions
from trackweave.io.formats.classes import find_class_names
from trackweave.io.formats.cvat_xml import read_cvat_xml
from trackweave.io.formats.mot import box_parts, read_mot
from trackweave.io.formats.printing import print_rows
from trackweave.io.results import ResultWriter

MAX_UNPACKED_BYTES = 500_000_000


def read_cvat(path: Path, options: ReadOptions) -> BoxTable:
    """CVAT's XML, or the zip of that or of its MOT 1.1 export."""
    if path.suffix.lower() != ".zip" and not zipfile.is_zipfile(path):
        return read_cvat_xml(path, options)
    with tempfile.TemporaryDirectory() as folder:
        boxes = _unpack(path, folder)
        read = read_cvat_xml if boxes.suffix == ".xml" else read_mot
        source = f"{path}: {boxes.relative_to(folder).as_posix()}"
        try:
            table = read(boxes, replace(options, class_names=find_class_names(boxes) or options.class_names))
        except InputError as error:
            raise InputError(str(error).replace(str(boxes), source)) from None
    return replace(table, source=source)


def _unpack(path: Path, folder: str) -> Path:
    """Extract the boxes and their labels, and return where the boxes are."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = list(map(PurePosixPath, archive.namelist()))
            found = [name for name in names if name.match("gt/gt.txt")]
            found = found or [name for name in names if name.name == "annotations.xml"]
            if len(found) != 1:
                raise InputError(
                    f"{path} holds {len(found)} files called gt/gt.txt or annotations.xml. CVAT's exports hold one."
                )
            wanted = (found[0], found[0].with_name("labels.txt"))
            members = [member for member in archive.infolist() if PurePosixPath(member.filename) in wanted]
            if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes.")
            files = [Path(archive.extract(member, folder)) for member in members]
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be read as a zip file: {error}") from None
    return next(file for file in files if file.name == found[0].name)


class CvatWriter(ResultWriter):
    """A zip for CVAT's "Upload annotations", as MOT 1.1. It has no place for scores."""

    suffix = ".zip"

    def __init__(self, stream: IO[bytes], class_names: Mapping[int, str] | None = None) -> None:
        self._archive = zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
        self._labels: dict[str, int] = {}  # only those in use, since CVAT wants each to exist in the task
        super().__init__(self._archive.open("gt/gt.txt", "w", force_zip64=True), class_names)

    def encode(self, frames: np.ndarray, rows: np.ndarray) -> bytes:
        return print_rows([*box_parts(frames, rows), ",1,", self.class_column(rows, self._label_line), ",1\n"])

    def close(self) -> None:
        with self._archive:
            with self.stream:
                super().close()
            self._archive.writestr("gt/labels.txt", "".join(f"{label}\n" for label in self._labels))

    def _label_line(self, number: int) -> str:
        return str(self._labels.setdefault(self.class_name(number), len(self._labels) + 1))
