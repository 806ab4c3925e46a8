"""The files that a run writes. Each is a draft until the whole command has ended, well or badly."""

import sys
from abc import ABC, abstractmethod
from contextlib import closing, nullcontext, suppress
from pathlib import Path

import numpy as np

from trackweave.core.atomic import PartialFile
from trackweave.core.data.tracks import Tracks
from trackweave.io.drawing import Painter
from trackweave.io.frames import SourceFrame
from trackweave.io.results import find_writer
from trackweave.io.sidecar import sidecar_path
from trackweave.running.provenance import Provenance
from trackweave.running.run import Run
from trackweave.running.threads import Behind

FRAMES_BEHIND = 4


class ResultFile(PartialFile):
    """A draft with the record of its run beside it."""

    def __init__(self, destination: Path, provenance: Provenance) -> None:
        super().__init__(destination)
        self.provenance = provenance
        self.empty, self.complete = True, False

    def describe(self) -> None:
        if not self.direct:
            self.provenance.write_beside(self.path, self.complete)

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
    """Takes a run's frames, and ends its file properly however the run goes."""

    def __init__(self, file: ResultFile | None) -> None:
        self.file, self.empty = file, True
        if file:
            file.describe()  # now, in case the disk fills or the process is killed

    @abstractmethod
    def add(self, frame: SourceFrame, tracks: Tracks) -> None: ...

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


class RowsOutput(Output):
    """Writes the tracks to a file, or without one to standard output."""

    def __init__(self, file: ResultFile | None, run: Run, format: str | None) -> None:
        super().__init__(file)
        self._stream = file.path.open("wb") if file else sys.stdout.buffer
        self._writer = find_writer(file.destination if file else "", format)(self._stream, run.tracker.class_names)
        self._live = run.sequence.live

    def add(self, frame: SourceFrame, tracks: Tracks) -> None:
        self.empty = self.empty and not len(tracks)
        self._writer.write(frame.number, tracks)
        if self._live:
            self._writer.flush()

    def close(self) -> None:
        with closing(self._stream) if self.file else nullcontext():
            self._writer.close()

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            super().__exit__(failure)
        finally:
            if self.file and not self.file.complete:
                self._writer.mend(self.file.path)


class VideoOutput(Output):
    """Draws the tracks and encodes the video, on a thread of its own."""

    def __init__(self, file: ResultFile, run: Run) -> None:
        from trackweave.io.encoding import VideoWriter

        super().__init__(file)
        self._painter, self._thread = Painter(run.tracker.class_names), Behind(FRAMES_BEHIND)
        self._writer = VideoWriter(file.path, run.sequence.fps)

    def add(self, frame: SourceFrame, tracks: Tracks) -> None:
        if frame.image is not None:
            self.empty = False
            self._thread.call(self._draw, frame.image, tracks, frame.timestamp)

    def close(self) -> None:
        with self._writer:
            self._thread.finish()

    def _draw(self, image: np.ndarray, tracks: Tracks, timestamp: float) -> None:
        canvas = image.copy()  # a stage may still hold the image
        self._writer.write(self._painter.draw(canvas, tracks, timestamp), timestamp)
