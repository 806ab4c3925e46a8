"""Results as typed columns, named as in CSV: a pandas DataFrame, and Parquet."""

from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import IO, Any

import numpy as np

from trackweave.core.errors import InputError, MissingExtraError
from trackweave.io.box_table import BoxTable, ReadOptions
from trackweave.io.formats.sequences import split_videos
from trackweave.io.results import RESULT_COLUMNS, ResultWriter, named_columns

GROUP_ROWS = 65_536
_WHOLE = ("frame", "id", "class", "detection_index")


class TableWriter(ResultWriter):
    """Gathers the rows in memory, and writes nothing."""

    merges = True

    def __init__(self, stream: IO[bytes], class_names: Mapping[int, str] | None = None) -> None:
        super().__init__(stream, class_names)
        self._parts: list[dict[str, np.ndarray]] = []

    def encode(self, frames: np.ndarray, rows: np.ndarray) -> bytes:
        classes, which = np.unique(rows[:, 6], return_inverse=True)
        names = np.array([self.class_names.get(int(number)) for number in classes], object)[which]
        times = self.for_each_row(np.array([frame.time for frame in self.batch], np.float64))
        columns = named_columns(frames, rows, names, times)
        if self.batch[0].sequence is not None:
            columns["sequence"] = self.for_each_row(np.array([frame.sequence for frame in self.batch], object))
        self._parts.append(columns | self.measure_columns())
        return b""

    def take_columns(self) -> dict[str, np.ndarray]:
        """The rows that were flushed since the last call."""
        nothing = named_columns(np.empty(0), np.empty((0, 8)), np.empty(0, object), np.empty(0))
        parts, self._parts = self._parts or [nothing], []
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return columns | {name: columns[name].astype(np.int64) for name in _WHOLE}


class ParquetWriter(TableWriter):
    """Parquet, with the columns of CSV. The file can be read only once it is closed."""

    suffix = ".parquet"

    def __init__(self, stream: IO[bytes], class_names: Mapping[int, str] | None = None) -> None:
        super().__init__(stream, class_names)
        self._arrow, self._waiting = _pyarrow(), 0
        self._file: Any = None

    def encode(self, frames: np.ndarray, rows: np.ndarray) -> bytes:
        super().encode(frames, rows)
        self._waiting += len(rows)
        if self._waiting >= GROUP_ROWS:
            self._write_group()
        return b""

    def close(self) -> None:
        self.flush()
        if self._waiting or self._file is None:
            self._write_group()
        self._file.close()
        super().close()

    def _write_group(self) -> None:
        arrow = self._arrow
        table = arrow.table(
            {
                name: arrow.array(column, arrow.string() if column.dtype == object else None, from_pandas=True)
                for name, column in self.take_columns().items()
            }
        )
        self._file, self._waiting = self._file or arrow.parquet.ParquetWriter(self.stream, table.schema), 0
        self._file.write_table(table)


def read_parquet(path: Path, options: ReadOptions) -> list[BoxTable]:
    """Parquet with the columns of our results."""
    arrow = _pyarrow()
    try:
        with path.open("rb") as file:
            table = arrow.parquet.ParquetFile(file).read()
        columns = {name: table[name].to_numpy() for name in table.column_names}
        given = {"id": -1, "score": 1, "class": -1} | columns
        numbers = np.column_stack(np.broadcast_arrays(*(given[name] for name in RESULT_COLUMNS[:8]))).astype(float)
    except (arrow.ArrowException, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} must be Parquet with the numbers frame, x1, y1, x2, y2 and optionally id, score and class: {error}"
        ) from None
    named = set(zip(numbers[:, 7].tolist(), columns.get("class_name", ()), strict=False))
    names = {int(number): name for number, name in named if isinstance(name, str) and 0 <= number < np.inf}
    whole = BoxTable.from_columns(
        numbers[:, 0], numbers[:, 1], numbers[:, 2:], None, options.first_frame,
        class_names={**options.class_names, **names}, source=str(path), line_name="row",
    )  # fmt: skip
    if "sequence" not in columns:
        return [whole]
    videos, video_of_row = np.unique(columns["sequence"].astype(str), return_inverse=True)
    return split_videos(whole, videos.tolist(), video_of_row[whole.lines - 1])


def _pyarrow() -> ModuleType:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise MissingExtraError("Parquet", "tables") from error
    return pyarrow
