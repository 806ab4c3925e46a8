"""Tracking sequences into files on several workers: `track` with `--jobs` or `--ray`."""

import shutil
import uuid
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

from trackweave.core.errors import InputError
from trackweave.io.sources import Clip
from trackweave.running.job import Destinations, TrackJob
from trackweave.running.outputs import ResultFile
from trackweave.running.workers import Workers


@dataclass
class ParallelTrackJob:
    """A `TrackJob` with a sequence on each worker. They write into hidden folders, so a killed one leaves nothing."""

    recording: TrackJob
    jobs: int
    ray: str | None

    def record(self) -> Generator[tuple[Clip, dict[str, int]], None, None]:
        """Yield each sequence with its counts, as they finish. Earlier results are replaced only after the last."""
        whole = self.recording
        if whole.sequences[0].live or (whole.destinations.stdout and not whole.destinations.result):
            raise InputError("--jobs and --ray spread files over workers: they need -o, and take no live source")
        whole.check()
        token, succeeded = uuid.uuid4().hex[:8], False
        parts = [self._part(sequence, token) for sequence in whole.sequences]
        try:
            with Workers(_record_apart, self.jobs, self.ray) as workers:
                for part, reply in workers.map(parts):
                    if reply.error is not None:
                        raise reply.error
                    self._take_over(part.sequences[0], reply.value)
                    yield part.sequences[0], reply.value[0].provenance.counts
            succeeded = True
        finally:
            whole.written = [path for file in whole.files if (path := file.settle(succeeded))]
            for part in parts:
                _clear(part)

    def _part(self, sequence: Clip, token: str) -> TrackJob:
        whole = self.recording
        result, video = (
            path and path.parent / f".{path.name}.{token}" / path.name for path in whole.destinations.of(sequence)
        )
        return TrackJob([sequence], whole.settings, Destinations(result, video, whole.destinations.format))

    def _take_over(self, sequence: Clip, finished: list[ResultFile]) -> None:
        for destination, theirs in zip(filter(None, self.recording.destinations.of(sequence)), finished, strict=True):
            file = ResultFile(destination, theirs.provenance)
            if file.direct:
                raise InputError(f"{destination} is no plain file, so workers cannot write it")
            self.recording.files.append(file)
            shutil.move(theirs.path, file.path)
            file.empty, file.complete = theirs.empty, True
            file.describe()


def _record_apart(part: TrackJob) -> list[ResultFile]:
    _clear(part)
    for _ in part.record():
        pass
    return part.files


def _clear(part: TrackJob) -> None:
    paths: tuple[Path | None, ...] = part.destinations.result, part.destinations.video
    for path in filter(None, paths):
        shutil.rmtree(path.parent, ignore_errors=True)
