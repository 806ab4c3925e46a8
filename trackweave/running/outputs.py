"""The files that a run writes. Each is a draft until the whole command has ended, well or badly."""

import sys
from abc import ABC, abstractmethod
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np

from trackweave.core.tracks import Tracks
from trackweave.io.drafts import Draft
from trackweave.io.drawing import Painter
from trackweave.io.frames import Frame
from trackweave.io.results import find_writer
from trackweave.io.sidecar import sidecar_path, write_sidecar
from trackweave.running.provenance import describe_input, describe_run
from trackweave.running.run import Run
from trackweave.running.threads import Behind

FRAMES_BEHIND = 4


class Output(ABC):
    """Takes a run's frames. Entering it starts the file, and leaving it ends the file, however the run went."""

    def __init__(self, run: Run, destination: Path | None, format: str | None = None, described: bool = True) -> None:
        self.run, self.format = run, format
        self.draft = None if destination is None else Draft(destination)
        self.empty, self.complete = True, False
        self._described = described and self.draft is not None and not self.draft.direct
        self._input: dict[str, Any] = {}

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def add(self, frame: Frame, tracks: Tracks) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> "Output":
        if self.draft and self._described:
            self._input = describe_input(self.run)
            self._describe(self.draft.path)  # now, in case the disk fills or the process is killed
        self.open()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with suppress(OSError) if failure else nullcontext():
            self.close()
            self.complete = failure is None

    def publish(self, succeeded: bool) -> Path | None:
        """Move the file into place, where only a command that succeeded replaces another. Return where it is."""
        if self.draft is None or self.draft.direct:
            return None
        early_record = sidecar_path(self.draft.path)
        if self.empty and not self.complete:
            self.draft.discard()
            early_record.unlink(missing_ok=True)
            return None
        path = self.draft.publish(succeeded)
        if self._described:
            early_record.replace(sidecar_path(path))
            with nullcontext() if succeeded else suppress(OSError):
                self._describe(path)
        return path

    def _describe(self, path: Path) -> None:
        write_sidecar(path, describe_run(self.run, self._input, path, self.format, self.complete))


class RowsOutput(Output):
    """Writes the tracks to a file, or to standard output."""

    def open(self) -> None:
        writer_type = find_writer(self.draft.destination if self.draft else "", self.format)
        self._stream = self.draft.path.open("wb") if self.draft else sys.stdout.buffer
        self._writer = writer_type(self._stream, self.run.tracker.class_names)
        self._live = self.run.sequence.live

    def add(self, frame: Frame, tracks: Tracks) -> None:
        self.empty = self.empty and not len(tracks)
        self._writer.write(frame.number, tracks)
        if self._live:
            self._writer.flush()

    def close(self) -> None:
        try:
            with closing(self._stream) if self.draft else nullcontext():
                self._writer.close()
        except OSError:
            if self.draft and self._writer.suffix != ".zip":
                self.draft.drop_unfinished_line()
            raise


class VideoOutput(Output):
    """Draws the tracks and encodes the video on a thread of its own."""

    def open(self) -> None:
        from trackweave.io.encoding import VideoWriter

        assert self.draft is not None
        self._painter, self._thread = Painter(self.run.tracker.class_names), Behind(FRAMES_BEHIND)
        self._writer = VideoWriter(self.draft.path, self.run.sequence.fps)

    def add(self, frame: Frame, tracks: Tracks) -> None:
        if frame.image is not None:
            self.empty = False
            self._thread.call(self._draw, frame.image, np.asarray(tracks), frame.timestamp)

    def close(self) -> None:
        with self._writer:
            self._thread.finish()

    def _draw(self, image: np.ndarray, rows: np.ndarray, timestamp: float) -> None:
        canvas = image.copy()  # a stage may still hold the image
        self._writer.write(self._painter.draw(canvas, rows, timestamp), timestamp)
