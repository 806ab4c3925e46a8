"""The runner: one object that tracks frame after frame, whatever the recipe."""

import math
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy import empty

from trackweave.core.data.bookkeeping import report
from trackweave.core.data.conversion import as_image, as_warp
from trackweave.core.data.corrections import correct_ids
from trackweave.core.data.frame import Frame
from trackweave.core.data.table import State, TrackTable
from trackweave.core.data.tracks import DETAILS, VELOCITY, Event, Tracks
from trackweave.core.data.trajectories import Trajectories
from trackweave.core.errors import InputError, RecipeError, nearest
from trackweave.core.recipe.graph import working_stages
from trackweave.core.recipe.resolve import Recipe, RecipeSource, load_recipe
from trackweave.core.runtime.analyses import Analyses
from trackweave.core.runtime.assembly import Assembly, Plan, Wrapper
from trackweave.core.runtime.clock import Clock
from trackweave.core.runtime.detectors import numbered
from trackweave.core.runtime.evidence import Evidence
from trackweave.core.runtime.offline import RowLog
from trackweave.core.runtime.perception import perceive_together
from trackweave.core.runtime.snapshot import read_snapshot, restore_snapshot, take_snapshot, write_snapshot
from trackweave.core.runtime.stage import Context
from trackweave.core.runtime.validation import HIGHEST, INVALID, LOWEST, VALID, Validator, warn

_NO_DETECTIONS = np.empty((0, 6))
_MAPPINGS = (dict, Mapping)  # the first is much quicker to test
_ADVICE_INTERVAL = 30  # frames


class Tracker:
    """Follows objects through one video. Trackers share no state, so each thread can have its own.

    `recipe` is a name, a path or a mapping, and `overrides` look like `{"strong.max_cost": 0.8}`. `fps` is the
    nominal frame rate. `folder` is where stages find a sequence's files. `class_names` name the classes of the
    detections that you pass. With `offline`, the tracker keeps every row for `finish`, which post-processes them.
    With `share`, it uses another tracker's loaded detector, if that needs nothing but the image.
    """

    assembly: Assembly
    _clock: Clock
    _last_id: int
    _log: RowLog | None
    advised: bool
    """Whether it is done warning of settings that do not fit the data."""

    def __init__(
        self,
        recipe: RecipeSource = "default",
        overrides: Mapping[str, Any] | None = None,
        fps: float | None = 30.0,
        *,
        device: str | None = None,
        folder: str | os.PathLike[str] | None = None,
        class_names: Mapping[int, str] | Sequence[str] | None = None,
        offline: bool = False,
        share: "Tracker | None" = None,
    ) -> None:
        fps = 30.0 if fps is None else fps
        if not (isinstance(fps, float | int | Real) and 0 < fps < math.inf):
            raise InputError(f"fps must be a positive number, not {fps!r}")
        self.recipe: Recipe = load_recipe(recipe, overrides)
        self.context = Context(float(fps), device, Path(folder) if folder else None, numbered(class_names) or None)
        self._offline = offline
        self._table = TrackTable()
        self.assembly = Assembly(self.recipe, self.context, self._table, None if share is None else share.assembly)
        self.analyses = Analyses(self.assembly)
        self._validator: Validator = self.assembly.validator
        (self._lifecycle,) = self.assembly.of_kind("lifecycle")
        self._reporting, self._plans = self._lifecycle.reporting_rules(), self.assembly.plans
        self._wanted, self._schedules = self.assembly.detectors.wanted, self.assembly.of_kind("schedule")
        self.analyses_in_step = bool(self.analyses.stages) and not offline
        """A caller that revises the rows turns this off, and passes the final ones to `analyses` itself."""
        self.reset()

    def update(
        self,
        detections: Any = None,
        image: Any = None,
        embeddings: Any = None,
        timestamp: float | None = None,
        *,
        detect: bool = True,
        warp: Any = None,
        fields: Mapping[str, Any] | None = None,
    ) -> Tracks:
        """Track one frame.

        `detections` are (N, 5) or (N, 6): x1, y1, x2, y2, score[, class]; without them the recipe's detector runs on
        the BGR `image`. `detect=False` says that the detector did not run, so tracks only move on. `fields` are named
        arrays with a row for each detection, which follow it to its track. `embeddings` are one, and stand in for the
        appearance stage, as a (2, 3) `warp` does for the camera stage. `timestamp` is in seconds.
        """
        if timestamp is not None:
            self._clock.check_unit(timestamp)
        if embeddings is not None:
            fields = {**(fields or {}), "embeddings": embeddings}
        if detections is None and detect and image is not None:
            detect = self.is_due(self._clock.number + 1, timestamp, image)
        return self.step(self.accept(self._clock.number + 1, timestamp, image, detections, fields, warp, detect))

    def is_due(self, number: int, timestamp: float | None, image: Any) -> bool:
        """Whether the recipe's schedule wants the detector to run on the next frame. Without one, it always does."""
        if not self._schedules:
            return True
        frame = Frame(number, None if image is None else as_image(image), timestamp)
        frame.tracks = self._table
        replace(self._clock).advance(frame)
        try:
            return bool(self.assembly.loaded(self._schedules[0].name).work(frame))
        except Exception as error:
            raise self.assembly.blame(error, number)  # noqa: B904

    def accept(
        self,
        number: int,
        timestamp: float | None = None,
        image: Any = None,
        detections: Any = None,
        fields: Mapping[str, Any] | None = None,
        warp: Any = None,
        detect: bool = True,
    ) -> Frame:
        """Check a frame's input and make it one object, for `perceive` and `step`. No track changes."""
        frame = Frame(number, None if image is None else as_image(image), timestamp)
        if warp is not None:
            frame.warp = as_warp(warp)
        if fields is not None and not isinstance(fields, _MAPPINGS):
            raise InputError(f"fields are a dict of arrays, such as {{'masks': masks}}, not {type(fields).__name__}")
        if not detect:
            if detections is not None and len(detections):
                raise InputError("detect=False says that the detector did not run, but detections were passed")
            frame.detected, detections = False, _NO_DETECTIONS
        if detections is not None:
            self._validator.take(frame, detections, fields, self._wanted)
            given: tuple[Any, ...] = image is not None, True, warp is not None, not len(frame._detections.rows)
        elif fields:
            raise InputError(f"{' and '.join(fields)} belong to detections, and none were passed")
        else:
            given = image is not None, False, warp is not None, False
        if frame.given_fields:
            given += tuple(frame.given_fields)
        plan = frame.plan = self._plans.get(given) or self._plan(given)
        frame.running, frame.min_score = plan.running, plan.min_score
        return frame

    def _plan(self, given: tuple[Any, ...]) -> Plan:
        if not self._offline and (stages := self.recipe.of_kind("postprocess")):
            raise RecipeError(
                f"recipe '{self.recipe.name}' post-processes whole tracks ({', '.join(s.name for s in stages)}), "
                "which cannot be done frame by frame. Use trackweave.track(), or pass offline=True and call finish()."
            )
        return self.assembly.plan(*given)

    def perceive(self, frames: Iterable[Frame]) -> None:
        """Do, in batches, the work that depends on no track. It may run on another thread, ahead of `step`."""
        perceive_together([(self.assembly, frame) for frame in frames])

    def step(self, frame: Frame) -> Tracks:
        """Track an accepted frame, doing whatever `perceive` has not."""
        table = frame.tracks = self._table
        table.history.coming = frame.given_fields
        self._clock.advance(frame)
        try:
            if (warp := frame._warp) is not None:
                frame.move_camera(warp)
            if frame.steps > 1:
                self._lifecycle.skip(frame)
            for call in frame.plan.calls:
                call(frame)
            if frame.corrections:
                changes, corrections, self._last_id = correct_ids(table, frame.corrections, self._last_id)
        except Exception as error:
            table.forget_frame()
            raise self.assembly.blame(error, frame.number)  # noqa: B904

        detections, size = frame._detections, table.size
        rows, details = empty((size, 8)), empty((size, DETAILS))
        count, ended, self._last_id = report.call(
            table.rows, table.predicted, detections.rows, self._reporting, frame.detected, frame.clock, frame.count,
            self._last_id, rows, details,
        )  # fmt: skip
        if ended:
            table.remove_ended()
        blocks = None
        if frame.given_fields or table.history.blocks:
            blocks = table.history.add(frame.count, frame.given_fields, table.rows)
        time, names = (frame.clock - 1) / self._clock.fps, self.assembly.detectors.known_names
        if frame.corrections:
            details = np.vstack([details, changes])
        tracks = Tracks(rows[:count], details, detections, frame.number, time, blocks, names)
        if frame.corrections:
            tracks.add_events(corrections)
        if self._log is not None:
            self._log.add(frame, tracks)
        if (unit := detections.unit if frame.detected else self._validator.unit) is not None:
            for boxes in (rows[:count, :4], details[:count, :4], detections.boxes):
                boxes /= unit
            details[:count, VELOCITY : VELOCITY + 2] /= unit[:2]
        if not self.advised and frame.count % _ADVICE_INTERVAL == 0:
            self._advise(final=False)
        if self.analyses_in_step:
            self.analyses.analyse(frame, tracks)
        return tracks

    def evidence(self, final: bool) -> Evidence:
        """What the stages' `advise` gets to know."""
        lowest, highest, valid = self._validator.totals[[LOWEST, HIGHEST, VALID]].tolist()
        count = int(valid) - self._validator.unwanted
        return Evidence(self._lifecycle, count, lowest, highest, self._table.births, self._last_id, final)

    def _advise(self, final: bool) -> None:
        """Warn once there is enough to go by. A run that has reported nothing, and not said why, says so at its end."""
        evidence, validator = self.evidence(final), self._validator
        if not (final or evidence.is_plenty):
            return
        advice = [text for stage in self.assembly.distinct() if evidence.count for text in stage.advise(evidence)]
        if validator.unwanted and not evidence.count:
            wanted, names = " or ".join(map(str, self._wanted)), self.class_names
            present = ", ".join(names.get(number, str(number)) for number in sorted(validator.unwanted_classes))
            advice.append(f"nothing is tracked, as the detections have no {wanted}. Their classes are {present:.200}.")
        self.advised = bool(final or evidence.ids or (advice and not evidence.births))
        for text in advice if self.advised else ():
            warn(text)

    def close(self) -> list[Event]:
        """End every track, as when the video is over. Returns their `ended` events, and what analysis makes of them."""
        if not self.advised:
            self._advise(final=True)
        living = self._table.ids[self._table.states != State.ENDED].tolist()
        self._table.clear()
        events = [Event("ended", track) for track in sorted(living) if track]
        time = (self._clock.elapsed - 1) / self._clock.fps
        return self.analyses.close(events, self._clock.number, time) if self.analyses_in_step else events

    def finish(self) -> Trajectories:
        """Close an `offline` tracker, and return all its rows after the recipe's post-processing."""
        if self._log is None:
            raise InputError("finish() needs a tracker that was made with offline=True")
        self.close()
        return self._log.processed(self.assembly)

    def replay(self, finished: Trajectories, images: Iterable[np.ndarray | None] = ()) -> Iterator[Tracks]:
        """Go through what `finish` returned frame by frame, with events and fields. Analysis stages work now."""
        if self._log is None:
            raise InputError("replay() needs a tracker that was made with offline=True")
        pictures = iter(images)
        for frame, tracks in self._log.frames(finished, self.class_names):
            frame.image = next(pictures, None)
            self.analyses.analyse(frame, tracks)
            if frame.number == finished.length:
                endings = [Event("ended", track) for track in sorted(tracks.ids)]
                tracks.add_events(self.analyses.close(endings, tracks.number, tracks.time))
            yield tracks

    def reset(self) -> None:
        """Become a new tracker, without loading any model again."""
        self._table.clear()
        self._table.births = self._last_id = 0
        self._clock = Clock(self.context.fps)
        self._log = RowLog() if self._offline else None
        self.advised = False
        self._validator.reset()
        self.assembly.detectors.given_names = {}
        self.assembly.detectors.learn_names({})
        for stage in self.assembly.distinct():
            stage.state = {}
        self.assembly.forget_recordings()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the recipe and all state to one file, from which `load` goes on exactly."""
        if self._offline:
            raise InputError("an offline tracker holds the whole run's rows, and cannot be saved")
        progress = {"clock": asdict(self._clock), "last_id": self._last_id, "advised": self.advised}
        write_snapshot(path, take_snapshot(self.assembly, self._table, progress))

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, device: str | None = None, share: "Tracker | None" = None
    ) -> "Tracker":
        snapshot = read_snapshot(path)
        header = snapshot.header
        names, fps = dict(header["class_names"] or ()) or None, header["clock"]["fps"]
        tracker = cls(
            header["recipe"], None, fps, device=device, folder=header["folder"], class_names=names, share=share
        )
        restore_snapshot(snapshot, tracker.assembly, tracker._table)
        tracker._clock, tracker._last_id = Clock(**header["clock"]), header["last_id"]
        tracker.advised = header["advised"]
        return tracker

    @property
    def class_names(self) -> dict[int, str]:
        """Names by class number: those that you passed, those of your detections, or the loaded detectors'."""
        return self.assembly.detectors.class_names

    @property
    def idle(self) -> bool:
        """Whether no track is alive."""
        return self._table.size == 0

    @property
    def counts(self) -> dict[str, int]:
        """How often the unusual has happened, such as `invalid detections` and `frames without a warp`."""
        counts = {"frames": self._clock.frames, "invalid detections": int(self._validator.totals[INVALID])}
        for stage in self.assembly.distinct():
            counts |= {key[6:]: value for key, value in stage.state.copy().items() if key.startswith("count:")}
        return counts

    @property
    def learned(self) -> dict[str, dict[str, Any]]:
        """What stages have estimated from the stream so far, by stage."""
        return {stage.name: learned for stage in self.assembly.distinct() if (learned := stage.learned())}

    @property
    def summary(self) -> dict[str, dict[str, Any]]:
        """What the analysis stages have found so far, by stage."""
        return {stage.name: stage.summary() for stage in self.analyses.stages}

    def stage(self, name: str) -> Any:
        """One of this tracker's stages, by name or by kind, with its models loaded."""
        names = [name] if name in self.assembly.stages else [spec.name for spec in self.recipe.of_kind(name)]
        if not names:
            raise RecipeError(f"there is no stage '{name}'. {nearest(name, self.assembly.stages)}")
        return self.assembly.loaded(names[0])

    def working_stages(self, **given: Any) -> list[str]:
        """The stages that would compute something if given `image`, `detections`, `warp` or these `fields`."""
        inputs = self.assembly.given(**given)
        return [spec.name for spec in working_stages(self.recipe.stages, inputs) if spec.name not in inputs.replaced]

    def uses_image(self, **given: Any) -> bool:
        """Whether any stage would look at the image, given `detections`, a `warp` or these `fields` as well."""
        working = [self.recipe.stages[name] for name in self.working_stages(image=True, **given)]
        plugins = [part.plugin for spec in working for part in (spec, *spec.costs)]
        return any("image" in (*plugin.needs, *plugin.wants) for plugin in plugins)

    def watch(self, wrapper: Wrapper, calls: Collection[str] = ("run", "observe")) -> None:
        """Wrap these calls of each stage, to time or inspect the real run. A tracker nobody watches pays nothing."""
        self.assembly.watch(wrapper, calls)
