"""The files that a run writes. Each is a draft until the whole command has ended, well or badly."""

import sys
from abc import ABC, abstractmethod
from contextlib import closing, nullcontext, suppress
from pathlib import Path

import numpy as np

from trackweave.core.atomic import PartialFile
from trackweave.core.data.tracks import Tracks
from trackweave.core.runtime.kinds import Shape
from trackweave.io.drawing import Painter
from trackweave.io.events import EventLog
from trackweave.io.frames import SourceFrame
from trackweave.io.results import ResultWriter, find_writer
from trackweave.io.sidecar import sidecar_path
from trackweave.running.provenance import Provenance, write_record
from trackweave.running.run import Run
from trackweave.running.threads import Behind

FRAMES_BEHIND = 4


class ResultFile(PartialFile):
    """A draft with the record of its runs beside it."""

    def __init__(self, destination: Path) -> None:
        super().__init__(destination)
        self.runs: list[Provenance] = []
        self.empty, self.complete = True, False

    def add_run(self, provenance: Provenance) -> None:
        self.runs.append(provenance)
        if len(self.runs) == 1:
            self.describe()  # now, in case the disk fills or the process is killed

    def describe(self) -> None:
        if not self.direct:
            write_record(self.path, self.runs, self.complete)

    def settle(self, succeeded: bool) -> Path | None:
        """Move the file into place, where only a command that succeeded replaces another. Return where it is."""
        if self.direct:
            return None
        early_record = sidecar_path(self.path)
        if self.empty and not self.complete:
            self.discard()
            early_record.unlink(missing_ok=True)
            return None
        early_record.replace(sidecar_path(self.publish(succeeded)))
        with nullcontext() if succeeded else suppress(OSError):
            self.describe()
        return self.path


class Output(ABC):
    """Takes the frames of a run, or of several if it is `merged`, and ends its file properly however they go."""

    def __init__(self, file: ResultFile | None, merged: bool = False) -> None:
        self.file, self.merged, self.empty = file, merged, True

    def start(self, run: Run) -> None:  # noqa: B027
        """The run is about to give its first frame."""

    @abstractmethod
    def add(self, run: Run, frame: SourceFrame, tracks: Tracks) -> None: ...

    def finish(self, run: Run) -> None:  # noqa: B027
        """The run has given its last frame."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> "Output":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self.file:
            self.file.empty = self.empty
        with suppress(OSError) if failure else nullcontext():
            self.close()
        if self.file:
            self.file.complete = failure is None


class StreamOutput(Output):
    """Writes to a file, or without one to standard output."""

    mend = staticmethod(ResultWriter.mend)

    def __init__(self, file: ResultFile | None, merged: bool) -> None:
        super().__init__(file, merged)
        self.stream = file.path.open("wb") if file else sys.stdout.buffer

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            super().__exit__(failure)
        finally:
            if self.file and not self.file.complete:
                self.mend(self.file.path)


class RowsOutput(StreamOutput):
    def __init__(self, file: ResultFile | None, merged: bool, run: Run, format: str | None) -> None:
        super().__init__(file, merged)
        self._writer = find_writer(file.destination if file else "", format)(self.stream, run.tracker.class_names)
        self._writer.measures, self.mend = list(run.measures), self._writer.mend

    def start(self, run: Run) -> None:
        self._writer.name_classes(run.tracker.class_names)

    def add(self, run: Run, frame: SourceFrame, tracks: Tracks) -> None:
        self.empty = self.empty and not len(tracks)
        if self.merged:
            self._writer.write(frame.number, tracks, frame.sequence)
        else:
            self._writer.write(frame.number, tracks)
        if run.sequence.live:
            self._writer.flush()

    def close(self) -> None:
        with closing(self.stream) if self.file else nullcontext():
            self._writer.close()


class EventsOutput(StreamOutput):
    """Writes each event as it happens, and under the file's own name if that is free, for programs that follow it."""

    def __init__(self, file: ResultFile | None, merged: bool) -> None:
        if file:
            file.publish(complete=False)
        super().__init__(file, merged)
        self._logs: dict[Run, EventLog] = {}

    def start(self, run: Run) -> None:
        self._logs[run] = EventLog(run.tracker.class_names, run.sequence.name if self.merged else None)

    def add(self, run: Run, frame: SourceFrame, tracks: Tracks) -> None:
        self._write(self._logs[run].lines_of(frame, tracks))

    def finish(self, run: Run) -> None:
        self._write(self._logs.pop(run).more_lines(run.closing_events))

    def _write(self, lines: bytes) -> None:
        if lines:
            self.empty = False
            self.stream.write(lines)
            self.stream.flush()

    def close(self) -> None:
        if self.file:
            self.stream.close()


class VideoOutput(Output):
    """Draws the tracks and encodes the video, on a thread of its own."""

    def __init__(self, file: ResultFile, run: Run) -> None:
        from trackweave.io.encoding import VideoWriter

        super().__init__(file)
        self._painter, self._thread = Painter(run.tracker.class_names), Behind(FRAMES_BEHIND)
        self._writer = VideoWriter(file.path, run.sequence.fps)

    def add(self, run: Run, frame: SourceFrame, tracks: Tracks) -> None:
        if frame.image is not None:
            self.empty = False
            self._thread.call(self._draw, frame.image, tracks, frame.timestamp, run.tracker.analyses.drawing())

    def close(self) -> None:
        with self._writer:
            self._thread.finish()

    def _draw(self, image: np.ndarray, tracks: Tracks, timestamp: float, shapes: list[Shape]) -> None:
        canvas = image.copy()  # a stage may still hold the image
        self._writer.write(self._painter.draw(canvas, tracks, timestamp, shapes), timestamp)
