"""The loop that takes one tracker through one sequence."""

import os
import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from trackweave.core.data.tracks import Tracks
from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.core.runtime.kinds import Detector
from trackweave.core.runtime.tracker import Tracker
from trackweave.core.runtime.validation import class_names_of
from trackweave.io.box_table import MAX_FRAME, BoxTable
from trackweave.io.frames import SourceFrame
from trackweave.io.sources import Clip
from trackweave.running.detecting import (
    Found,
    batch_size,
    batches,
    detect_in_batches,
    doubts,
    read_detections,
    with_detections,
)
from trackweave.running.settings import Settings
from trackweave.running.threads import ahead

AHEAD = 2  # frames, or batches of them
LONG_GAP = 1000  # frames

Tracked = tuple[SourceFrame, Tracks]


class Run:
    """One sequence, its tracker, and the source of its detections. Making one reads files and loads the detector.

    `detector` and `table` are the detector and the file of detections that another run has loaded, to use again.
    """

    def __init__(
        self, sequence: Clip, settings: Settings, detector: Detector | None = None, table: BoxTable | None = None
    ) -> None:
        recipe, sequence = settings.recipe, with_detections(sequence, settings)
        self.offline = bool(recipe.of_kind("postprocess"))
        if table is None and sequence.detections:
            table = read_detections(sequence.detections, sequence, settings)
        self.table = table
        if table is not None and sequence.footage is None:
            sequence = replace(sequence, length=sequence.length or table.last_frame)
        self.sequence, self.settings = sequence, settings

        self.detector = detector if table is None else None
        names = table.class_names if table is not None else detector and class_names_of(detector)
        self.tracker = Tracker(
            recipe,
            fps=sequence.fps,
            device=settings.device,
            folder=sequence.folder,
            class_names=names or None,
            offline=self.offline,
        )
        self._embedded = table is not None and table.embeddings is not None and bool(recipe.of_kind("appearance"))
        uses_image = self.tracker.uses_image(detections=table is not None, embeddings=self._embedded)
        self.needs_pixels = uses_image and sequence.footage is not None
        if table is None and detector is None:
            self._load_detector()
        self.started = time.monotonic()
        self.position = 0
        """The number of the last frame that was tracked."""
        self.count = 0
        """How many frames were taken in."""

    def _load_detector(self) -> None:
        if self.sequence.footage is None and "image" in self.settings.recipe.of_kind("detector")[0].plugin.needs:
            raise InputError(f"{self.sequence.origin} has no video or images to detect in; it needs given detections")
        loaded = self.tracker.stage("detector")
        self.detector = loaded if batches(self.settings.recipe) else None

    def tracked(self, images: bool = False) -> Iterator[Tracked]:
        """Yield each frame with its tracks. Pixels are decoded only if a stage needs them or `images` asks for them."""
        return self._post_processed(images) if self.offline else self._online(images)

    def all_tracks(self) -> BoxTable:
        rows = [(frame.number, tracks) for frame, tracks in self.tracked()]
        source = f"the tracks of {self.sequence.name}"
        return BoxTable.from_tracks(rows, class_names=self.tracker.class_names, source=source)

    def due(self, frame: SourceFrame) -> Found:
        """Take in the next frame, with its detections if they come from a file."""
        detect = self.count % self.settings.detect_every == 0
        self.count += 1
        frame.sequence = self.sequence.name
        return frame, self.table.detections_at(frame.number) if detect and self.table is not None else None, detect

    def step(self, frame: SourceFrame, detections: np.ndarray | None, detect: bool) -> Tracked:
        embeddings = self.table.embeddings_at(frame.number) if self._embedded and detect and self.table else None
        image = frame.image if self.needs_pixels else None
        try:
            tracks = self.tracker.update(detections, image, embeddings, frame.timestamp, detect=detect)
        except InputError as error:
            source = self.sequence.detections or self.sequence.origin
            raise InputError(f"{source}, frame {frame.number}: {error}") from None
        self.position = frame.number
        return frame, tracks

    def _frames(self, pixels: bool) -> Iterator[SourceFrame]:
        if self.sequence.footage is None and self.table is not None and not pixels:
            return self._without_long_gaps(self.table)
        frames: Iterator[SourceFrame] = islice(self.sequence.frames(pixels), self.settings.max_frames)
        depth = AHEAD if self.detector is None else AHEAD * batch_size(self.detector)
        return ahead(frames, depth) if pixels and self.sequence.footage else frames

    def _without_long_gaps(self, table: BoxTable) -> Iterator[SourceFrame]:
        """Count the frames of a sequence without pixels, jumping over long stretches where nothing can happen."""
        fps, length = self.sequence.fps, min(self.sequence.length or 0, self.settings.max_frames or MAX_FRAME)
        may_jump = all(spec.use != "file" for spec in self.settings.recipe.of_kind("camera"))  # it counts the frames
        while self.count < length:  # `due` counts each frame as it is yielded
            for index in range(self.count, min(self.count + LONG_GAP, length)):
                yield SourceFrame(index + 1, index / fps)
            if may_jump and self.tracker.idle:
                coming = table.frames[table.rows_at(self.count).stop :]
                resume = min(int(coming[0]) if len(coming) else length, length) - 1
                self.count = resume if resume > self.count + LONG_GAP else self.count

    def _online(self, images: bool) -> Iterator[Tracked]:
        found: Iterator[Found] = map(self.due, self._frames(images or self.needs_pixels))
        if self.detector is not None:
            found = chain.from_iterable(ahead(detect_in_batches(self.detector, found), AHEAD))
        for frame, detections, detect in found:
            yield self.step(frame, detections, detect)
        self.tracker.close()
        if self.table is not None:
            self._warn_about(self.table)

    def _warn_about(self, table: BoxTable) -> None:
        messages = list(doubts(table, self.settings)) if self.sequence.detections else []
        if table.last_frame > self.position and not self.settings.max_frames:
            ending = f"{self.sequence.origin} ends at frame {self.position}"
            messages.append(f"{table.source} goes on to frame {table.last_frame}, but {ending}")
        for message in messages:
            warnings.warn(message, TrackweaveWarning, stacklevel=2)

    def _post_processed(self, images: bool) -> Iterator[Tracked]:
        """Track to the end, then go through the frames again. An interruption still gives the tracks so far."""
        seen: list[SourceFrame] = []
        try:
            for frame, _ in self._online(images=False):
                frame.image = None
                seen.append(frame)
        except KeyboardInterrupt:
            yield from self._finished(iter(seen))
            raise
        yield from self._finished(self._frames(pixels=True) if images and self.sequence.footage else iter(seen))

    def _finished(self, frames: Iterator[SourceFrame]) -> Iterator[Tracked]:
        for frame, (_, rows) in zip(frames, self.tracker.finish().by_frame(), strict=False):
            frame.sequence = self.sequence.name
            yield frame, Tracks(rows)


def stage_files(settings: Settings, sequence: Clip) -> list[Path]:
    """The files that the recipe's parameters name, such as weights."""
    values = chain.from_iterable(spec.parameters.values() for spec in settings.recipe.stages.values())
    names = [value for value in values if isinstance(value, str)]
    paths = dict.fromkeys(folder / name for name in names for folder in (Path(), sequence.folder or Path()))
    return list(filter(os.path.isfile, paths))  # unlike Path.is_file, this takes any text
