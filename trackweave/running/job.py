"""Tracking sequences into files: what the `track` command does."""

from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from trackweave.core.atomic import check_writable
from trackweave.core.errors import InputError
from trackweave.io.formats import format_of_suffix
from trackweave.io.overwriting import check_outputs, refuse_address
from trackweave.io.results import find_writer
from trackweave.io.sidecar import sidecar_path
from trackweave.io.sources import VIDEO_SUFFIXES, Clip
from trackweave.running.detecting import with_detections
from trackweave.running.outputs import Output, ResultFile, RowsOutput, VideoOutput
from trackweave.running.provenance import Provenance
from trackweave.running.run import Run, stage_files
from trackweave.running.settings import Settings
from trackweave.running.track import start_runs


@dataclass(frozen=True)
class Destinations:
    """Where results go. A folder gets a file for each sequence, named after it."""

    result: Path | None = None
    video: Path | None = None
    format: str | None = None
    folders: bool = False
    """Whether `result` and `video` are folders even if they do not exist yet, unless they end like a file."""
    stdout: bool = False
    """Whether the rows go to standard output where there is no `result`."""

    def of(self, sequence: Clip) -> tuple[Path | None, Path | None]:
        """The sequence's result and its video."""
        suffix = find_writer(format=self.format).suffix
        return self._file(self.result, sequence.name + suffix), self._file(self.video, f"{sequence.name}.mp4")

    def _file(self, path: Path | None, name: str) -> Path | None:
        if path is None or not (path.is_dir() or (self.folders and not _ends_like_a_file(path))):
            return path
        if path.is_file():
            raise InputError(f"{path} is a file, but a folder is needed, for a file from each sequence")
        return path / name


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
        try:
            for runs, frames in start_runs(self.sequences, self.settings, bool(self.destinations.video)):
                self.running = runs
                with ExitStack() as stack:
                    outputs = {run.sequence.name: self._open_outputs(run, stack) for run in runs}
                    for frame, tracks in frames:
                        for output in outputs[frame.sequence]:
                            output.add(frame, tracks)
                yield from runs
            succeeded = True
        finally:
            self.written = [path for file in self.files if (path := file.settle(succeeded))]

    def _open_outputs(self, run: Run, stack: ExitStack) -> list[Output]:
        result, video = self.destinations.of(run.sequence)
        format, outputs = self.destinations.format, []
        if result or video:
            provenance = Provenance(run, format)
            stack.callback(provenance.update, run)

        def file_at(path: Path) -> ResultFile:
            self.files.append(ResultFile(path, provenance))
            return self.files[-1]

        if result or self.destinations.stdout:
            outputs.append(stack.enter_context(RowsOutput(file_at(result) if result else None, run, format)))
        if video:
            outputs.append(stack.enter_context(VideoOutput(file_at(video), run)))
        return outputs

    def check(self) -> None:
        """Refuse what is bound to fail, or to do harm, before any model loads."""
        inputs, outputs = list(self.settings.recipe.files), []
        for path in filter(None, (self.destinations.result, self.destinations.video)):
            refuse_address(path)
            if len(self.sequences) > 1 and _ends_like_a_file(path) and not path.is_dir():
                raise InputError(
                    f"{path} is named like one file, but {len(self.sequences)} sequences need a file each. "
                    f"Give a folder, such as {path.with_suffix('')}"
                )
        for sequence in self.sequences:
            result, video = self.destinations.of(sequence)
            if result:
                _check_result(result, self.destinations.format)
            if video:
                _check_video(video, sequence)
            outputs += [path for file in (result, video) if file for path in (file, sidecar_path(file))]
            inputs += with_detections(sequence, self.settings).inputs() + stage_files(self.settings, sequence)
            inputs += sequence.belongings()
        check_outputs(outputs, inputs)


def _ends_like_a_file(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES or bool(path.suffix and format_of_suffix("writer", path))


def _check_result(path: Path, format: str | None) -> None:
    if path.suffix.lower() in VIDEO_SUFFIXES:
        raise InputError(f"{path}: -o takes the rows of the tracks, as in tracks.txt. For a video, use --video.")
    find_writer(path, format)
    check_writable(path)


def _check_video(path: Path, sequence: Clip) -> None:
    from trackweave.io.encoding import container_for

    container_for(path)
    check_writable(path)
    if sequence.footage is None:
        raise InputError(
            f"{sequence.origin} has no pixels to draw on. Give the video as the source, and the boxes as --detections."
        )
