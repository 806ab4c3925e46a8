"""The loop that takes one tracker through one sequence."""

import os
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from trackweave.core.data.frame import Frame
from trackweave.core.data.tracks import Event, Tracks
from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.core.runtime.tracker import Tracker
from trackweave.io.arrays import Arrays
from trackweave.io.box_table import MAX_FRAME, BoxTable
from trackweave.io.frames import SourceFrame
from trackweave.io.sources import Clip
from trackweave.running.analysing import warn_of_misplaced
from trackweave.running.detecting import doubts, read_detections, with_detections
from trackweave.running.schedule import Schedule
from trackweave.running.settings import Settings
from trackweave.running.threads import ahead

AHEAD = 2  # frames, or batches of them
BATCH_SIZE = 4  # for a detector that states no `batch_size`
LONG_GAP = 1000  # frames

Accepted = tuple[SourceFrame, Frame]
Tracked = tuple[SourceFrame, Tracks]


class Run:
    """One sequence, its tracker, and the source of its detections. Making one reads files and loads the detectors.

    `share` is a run whose detectors to use, and `table` a file of detections that was read already. `prepare` is
    called with the run before anything is loaded.
    """

    tracker: Tracker

    def __init__(
        self,
        sequence: Clip,
        settings: Settings,
        share: "Run | None" = None,
        table: BoxTable | None = None,
        prepare: "Callable[[Run], None] | None" = None,
    ) -> None:
        recipe, sequence = settings.recipe, with_detections(sequence, settings)
        self.offline = bool(recipe.of_kind("postprocess"))
        if table is None and sequence.detections:
            table = read_detections(sequence.detections, sequence, settings)
        if table is not None and sequence.footage is None:
            sequence = replace(sequence, length=sequence.length or table.last_frame)
        self.sequence, self.settings, self.table = sequence, settings, table
        self.tracker = Tracker(
            recipe,
            fps=sequence.fps,
            device=settings.device,
            folder=sequence.folder,
            class_names=(table is not None and table.class_names) or None,
            offline=self.offline,
            share=share.tracker if share and table is None else None,
        )
        self.schedule = Schedule(settings.detect_every, table, sequence.fps)
        fields = [
            name
            for name in (table.field_names if table is not None else ())
            if name != "embeddings" or recipe.of_kind("appearance")
        ]
        self.given: dict[str, Any] = {"detections": table is not None, "fields": tuple(fields)}
        """What it passes to the tracker besides images."""
        warn_of_misplaced(self.tracker, sequence, table)
        if prepare:
            prepare(self)
        self.needs_pixels = sequence.footage is not None and self.tracker.uses_image(**self.given)
        self._batch_size = self._load_detectors() if table is None else 1
        self.started = time.monotonic()
        self.position = 0
        """The number of the last frame that was tracked."""
        self.count = 0
        """How many frames were taken in."""
        self.closing_events: list[Event] = []
        """Those that came too late for the last frame."""

    def _load_detectors(self) -> int:
        """Returns the number of frames to perceive at once."""
        specs = self.settings.recipe.of_kind("detector")
        if self.sequence.footage is None and any("image" in spec.plugin.needs for spec in specs):
            raise InputError(f"{self.sequence.origin} has no video or images to detect in; it needs given detections")
        detectors = [self.tracker.stage(spec.name) for spec in specs]
        return max(getattr(one, "batch_size", None) or BATCH_SIZE if one.shareable else 1 for one in detectors)

    @property
    def counts(self) -> dict[str, int]:
        """The tracker's counts of the unusual, and the run's own."""
        stride = self.schedule.stride
        return self.tracker.counts | ({"frames from one given detection to the next": stride} if stride > 1 else {})

    def tracked(self, images: bool = False) -> Iterator[Tracked]:
        """Yield each frame with its tracks. Pixels are decoded only if a stage needs them or `images` asks for them."""
        return self._post_processed(images) if self.offline else self._online(images)

    def all_tracks(self) -> BoxTable:
        rows = [(frame.number, tracks) for frame, tracks in self.tracked()]
        source = f"the tracks of {self.sequence.name}"
        return BoxTable.from_tracks(rows, class_names=self.tracker.class_names, source=source)

    def accept(self, source: SourceFrame) -> Accepted:
        """Take in the next frame, with its detections if they come from a file."""
        number, table, detections, fields = source.number, self.table, None, None
        detect = self.schedule.is_due(number, self.count)
        self.count += 1
        source.sequence = self.sequence.name
        if detect and table is not None:
            detections = table.detections_at(number)
            fields = table.fields_at(number, self.given["fields"]) if self.given["fields"] else None
        image = source.image if self.needs_pixels else None
        try:
            return source, self.tracker.accept(number, source.timestamp, image, detections, fields, detect=detect)
        except InputError as error:
            raise self._located(error, number) from None

    def step(self, source: SourceFrame, frame: Frame) -> Tracked:
        try:
            tracks = self.tracker.step(frame)
        except InputError as error:
            raise self._located(error, source.number) from None
        self.position = source.number
        return source, tracks

    def close(self, last: Tracks | None) -> None:
        """End the living tracks, as part of the last frame if that has not been handed out yet."""
        if last is None:
            self.closing_events += self.tracker.close()
        else:
            last.add_events(self.tracker.close())

    def _located(self, error: InputError, number: int) -> InputError:
        return InputError(f"{self.sequence.detections or self.sequence.origin}, frame {number}: {error}")

    def perceived(self, images: bool = False) -> Iterator[Accepted]:
        """Yield each frame with the work done that depends on no track. Other threads decode and perceive."""
        accepted = map(self.accept, self._frames(images or self.needs_pixels))
        if not self.needs_pixels:
            return accepted
        batches = self._perceived_batches(accepted)
        return chain.from_iterable(batches if isinstance(self.sequence.footage, Arrays) else ahead(batches, AHEAD))

    def _perceived_batches(self, accepted: Iterator[Accepted]) -> Iterator[list[Accepted]]:
        """The frames before one that cannot be read are still yielded."""
        failures: list[Exception] = []
        readable = _until_failure(accepted, failures)
        while batch := list(islice(readable, self._batch_size)):
            self.tracker.perceive(frame for _, frame in batch)
            yield batch
        if failures:
            raise failures[0]

    def _frames(self, pixels: bool) -> Iterator[SourceFrame]:
        footage = self.sequence.footage
        if footage is None and self.table is not None and not pixels:
            return self._without_long_gaps(self.table)
        frames: Iterator[SourceFrame] = islice(self.sequence.frames(pixels), self.settings.max_frames)
        # The caller's own generator stays on the caller's thread.
        return ahead(frames, AHEAD * self._batch_size) if pixels and not isinstance(footage, Arrays | None) else frames

    def _without_long_gaps(self, table: BoxTable) -> Iterator[SourceFrame]:
        """Count the frames of a sequence without pixels, jumping over long stretches where nothing can happen."""
        fps, length = self.sequence.fps, min(self.sequence.length or 0, self.settings.max_frames or MAX_FRAME)
        while self.count < length:  # `accept` counts each frame as it is yielded
            for index in range(self.count, min(self.count + LONG_GAP, length)):
                yield SourceFrame(index + 1, index / fps)
            if self.tracker.idle:
                coming = table.frames[table.rows_at(self.position).stop :]
                resume = min(int(coming[0]) if len(coming) else length, length) - 1
                self.count = resume if resume > self.count + LONG_GAP else self.count

    def _online(self, images: bool) -> Iterator[Tracked]:
        """Look one frame ahead, so that the last one ends the tracks, also where the next cannot be read."""
        failures: list[Exception] = []
        frames = _until_failure(self.perceived(images), failures)
        following = next(frames, None)
        while (current := following) is not None:
            following = next(frames, None)
            source, tracks = self.step(*current)
            if following is None and not self.offline:
                self.close(tracks)
            yield source, tracks
        if failures:
            raise failures[0]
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
        """Track to the end, then go through the frames again. A run that is cut short still gives the tracks so far."""
        footage, seen = self.sequence.footage, []
        images = images or any("image" in (*stage.needs, *stage.wants) for stage in self.tracker.analyses.stages)
        is_one_pass = isinstance(footage, Arrays) and not footage.length
        try:
            for source, _ in self._online(images and is_one_pass):
                source.image = source.image if images and is_one_pass else None
                seen.append(source)
        except (KeyboardInterrupt, Exception):
            if seen:
                yield from self._finished(iter(seen))
            raise
        yield from self._finished(self._frames(pixels=True) if images and footage and not is_one_pass else iter(seen))

    def _finished(self, frames: Iterator[SourceFrame]) -> Iterator[Tracked]:
        source: SourceFrame

        def images() -> Iterator[Any]:
            nonlocal source
            for source in frames:
                source.sequence = self.sequence.name
                yield source.image

        for tracks in self.tracker.replay(self.tracker.finish(), images()):
            yield source, tracks


def _until_failure(items: Iterator[Accepted], failures: list[Exception]) -> Iterator[Accepted]:
    try:
        yield from items
    except Exception as error:
        failures.append(error)


def stage_files(settings: Settings, sequence: Clip) -> list[Path]:
    """The files that the recipe's parameters name, such as weights."""
    values = chain.from_iterable(spec.parameters.values() for spec in settings.recipe.stages.values())
    names = [value for value in values if isinstance(value, str)]
    paths = dict.fromkeys(folder / name for name in names for folder in (Path(), sequence.folder or Path()))
    return list(filter(os.path.isfile, paths))  # unlike Path.is_file, this takes any text
