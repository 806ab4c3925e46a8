"""Tracking sequences into files: what the `track` command does."""

import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from trackweave.core.data.tracks import Tracks
from trackweave.core.errors import TrackweaveError
from trackweave.io.frames import SourceFrame
from trackweave.io.overwriting import check_outputs
from trackweave.io.sidecar import sidecar_path
from trackweave.io.sources import Clip
from trackweave.running.destinations import Destinations
from trackweave.running.detecting import with_detections
from trackweave.running.outputs import EventsOutput, Output, ResultFile, RowsOutput, VideoOutput
from trackweave.running.provenance import Provenance
from trackweave.running.run import Run, Tracked, stage_files
from trackweave.running.settings import Settings
from trackweave.running.track import start_runs

FIRST_RECORD, RECORD_INTERVAL = 2.0, 60.0  # seconds; a live run that is killed still leaves its start and its counts


class Recording:
    """Passes one run's frames to its outputs."""

    def __init__(self, run: Run, outputs: list[Output], provenance: Provenance | None) -> None:
        self._run, self._outputs = run, outputs
        self._files = [output.file for output in outputs if output.file]
        self._provenance = provenance
        self._due = time.monotonic() + FIRST_RECORD
        if self._provenance:
            for file in self._files:
                file.add_run(self._provenance)
        for output in outputs:
            output.start(run)

    def add(self, frame: SourceFrame, tracks: Tracks) -> None:
        for output in self._outputs:
            output.add(self._run, frame, tracks)
        if self._provenance and self._run.sequence.live:
            self._provenance.timing.note(frame)
            if time.monotonic() >= self._due:
                self._due = time.monotonic() + RECORD_INTERVAL
                self._provenance.update(self._run)
                for file in self._files:
                    file.describe()

    def __enter__(self) -> "Recording":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        """A live run usually ends with Ctrl-C, and its last tracks must still end and be counted."""
        run = self._run
        is_heard = run.tracker.analyses.stages or any(isinstance(one, EventsOutput) for one in self._outputs)
        with suppress(*((OSError, TrackweaveError) if failure else ())):
            if failure and is_heard:
                run.close(None)
            for output in self._outputs:
                output.finish(run)
        if self._provenance:
            self._provenance.update(run)


@dataclass
class TrackJob:
    """Tracks sequences into files. Other threads may watch `running`, to show progress."""

    sequences: list[Clip]
    settings: Settings
    destinations: Destinations
    running: list[Run] = field(default_factory=list)
    files: list[ResultFile] = field(default_factory=list)
    written: list[Path] = field(default_factory=list)
    """Where the files are, once `record` has ended, well or badly."""

    def record(self) -> Generator[Run, None, None]:
        """Yield each run when it has finished. Earlier results are replaced only after the last one has."""
        self.check()
        succeeded = False
        merged: dict[type[Output], Output] = {}
        try:
            with ExitStack() as whole:
                for runs, frames in self._start():
                    self.running = runs
                    with ExitStack() as own:
                        recordings = {run.sequence.name: self._recording(run, own, whole, merged) for run in runs}
                        for frame, tracks in frames:
                            recordings[frame.sequence].add(frame, tracks)
                    yield from runs
            succeeded = True
        finally:
            self.written = [path for file in self.files if (path := file.settle(succeeded))]

    @property
    def shown(self) -> list[Run]:
        """The runs whose progress is worth a line."""
        return self.running

    def _start(self) -> Iterator[tuple[list[Run], Iterator[Tracked]]]:
        return start_runs(self.sequences, self.settings, bool(self.destinations.video))

    def _destinations_of(self, run: Run) -> Destinations:
        return self.destinations

    def _video(self, file: ResultFile, run: Run) -> Output:
        return VideoOutput(file, run)

    def _provenance(self, run: Run) -> Provenance:
        return Provenance(run, self.destinations.format)

    def _recording(self, run: Run, own: ExitStack, whole: ExitStack, merged: dict[type[Output], Output]) -> Recording:
        """Open the run's outputs. Those that it shares with other runs are in `merged`, and close with `whole`."""
        to, outputs = self._destinations_of(run), []
        result, video, events = to.of(run.sequence)

        def add(kind: type, path: Path | None, given: Path | None, *more: object) -> None:
            is_merged = max(len(self.sequences), len(self.running)) > 1 and path == given
            outputs.append(merged.get(kind) or kind(self._file_at(path) if path else None, is_merged, *more))
            if kind not in merged:
                (whole if is_merged else own).enter_context(outputs[-1])
            if is_merged:
                merged[kind] = outputs[-1]

        if result or to.stdout:
            add(RowsOutput, result, to.result, run, to.format)
        if video:
            outputs.append(own.enter_context(self._video(self._file_at(video), run)))
        if events or to.events_to_stdout:
            add(EventsOutput, events, to.events)
        provenance = self._provenance(run) if any(output.file for output in outputs) else None
        return own.enter_context(Recording(run, outputs, provenance))

    def _file_at(self, path: Path) -> ResultFile:
        self.files.append(ResultFile(path))
        return self.files[-1]

    def check(self) -> None:
        """Refuse what is bound to fail, or to do harm, before any model loads."""
        check_outputs([path for file in self._outputs() for path in (file, sidecar_path(file))], self._inputs())

    def _outputs(self) -> list[Path]:
        return self.destinations.check(self.sequences)

    def _inputs(self) -> list[Path]:
        inputs = list(self.settings.recipe.files)
        for sequence in self.sequences:
            inputs += with_detections(sequence, self.settings).inputs() + stage_files(self.settings, sequence)
            inputs += sequence.belongings()
        return inputs
