"""Tracking sequences into files on several workers: `track` with `--jobs` or `--ray`."""

import shutil
import uuid
from collections.abc import Generator
from dataclasses import dataclass

from trackweave.core.errors import InputError
from trackweave.io.sources import Clip
from trackweave.running.destinations import Destinations
from trackweave.running.job import TrackJob
from trackweave.running.outputs import ResultFile
from trackweave.running.provenance import Provenance
from trackweave.running.workers import Workers


@dataclass
class ParallelTrackJob:
    """A `TrackJob` with a sequence on each worker. They write into hidden folders, so a killed one leaves nothing."""

    recording: TrackJob
    jobs: int
    ray: str | None

    def record(self) -> Generator[tuple[Clip, Provenance], None, None]:
        """Yield each sequence with its facts, as they finish. Earlier results are replaced only after the last."""
        whole, to = self.recording, self.recording.destinations
        if (
            whole.sequences[0].live
            or to.events_to_stdout
            or not (to.result or ((to.video or to.events) and not to.stdout))
        ):
            raise InputError("--jobs and --ray spread files over workers: they need -o, and take no live source")
        for path in (to.result, to.events):
            if path and len(whole.sequences) > 1 and to.is_one_file(path):
                raise InputError(f"workers cannot share {path}. Give a folder, such as {path.with_suffix('')}")
        whole.check()
        token, succeeded = uuid.uuid4().hex[:8], False
        parts = [self._part(sequence, token) for sequence in whole.sequences]
        try:
            with Workers(_record_apart, self.jobs, self.ray) as workers:
                for part, reply in workers.map(parts):
                    if reply.error is not None:
                        raise reply.error
                    self._take_over(part.sequences[0], reply.value)
                    yield part.sequences[0], reply.value[0].runs[0]
            succeeded = True
        finally:
            whole.written = [path for file in whole.files if (path := file.settle(succeeded))]
            for part in parts:
                _clear(part)

    def _part(self, sequence: Clip, token: str) -> TrackJob:
        whole = self.recording
        result, video, events = (
            path and path.parent / f".{path.name}.{token}" / path.name for path in whole.destinations.of(sequence)
        )
        return TrackJob(
            [sequence], whole.settings, Destinations(result, video, whole.destinations.format, events=events)
        )

    def _take_over(self, sequence: Clip, finished: list[ResultFile]) -> None:
        for destination, theirs in zip(filter(None, self.recording.destinations.of(sequence)), finished, strict=True):
            file = ResultFile(destination)
            if file.direct:
                raise InputError(f"{destination} is no plain file, so workers cannot write it")
            self.recording.files.append(file)
            shutil.move(theirs.path, file.path)
            file.runs, file.empty, file.complete = theirs.runs, theirs.empty, True
            file.describe()


def _record_apart(part: TrackJob) -> list[ResultFile]:
    _clear(part)
    for _ in part.record():
        pass
    return part.files


def _clear(part: TrackJob) -> None:
    for path in filter(None, part.destinations.of(part.sequences[0])):
        shutil.rmtree(path.parent, ignore_errors=True)
