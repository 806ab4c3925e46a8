"""What `trackweave.track` returns."""

import io
from collections.abc import Generator, Iterator
from typing import Any

from trackweave.core.errors import MissingExtraError
from trackweave.io.formats.tables import TableWriter
from trackweave.running.run import Run, Tracked

Summary = dict[str, dict[str, Any]]


class Tracking(Iterator[Tracked]):
    """An iterator of `(frame, tracks)`, which also knows what the analysis stages have found."""

    def __init__(self, groups: Iterator[tuple[list[Run], Iterator[Tracked]]], several: bool) -> None:
        self._several = several
        self._running: dict[str, Run] = {}
        self._finished: dict[str, Summary] = {}
        self._frames = _chained(groups, self._running, self._finished)

    def __next__(self) -> Tracked:
        return next(self._frames)

    def close(self) -> None:
        """Stop early, and let go of the sources."""
        self._frames.close()

    @property
    def summary(self) -> dict[str, Any]:
        """What has been found so far, by stage. With several sequences, by sequence and then by stage."""
        summaries = self._finished | {name: run.tracker.summary for name, run in self._running.items()}
        return summaries if self._several else next(iter(summaries.values()), {})

    def to_pandas(self) -> Any:
        """Track the frames that are left, and return their rows as a `pandas.DataFrame` with the columns of CSV."""
        try:
            import pandas
        except ImportError as error:
            raise MissingExtraError("to_pandas", "tables") from error
        table, last = TableWriter(io.BytesIO()), None
        for frame, tracks in self:
            if (run := self._running[frame.sequence]) is not last:
                table.name_classes(run.tracker.class_names)
                table.measures, last = table.measures if last else list(run.measures), run
            table.write(frame.number, tracks, frame.sequence if self._several else None)
        table.close()
        return pandas.DataFrame(table.take_columns())


def _chained(
    groups: Iterator[tuple[list[Run], Iterator[Tracked]]], running: dict[str, Run], finished: dict[str, Summary]
) -> Generator[Tracked, None, None]:
    """It holds no reference to its `Tracking`, so that dropping that closes the sources at once."""
    for runs, frames in groups:
        running.update((run.sequence.name, run) for run in runs)
        try:
            yield from frames
        finally:
            finished.update((name, run.tracker.summary) for name, run in running.items())
            running.clear()
