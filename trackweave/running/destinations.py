"""Where a command's results go, and which places are refused."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from trackweave.core.atomic import check_writable, refuse_address
from trackweave.core.errors import InputError
from trackweave.io.formats import format_of_suffix
from trackweave.io.results import find_writer
from trackweave.io.sources import VIDEO_SUFFIXES, Clip


class Files(NamedTuple):
    result: Path | None
    video: Path | None
    events: Path | None


@dataclass(frozen=True)
class Destinations:
    """A folder gets a file for each sequence, named after it. A file that several sequences get is merged."""

    result: Path | None = None
    video: Path | None = None
    format: str | None = None
    folders: bool = False
    """Whether the paths are folders even if they do not exist yet, unless they end like a file."""
    stdout: bool = False
    """Whether the rows go to standard output where there is no `result`."""
    events: Path | None = None
    events_to_stdout: bool = False

    def of(self, sequence: Clip) -> Files:
        return Files(
            self._file(self.result, sequence.name + find_writer(format=self.format).suffix),
            self._file(self.video, f"{sequence.name}.mp4"),
            self._file(self.events, f"{sequence.name}-events.jsonl"),
        )

    def is_one_file(self, path: Path | None) -> bool:
        return path is not None and not (path.is_dir() or (self.folders and not _ends_like_a_file(path)))

    def _file(self, path: Path | None, name: str) -> Path | None:
        if path is None or self.is_one_file(path):
            return path
        if path.is_file():
            raise InputError(f"{path} is a file, but a folder is needed, for a file from each sequence")
        return path / name

    def check(self, sequences: list[Clip]) -> list[Path]:
        """Refuse what is bound to fail. Returns the files that will be written."""
        for path in filter(None, (self.result, self.video, self.events)):
            refuse_address(path)
        if len(sequences) > 1:
            self._check_merging(len(sequences))
        files = [self.of(sequence) for sequence in sequences]
        for sequence, (result, video, events) in zip(sequences, files, strict=True):
            if result:
                _check_result(result, self.format)
            if video:
                _check_video(video, sequence)
            if events:
                _check_events(events)
        return [path for paths in zip(*files, strict=True) for path in dict.fromkeys(paths) if path]

    def _check_merging(self, count: int) -> None:
        if self.stdout and not self.result and not find_writer(format=self.format).merges:
            raise InputError(
                f"there are {count} sequences; give a folder for their results with -o, or merge them with --format csv"
            )
        for path in filter(None, (self.result, self.video)):
            is_video = path is self.video or path.suffix.lower() in VIDEO_SUFFIXES
            if self.is_one_file(path) and (is_video or not find_writer(path, self.format).merges):
                raise InputError(
                    f"{path} is named like one file, but {count} sequences need a file each. Give a folder, such as "
                    f"{path.with_suffix('')}{'' if is_video else ', or merge them in a .csv, .jsonl or .parquet'}"
                )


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


def _check_events(path: Path) -> None:
    if _ends_like_a_file(path) and format_of_suffix("writer", path) != "jsonl":
        raise InputError(f"{path}: events are written as JSON Lines, so name the file {path.with_suffix('.jsonl')}")
    check_writable(path)
