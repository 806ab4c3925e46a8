"""The loop that takes one tracker through one sequence."""

import os
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.tracks import Event, Tracks
from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.core.runtime.tracker import Tracker
from trackweave.io.arrays import Arrays
from trackweave.io.box_table import MAX_FRAME, BoxTable
from trackweave.io.frames import SourceFrame
from trackweave.io.sources import Clip
from trackweave.running.analysing import measures_of, warn_of_misplaced
from trackweave.running.detecting import doubts, read_detections, with_detections
from trackweave.running.look_ahead import LookAhead
from trackweave.running.schedule import FixedSchedule
from trackweave.running.settings import Settings
from trackweave.running.threads import Item, ahead

AHEAD = 2  # frames, or batches of them
BATCH_SIZE = 4  # for a detector that states no `batch_size`
LONG_GAP = 1000  # frames

Accepted = tuple[SourceFrame, Frame]
Tracked = tuple[SourceFrame, Tracks]
Found = tuple[Any, Any]  # detections and their fields
Prepare = Callable[["Run"], None]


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
        prepare: Prepare | None = None,
    ) -> None:
        sequence = with_detections(sequence, settings)
        if table is None and sequence.detections:
            table = read_detections(sequence.detections, sequence, settings)
        if table is not None and sequence.footage is None:
            sequence = replace(sequence, length=sequence.length or table.last_frame)
        self.schedule = FixedSchedule(settings.detect_every, table, sequence.fps)
        skips = max(settings.detect_every, self.schedule.stride) > 1 or (sequence.live and table is None)
        if skips and sequence.footage is not None:
            settings = settings.following(is_recorded=bool(sequence.footage.files))
        self.sequence, self.settings, self.table, recipe = sequence, settings, table, settings.recipe
        self.offline = bool(recipe.of_kind("postprocess"))
        self.is_scheduled = bool(recipe.of_kind("schedule")) and table is None and settings.detect_every == 1
        """Whether the tracks have a say in which frames are detected in."""
        self._look_ahead: LookAhead | None = None
        self.tracker = Tracker(
            recipe,
            fps=sequence.fps,
            device=settings.device,
            folder=sequence.folder,
            class_names=(table is not None and table.class_names) or None,
            offline=self.offline,
            share=share.tracker if share and table is None else None,
        )
        fields = [
            name
            for name in (table.field_names if table is not None else ())
            if name != "embeddings" or recipe.of_kind("appearance")
        ]
        self.given: dict[str, Any] = {"detections": table is not None, "fields": tuple(fields)}
        """What it passes to the tracker besides images."""
        if prepare:
            prepare(self)
        warn_of_misplaced(self.tracker, sequence, table)
        self.measures = measures_of(self.tracker)
        """The columns that its rows have besides the usual."""
        self.found: dict[int, Found] = {}
        """By frame, what the detector found in an earlier pass."""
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
        if self.offline:
            return self._post_processed(images)
        for schedule in self.tracker.assembly.of_kind("schedule"):
            if frames := self.tracker.context.frames(schedule.look_ahead):
                return self._looking_ahead(frames, images)
        return self._online(images)

    def all_tracks(self) -> BoxTable:
        # Only the rows: a frame's `Tracks` also hold its details and fields, such as masks.
        rows = [(frame.number, np.array(tracks)) for frame, tracks in self.tracked() if len(tracks)]
        source = f"the tracks of {self.sequence.name}"
        return BoxTable.from_tracks(rows, class_names=self.tracker.class_names, source=source)

    def is_due(self, source: SourceFrame) -> bool:
        """Whether to detect in the next frame. A `schedule` stage can say only once the last one has been tracked."""
        if self.is_scheduled:
            return self.tracker.is_due(source.number, source.timestamp, source.image)
        return self.schedule.is_due(source.number, self.count)

    def accept(self, source: SourceFrame, detect: bool | None = None, found: Found = (None, None)) -> Accepted:
        """Take in the next frame, with its detections and their fields if they were `found` or come from a file."""
        number, table, (detections, fields) = source.number, self.table, found
        detect = self.schedule.is_due(number, self.count) if detect is None else detect
        self.count += 1
        source.sequence = self.sequence.name
        if detect and table is not None:
            detections = table.detections_at(number)
            fields = table.fields_at(number, self.given["fields"]) if self.given["fields"] else None
        elif detect and self.found:
            detections, fields = self.found.pop(number, found)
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
        if self._look_ahead:
            self._look_ahead.take(source, frame, tracks)
        return source, tracks

    def close(self, last: Tracks | None) -> None:
        """End the living tracks, as part of the last frame if that has not been handed out yet."""
        events = self.tracker.close()
        if last is None:
            self.closing_events += self._look_ahead.close() if self._look_ahead else events
        elif not self._look_ahead:
            last.add_events(events)

    def _located(self, error: InputError, number: int) -> InputError:
        return InputError(f"{self.sequence.detections or self.sequence.origin}, frame {number}: {error}")

    def perceived(self, images: bool = False) -> Iterator[Accepted]:
        """Yield each frame with the work done that depends on no track. Other threads decode and perceive."""
        accepted = map(self.accept, self.frames(images or self.needs_pixels))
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

    def frames(self, pixels: bool) -> Iterator[SourceFrame]:
        """The frames to accept, each before the next is asked for."""
        footage = self.sequence.footage
        if footage is None and self.table is not None and not pixels:
            return self._without_long_gaps(self.table)
        frames: Iterator[SourceFrame] = islice(self.sequence.frames(pixels), self.settings.max_frames)
        depth = AHEAD * (BATCH_SIZE if self.is_scheduled else self._batch_size)  # decoding fills the detector's pauses
        # The caller's own generator stays on the caller's thread.
        return ahead(frames, depth) if pixels and not isinstance(footage, Arrays | None) else frames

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
        coming: Iterator[Any] = (
            self.frames(images or self.needs_pixels) if self.is_scheduled else self.perceived(images)
        )
        frames = _until_failure(coming, failures)
        following = next(frames, None)
        while (current := following) is not None:
            following = next(frames, None)
            source, tracks = self.step(*(self.accept(current, self.is_due(current)) if self.is_scheduled else current))
            if following is None and not self.offline:
                self.close(tracks)
            yield source, tracks
        if failures:
            raise failures[0]
        self.warn_about_detections()

    def _looking_ahead(self, frames: float, images: bool) -> Iterator[Tracked]:
        """A run that is cut short still gives the frames that it was holding."""
        held = self._look_ahead = LookAhead(self.tracker, frames, images := self._needs_images_later(images))
        try:
            for _ in self._online(images):
                yield from held.ready()
        except (KeyboardInterrupt, Exception):
            yield from held.rest()
            raise
        yield from held.rest()

    def _needs_images_later(self, images: bool) -> bool:
        return images or any("image" in (*stage.needs, *stage.wants) for stage in self.tracker.analyses.stages)

    def warn_about_detections(self) -> None:
        """Once the last frame is tracked."""
        if (table := self.table) is None:
            return
        messages = list(doubts(table, self.settings)) if self.sequence.detections else []
        if table.last_frame > self.position and not self.settings.max_frames:
            ending = f"{self.sequence.origin} ends at frame {self.position}"
            messages.append(f"{table.source} goes on to frame {table.last_frame}, but {ending}")
        for message in messages:
            warnings.warn(message, TrackweaveWarning, stacklevel=2)

    def _post_processed(self, images: bool) -> Iterator[Tracked]:
        """Track to the end, then go through the frames again. A run that is cut short still gives the tracks so far."""
        footage, seen = self.sequence.footage, []
        images = self._needs_images_later(images)
        is_one_pass = isinstance(footage, Arrays) and not footage.length
        try:
            for source, _ in self._online(images and is_one_pass):
                source.image = source.image if images and is_one_pass else None
                seen.append(source)
        except (KeyboardInterrupt, Exception):
            if seen:
                yield from self._finished(iter(seen))
            raise
        yield from self._finished(self.frames(pixels=True) if images and footage and not is_one_pass else iter(seen))

    def _finished(self, frames: Iterator[SourceFrame]) -> Iterator[Tracked]:
        source: SourceFrame

        def images() -> Iterator[Any]:
            nonlocal source
            for source in frames:
                source.sequence = self.sequence.name
                yield source.image

        for tracks in self.tracker.replay(self.tracker.finish(), images()):
            yield source, tracks


def _until_failure(items: Iterator[Item], failures: list[Exception]) -> Iterator[Item]:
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
