"""Writes tracks as they come, in the format that a name or a file's suffix asks for."""

import mmap
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from trackweave.core.data.tracks import Tracks
from trackweave.core.errors import InputError
from trackweave.io.formats import find_format, format_of_suffix
from trackweave.io.formats.printing import print_number

RESULT_COLUMNS = ("frame", "id", "x1", "y1", "x2", "y2", "score", "class", "class_name", "detection_index", "time")
GROUND_COLUMNS = ("ground_x", "ground_y")  # the field `ground`, as measures

_BATCH_ROWS = 8192
_BATCH_SECONDS = 1.0


class WrittenFrame(NamedTuple):
    number: int
    rows: np.ndarray
    time: float | None
    """Seconds from the first frame. A bare array has none."""
    kept: Any
    """What the writer's `keep` returned."""
    sequence: str | None
    measures: dict[str, np.ndarray]


class ResultWriter(ABC):
    """Gathers frames into batches, and sends each batch to a binary stream as whole lines. A format is a subclass."""

    suffix: ClassVar[str] = ".txt"
    header: ClassVar[bytes] = b""
    merges: ClassVar[bool] = False
    """Whether its rows name their sequence where one is given, so that several can share a file."""

    def __init__(self, stream: IO[bytes], class_names: Mapping[int, str] | None = None) -> None:
        self.stream = stream
        self.class_names = {} if class_names is None else class_names
        self.batch: list[WrittenFrame] = []
        """During `encode`, the frames that the rows are from, in order."""
        self.measures: list[str] = []
        """Fields for `measure_columns`, such as `speed`. Those without one number a track are left out."""
        self._batch_rows = 0
        self._due = 0.0
        stream.write(self.header)

    @abstractmethod
    def encode(self, frames: np.ndarray, rows: np.ndarray) -> bytes:
        """The text of (M, 8) rows, given each row's frame number."""

    def keep(self, tracks: Tracks) -> Any:
        """What else `encode` will need of a frame, such as its fields. It finds that in `batch`."""
        return None

    def write(self, frame: int, tracks: ArrayLike, sequence: str | None = None) -> None:
        """Add a frame, counted from 1, and its `Tracks` or rows: x1, y1, x2, y2, id, score, class, detection index."""
        rows = np.array(tracks, np.float64)
        if len(rows):
            if isinstance(tracks, Tracks):
                if not tracks.class_names.keys() <= self.class_names.keys():
                    self.class_names = {**tracks.class_names, **self.class_names}
                written = WrittenFrame(frame, rows, tracks.time, self.keep(tracks), sequence, self._measured(tracks))
            else:
                written = WrittenFrame(frame, rows, None, None, sequence, {})
            self.batch.append(written)
            self._batch_rows += len(rows)
        if self._batch_rows >= _BATCH_ROWS or time.monotonic() >= self._due:
            self.flush()

    def _measured(self, tracks: Tracks) -> dict[str, np.ndarray]:
        found = {name: tracks.fields[name] for name in self.measures if name in tracks.fields}
        for name, values in found.items():
            if values.ndim > 1 or values.dtype.kind not in "biuf" or name in RESULT_COLUMNS:
                self.measures.remove(name)
        if GROUND_COLUMNS[0] in self.measures:
            found.update(zip(GROUND_COLUMNS, tracks.fields["ground"].T, strict=True))
        return found

    def name_classes(self, class_names: Mapping[int, str]) -> None:
        """For the rows from here on, as each sequence of a merged result may have names of its own."""
        if class_names != self.class_names:
            self.flush()
            self.class_names = class_names

    def flush(self) -> None:
        if self.batch:
            frames = self.for_each_row([frame.number for frame in self.batch])
            text = self.encode(frames, np.concatenate([frame.rows for frame in self.batch]))
            self.batch, self._batch_rows = [], 0
            self.stream.write(text)
        self.stream.flush()
        self._due = time.monotonic() + _BATCH_SECONDS

    def close(self) -> None:
        """Finish the result. The stream stays open."""
        self.flush()

    @staticmethod
    def mend(path: Path) -> None:
        """Cut off the half line that a full disk leaves. A file with zero bytes in it is no text, and stays."""
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                end = len(content) if content.find(b"\0") >= 0 else content.rfind(b"\n") + 1
            os.truncate(path, end)

    def class_name(self, number: int) -> str:
        """A name on one line, for formats in which every class needs one."""
        return " ".join(self.class_names.get(number, "").split()) or ("object" if number < 0 else f"class_{number}")

    def for_each_row(self, values: ArrayLike) -> np.ndarray:
        """Repeat a value of each frame in `batch` for that frame's rows."""
        return np.repeat(values, [len(frame.rows) for frame in self.batch])

    def result_columns(
        self, frames: np.ndarray, rows: np.ndarray, spell: Callable[[str | None], str]
    ) -> dict[str, np.ndarray]:
        """The columns of CSV and JSON Lines, by name. `spell` gives the cell for a text, or for nothing."""
        names = self.class_column(rows, lambda number: spell(self.class_names.get(number)))
        times = [spell(None) if frame.time is None else print_number(frame.time) for frame in self.batch]
        columns = named_columns(frames, rows, names, self.for_each_row(np.array(times, "S")))
        if self.batch[0].sequence is not None:
            columns["sequence"] = self.for_each_row([spell(frame.sequence).encode() for frame in self.batch])
        return columns

    def measure_columns(self) -> dict[str, np.ndarray]:
        def column(name: str) -> list[np.ndarray]:
            return [frame.measures.get(name, np.full(len(frame.rows), np.nan)) for frame in self.batch]

        return {name: np.concatenate(column(name), dtype=np.float64) for name in self.measures}

    def class_column(self, rows: np.ndarray, spell: Callable[[int], str]) -> np.ndarray:
        """Each row's class as a byte string, spelt once for each class."""
        classes, which = np.unique(rows[:, 6], return_inverse=True)
        return np.array([spell(int(number)).encode() for number in classes], "S")[which]


def named_columns(frames: np.ndarray, rows: np.ndarray, names: np.ndarray, times: np.ndarray) -> dict[str, np.ndarray]:
    """`RESULT_COLUMNS`, from (M, 8) rows and each one's frame, class name and time."""
    return dict(zip(RESULT_COLUMNS, [frames, *rows.T[[4, 0, 1, 2, 3, 5, 6]], names, rows[:, 7], times], strict=True))


def find_writer(path: str | PathLike[str] = "", format: str | None = None) -> type[ResultWriter]:
    """The writer called `format`, or else the one for the path's suffix."""
    path = Path(path)
    if not format and path.name.lower().endswith(".kitti.txt"):
        format = "kitti"
    format = format or (format_of_suffix("writer", path) if path.suffix else "mot")
    if not format:
        raise InputError(
            f"{path}: no result format has the suffix '{path.suffix}'. "
            "Use .txt, .csv, .jsonl, .parquet, .kitti.txt or .zip (for CVAT), or name the format."
        )
    return find_format("writer", format)


@contextmanager
def open_writer(
    path: str | PathLike[str], format: str | None = None, class_names: Mapping[int, str] | None = None
) -> Iterator[ResultWriter]:
    """Write a result straight to `path`."""
    writer_type = find_writer(path, format)
    try:
        with Path(path).open("wb") as stream, closing(writer_type(stream, class_names)) as writer:
            yield writer
    except OSError as error:
        if error.filename is None:  # a failed write, not a file that could not be opened
            writer_type.mend(Path(path))
        raise
