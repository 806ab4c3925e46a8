"""The runner: one object that tracks frame after frame, whatever the recipe."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from trackweave.core.data.bookkeeping import report
from trackweave.core.data.frame import Frame
from trackweave.core.data.table import State, TrackTable
from trackweave.core.data.tracks import Event, Tracks
from trackweave.core.data.trajectories import Trajectories
from trackweave.core.errors import InputError, RecipeError, nearest
from trackweave.core.recipe.graph import Given, is_supplied, stages_to_run
from trackweave.core.recipe.resolve import Recipe, RecipeSource, load_recipe
from trackweave.core.runtime.advice import advise_on_scores
from trackweave.core.runtime.assembly import Assembly, Plan, Wrapper
from trackweave.core.runtime.clock import Clock
from trackweave.core.runtime.offline import RowLog
from trackweave.core.runtime.snapshot import Snapshot, read_snapshot, write_snapshot
from trackweave.core.runtime.stage import Context
from trackweave.core.runtime.validation import INVALID, as_array, as_image, class_names_of, numbered

_NO_DETECTIONS = np.empty((0, 6))
_ADVICE_INTERVAL = 30  # frames


class Tracker:
    """Follows objects through one video. Trackers share nothing, so each thread can have its own.

    `recipe` is a name, a path or a mapping, and `overrides` look like `{"strong.max_cost": 0.8}`. `fps` is the
    nominal frame rate. `folder` is where stages find a sequence's files. `class_names` name the classes of the
    detections that you pass. With `offline`, the tracker keeps every row for `finish`, which post-processes them.
    """

    _clock: Clock
    _last_id: int
    _recording: RowLog | None
    _advised: bool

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
    ) -> None:
        fps = 30.0 if fps is None else fps
        if isinstance(fps, str) or not 0 < fps < math.inf:
            raise InputError(f"fps must be a positive number, not {fps!r}")
        self.recipe: Recipe = load_recipe(recipe, overrides)
        self.context = Context(float(fps), device, Path(folder) if folder else None, numbered(class_names) or None)
        self._offline = offline
        self._table = TrackTable()
        self._assembly = Assembly(self.recipe, self.context, self._table)
        self._intake, self._lifecycle = self._assembly.intake, self._assembly.only("lifecycle")
        self._reporting = self._lifecycle.reporting_rules()
        self._plans: dict[tuple[bool, ...], Plan] = {}
        self._wrappers: list[Wrapper] = []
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
    ) -> Tracks:
        """Track one frame.

        `detections` are (N, 5) or (N, 6): x1, y1, x2, y2, score[, class]; without them the recipe's detector runs on
        the BGR `image`. `detect=False` says that the detector did not run, so tracks only move on. `embeddings` stand
        in for the appearance stage, and a (2, 3) `warp` for the camera stage. `timestamp` is in seconds.
        """
        # Everything that can refuse the frame comes before anything changes.
        clock, table = self._clock, self._table
        steps = 1.0 if timestamp is None else clock.steps_to(timestamp)
        frame = Frame(clock.frames + 1, None if image is None else as_image(image))
        if warp is not None:
            warp = _as_warp(warp)
        if not detect:
            if detections is not None and len(detections):
                raise InputError("detect=False says that the detector did not run, but detections were passed")
            frame.detected, detections = False, _NO_DETECTIONS
        if detections is not None:
            frame.detections = self._intake.take(detections, frame.image)
            if embeddings is not None:
                frame.embeddings = self._intake.take_embeddings(embeddings, frame.detections)
        elif embeddings is not None:
            raise InputError("embeddings belong to detections, and none were passed")
        is_empty = detections is not None and not len(frame.detections.rows)
        given = image is not None, detections is not None, frame.embeddings is not None, warp is not None, is_empty
        calls, frame.running, frame.min_score = self._plans.get(given) or self._plan(given)

        clock.advance(steps, timestamp)
        frame.tracks, frame.steps, frame.clock = table, steps, clock.elapsed
        try:
            if warp is not None:
                frame.move_camera(warp)
            if steps > 1:
                self._lifecycle.skip(frame)
            for call in calls:
                call(frame)
        except Exception as error:
            table.forget_frame()
            raise self._assembly.blame(error, frame.number)  # noqa: B904
        return self._report(frame)

    def _plan(self, given: tuple[bool, ...]) -> Plan:
        if not self._offline and (stages := self.recipe.of_kind("postprocess")):
            raise RecipeError(
                f"recipe '{self.recipe.name}' post-processes whole tracks ({', '.join(s.name for s in stages)}), "
                "which cannot be done frame by frame. Use trackweave.track(), or pass offline=True and call finish()."
            )
        plan = self._plans[given] = self._assembly.plan(Given(*given), self._wrappers)
        return plan

    def _report(self, frame: Frame) -> Tracks:
        table, detections, unit = self._table, frame.detections, self._intake.unit
        rows, details = np.empty((table.size, 8)), np.empty((table.size, 6))
        count, ended, self._last_id = report.call(
            table.rows, table.predicted, detections.rows, self._reporting, frame.detected, frame.clock,
            self._last_id, rows, details,
        )  # fmt: skip
        rows = rows[:count]
        if ended:
            table.remove_ended()
        if self._recording is not None:
            self._recording.add(frame, rows)
        if unit is not None:
            for boxes in (rows[:, :4], details[:count, :4], detections.boxes):
                boxes /= unit
        if not self._advised and frame.number % _ADVICE_INTERVAL == 0:
            self._advised = advise_on_scores(self._assembly, table.births, final=False)
        return Tracks(rows, details, detections)

    def close(self) -> list[Event]:
        """End every track, as when the video is over, and return those `ended` events."""
        self._advised = self._advised or advise_on_scores(self._assembly, self._table.births, final=True)
        living = self._table.ids[self._table.states != State.ENDED].tolist()
        self._table.clear()
        return [Event("ended", track) for track in sorted(living) if track]

    def finish(self) -> Trajectories:
        """Close an `offline` tracker, and return all its rows after the recipe's post-processing."""
        if self._recording is None:
            raise InputError("finish() needs a tracker that was made with offline=True")
        self.close()
        return self._recording.processed(self._assembly, self._clock.frames)

    def reset(self) -> None:
        """Become a new tracker, without loading any model again."""
        self._table.clear()
        self._table.births = self._last_id = 0
        self._clock = Clock(self.context.fps)
        self._recording = RowLog() if self._offline else None
        self._advised = False
        self._intake.reset()
        for stage in self._assembly.distinct():
            stage.state = {}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the recipe and all state to one file, from which `load` goes on exactly."""
        if self._offline:
            raise InputError("an offline tracker holds the whole run's rows, and cannot be saved")
        header = {
            "recipe": self.recipe.to_dict(),
            "folder": self.context.folder and str(self.context.folder),
            "class_names": list(self.class_names.items()) if self.context.class_names else None,
            "clock": asdict(self._clock),
            "intake": self._intake.export(),
            "births": int(self._table.births),
            "last_id": self._last_id,
            "advised": self._advised,
        }
        states = {(stage.name, key): value for stage in self._assembly.distinct() for key, value in stage.state.items()}
        write_snapshot(path, Snapshot(header, self._table.export(), states))

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, device: str | None = None) -> "Tracker":
        header, columns, states = read_snapshot(path)
        names = dict(header["class_names"] or ()) or None
        tracker = cls(header["recipe"], None, header["clock"]["fps"], device=device, folder=header["folder"],
                      class_names=names)  # fmt: skip
        tracker._clock, tracker._last_id = Clock(**header["clock"]), header["last_id"]
        tracker._advised, tracker._table.births = header["advised"], header["births"]
        tracker._intake.restore(header["intake"])
        tracker._table.restore(columns)
        for (name, key), value in states.items():
            tracker._assembly.stages[name].state[key] = value
        return tracker

    @property
    def class_names(self) -> dict[int, str]:
        """Names by class number: those that you passed, or else the detector's once it is loaded."""
        return class_names_of(self._intake.detector)

    @property
    def idle(self) -> bool:
        """Whether no track is alive."""
        return self._table.size == 0

    @property
    def counts(self) -> dict[str, int]:
        """How often the unusual has happened, such as `invalid detections` and `frames without a warp`."""
        counts = {"frames": self._clock.frames, "invalid detections": int(self._intake.totals[INVALID])}
        for stage in self._assembly.distinct():
            counts |= {key[6:]: value for key, value in stage.state.items() if key.startswith("count:")}
        return counts

    def stage(self, name: str) -> Any:
        """One of this tracker's stages, by name or by kind, with its models loaded."""
        names = [name] if name in self._assembly.stages else [spec.name for spec in self.recipe.of_kind(name)]
        if not names:
            raise RecipeError(f"there is no stage '{name}'. {nearest(name, self._assembly.stages)}")
        return self._assembly.loaded(names[0])

    def working_stages(self, **given: bool) -> list[str]:
        """The stages that would compute something if `image`, `detections`, `embeddings` or `warp` were passed."""
        running = stages_to_run(self.recipe.stages, Given(**given))
        stages = self.recipe.stages.values()
        return [spec.name for spec in stages if spec.name in running and not is_supplied(spec, Given(**given))]

    def uses_image(self, **given: bool) -> bool:
        """Whether any stage would look at the image, given `detections`, `embeddings` or `warp` as well."""
        working = [self.recipe.stages[name] for name in self.working_stages(image=True, **given)]
        plugins = [part.plugin for spec in working for part in (spec, *spec.costs)]
        return any("image" in (*plugin.needs, *plugin.wants) for plugin in plugins)

    def watch(self, wrapper: Wrapper) -> None:
        """Wrap each stage's calls, to time or inspect the real run. A tracker that nobody watches pays nothing."""
        self._wrappers.append(wrapper)
        self._plans.clear()


def _as_warp(values: Any) -> np.ndarray:
    warp = np.array(as_array(values, "the warp"), np.float64, order="C")
    if warp.shape != (2, 3) or not np.isfinite(warp).all():
        raise InputError(f"a warp is a finite (2, 3) affine matrix; got shape {warp.shape}")
    return warp
