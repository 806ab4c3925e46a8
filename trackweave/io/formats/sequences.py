"""Which video of a file belongs to a sequence, and which of its frames each image is."""

import re
import unicodedata
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Generic, TypeVar

import numpy as np

from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.io.box_table import BoxTable, ReadOptions

NUMBERED_STEM = re.compile(r"(.*?)([0-9]{1,15})")

Item = TypeVar("Item")


def video_key(name: str) -> str:
    """What the spellings of one video's name share: `val/Street.mp4` is `street`, and a spreadsheet's 7 is 0007."""
    name = re.sub(r"\.(?=\d?[a-z])\w{2,5}$", "", _plain(_file_name(name).name))
    return name.lstrip("0") if name.isdecimal() else name


class ByVideo(Generic[Item]):
    """Things that are looked up by a video's name, in any of its spellings."""

    def __init__(self, named: Iterable[tuple[str, Item]]) -> None:
        self._by_key: dict[str, list[tuple[str, Item]]] = {}
        for name, item in named:
            self._by_key.setdefault(video_key(name), []).append((name, item))

    def fitting(self, wanted: str) -> list[Item]:
        """Those of this very name or, if there are none, of its other spellings."""
        similar = self._by_key.get(video_key(wanted), [])
        return [item for name, item in similar if name == wanted] or [item for _, item in similar]


class VideoFile(ByVideo[BoxTable]):
    """The videos that were read from one file."""

    def __init__(self, tables: Sequence[BoxTable], path: Path) -> None:
        super().__init__((str(table.video), table) for table in tables)
        self.tables, self.path = tables, path

    def pick(self, wanted: str | None) -> BoxTable:
        """The video of this name. A file's only video also serves if it has no name, or the file has the wanted one."""
        tables, path = self.tables, self.path
        if len(tables) == 1 and (tables[0].video is None or wanted is None or wanted == sequence_of_file(path)):
            return tables[0]
        if wanted is not None and len(fitting := self.fitting(wanted)) == 1:
            return fitting[0]
        names = [str(table.video) for table in tables]
        if len(tables) == 1:
            raise InputError(
                f"{path} holds the boxes of the video '{names[0]}', not of '{wanted}'. "
                f"If they are the same, call the file {wanted}{path.suffix}."
            )
        raise InputError(
            f"{path} holds {len(tables)} videos ({', '.join(names)[:200]}). "
            "Give it together with the video or sequence folder that has one of these names"
            + (f", not with '{wanted}'." if wanted else ".")
        )


def require_one_spelling(tables: Sequence[BoxTable]) -> None:
    """A name that is typed in two ways would split its video in two, and one part would be lost."""
    spellings: dict[str, str] = {}
    for table in tables:
        name = table.video or ""
        if not name and len(tables) > 1:
            raise InputError(f"{table.source} names the video of some boxes, but not of all.")
        if (first := spellings.setdefault(_plain(name), name)) != name:
            raise InputError(f"{table.source} spells a video's name in two ways: {first!r} and {name!r}.")


def sequence_of_file(path: Path) -> str:
    """The sequence that a file's name or place stands for."""
    return path.resolve().parents[1].name if path.resolve().parent.name in ("det", "gt") else path.stem


def split_videos(whole: BoxTable, names: Sequence[str], video_of_row: np.ndarray) -> list[BoxTable]:
    """Divide a file's rows, given the index in `names` of each. They count their frames alike."""
    if len(names) <= 1:
        return [replace(whole, video=next(filter(None, names), None))]
    order = video_of_row.argsort(kind="stable")
    parts = np.split(order, video_of_row[order].searchsorted(np.arange(1, len(names))))
    return [replace(whole.select(rows), video=name) for name, rows in zip(names, parts, strict=True)]


def on_frames_of_source(table: BoxTable, options: ReadOptions) -> BoxTable:
    """Move the boxes of a file that lists images to the frames which those images are in the source."""
    stems = {frame: _file_name(name).stem for frame, name in table.image_names.items()}
    known = frames_by_stem(options)
    length = options.length or len(known)
    if frames := {frame: known[stem] for frame, stem in stems.items() if stem in known}:
        if table.frames_stated and len(set(frames.values())) < len(frames):
            return table
        warn_of_absent_images(
            table.source, [stems.get(n, f"frame {n}") for n, _ in table.by_frame() if n not in frames]
        )
    elif table.frames_stated or not stems or length in (0, len(stems)):
        return table
    else:
        frames = _frames_in_names(table, stems, options, length)
    if len(set(frames.values())) < len(frames):
        raise InputError(f"{table.source}: two images are the same frame. It may hold several videos' images.")
    moved = np.array([frames.get(frame, 0) for frame in table.frames.tolist()], np.int64)
    order = moved.argsort(kind="stable")
    return replace(
        replace(table, frames=moved).select(order[moved[order] > 0]),
        labelled=None,
        image_names={new: table.image_names[old] for old, new in frames.items()},
        image_ids={new: table.image_ids[old] for old, new in frames.items() if old in table.image_ids},
    )


def frames_by_stem(options: ReadOptions) -> dict[str, int]:
    return {_file_name(name).stem: frame for frame, name in options.image_names.items()}


def warn_of_absent_images(source: object, names: Sequence[str]) -> None:
    if names:
        message = f"{source}: left out the boxes of images that the sequence lacks: {', '.join(names)[:200]}."
        warnings.warn(message, TrackweaveWarning, stacklevel=2)


def _frames_in_names(table: BoxTable, stems: Mapping[int, str], options: ReadOptions, length: int) -> dict[int, int]:
    """Some of a video's frames, saved as images that end in their numbers."""
    numbers = {frame: int(found[2]) for frame, stem in stems.items() if (found := NUMBERED_STEM.fullmatch(stem))}
    first = int(0 not in numbers.values()) if options.first_frame is None else options.first_frame
    if options.image_names or len(numbers) < len(stems) or not all(0 <= n - first < length for n in numbers.values()):
        raise InputError(
            f"{table.source} lists {len(stems):,} images, such as {next(iter(table.image_names.values()))}, for "
            f"{length:,} frames, and their names do not say which. Name them as the source's images are named or, "
            "for a video, by their frames, as in clip_12.jpg."
        )
    return {frame: number + 1 - first for frame, number in numbers.items()}


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip(" .")


def _file_name(name: str) -> PurePosixPath:
    return PurePosixPath(name.replace("\\", "/"))
