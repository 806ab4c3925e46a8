"""Runs a plugin in a tracker, and sees everything that goes into it and comes out."""

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trackweave.core.data.detections import SCORE
from trackweave.core.data.frame import Frame
from trackweave.core.data.pairs import Pairs
from trackweave.core.data.table import TrackTable
from trackweave.core.data.tracks import Event, Tracks
from trackweave.core.data.trajectories import Trajectories
from trackweave.core.recipe.graph import Given, stages_to_run
from trackweave.core.runtime.assembly import Call
from trackweave.core.runtime.kinds import Analysis, Backbone, Calibration, Cost
from trackweave.core.runtime.stage import Phase, Stage
from trackweave.core.runtime.tracker import Tracker
from trackweave.testing.fields import FieldMaker
from trackweave.testing.host import Hosted
from trackweave.testing.scenes import Scene

Outputs = list[np.ndarray]
"""All that a stage returned during one frame, and then the frame's rows and the fields that the stage gives."""
Audit = Callable[[Any, str, tuple[Any, ...], Any], None]
"""Takes the stage, the name of one of its calls, that call's arguments, and what it returned."""


class Shot(NamedTuple):
    """The arguments of one `Tracker.update`."""

    detections: np.ndarray | None
    image: np.ndarray | None
    embeddings: np.ndarray | None
    timestamp: float
    detect: bool = True
    warp: np.ndarray | None = None
    makers: Mapping[str, FieldMaker] = {}
    size: tuple[int, int] = (0, 0)

    def undetected(self) -> "Shot":
        return self._replace(detections=None, embeddings=None, detect=False)

    def scheduled(self, tracker: Tracker) -> "Shot":
        """Its boxes stand for the detector's, so they go if the recipe's schedule would not detect."""
        if self.detections is None or not tracker.recipe.of_kind("schedule"):
            return self
        return self if tracker.is_due(tracker.counts["frames"] + 1, self.timestamp, self.image) else self.undetected()

    def arguments(self) -> dict[str, Any]:
        """Copies of the arrays, and the fields of the boxes."""
        given = {key: value.copy() if isinstance(value, np.ndarray) else value for key, value in self._asdict().items()}
        del given["makers"], given["size"]
        if self.detections is not None and self.makers:
            given["fields"] = {name: make(self.detections[:, :4], self.size) for name, make in self.makers.items()}
        return given


def shots_of(
    scene: Scene, tracker: Tracker, kind: str | None, warps: bool, makers: Mapping[str, FieldMaker]
) -> list[Shot]:
    """A scene as input. It supplies whatever it can, except what a plugin of this `kind` is to compute."""
    detections, embeddings = kind != "detector", kind not in ("detector", "appearance")
    warps = warps and kind != "camera"
    fields = ("embeddings",) * embeddings + tuple(makers)
    images = tracker.uses_image(detections=detections, fields=fields, warp=warps) or any(
        "image" in (*stage.needs, *stage.wants) for stage in _unread(tracker)
    )
    return [
        Shot(
            frame.detections if detections else None,
            scene.image(frame) if images else None,
            frame.embeddings if embeddings else None,
            frame.timestamp,
            warp=frame.warp if warps else None,
            makers=makers,
            size=scene.size,
        )
        for frame in scene
    ]


def tracker_for(plugin: Hosted, folder: Path) -> Tracker:
    """`folder` holds the scene's files, for plugins that read a sequence's."""
    return Tracker(plugin.recipe, folder=folder, offline=plugin.spec.kind == "postprocess")


def _unread(tracker: Tracker) -> list[Stage]:
    """The stages that work on demand, that no stage asks, and that need only the frame to be asked."""
    running = stages_to_run(tracker.recipe.stages, Given(image=True))
    idle = [tracker.assembly.stages[name] for name in tracker.recipe.stages if name not in running]
    return [stage for stage in idle if len(inspect.signature(getattr(stage, stage.method)).parameters) == 1]


def ask_unread(tracker: Tracker, name: str) -> None:
    """Stand in for the stage that would read this one, if it otherwise never runs."""
    if tracker.assembly.stages[name] not in _unread(tracker):
        return
    unread = tracker.stage(name)

    def wrap(stage: Stage, phase: str, step: Call) -> Call:
        def asking(frame: Frame) -> None:
            unread.features(frame) if isinstance(unread, Backbone) else unread.work(frame)
            step(frame)

        return asking if (stage.kind, phase) == ("lifecycle", "run") else step

    tracker.watch(wrap)


class WatchedTracker:
    """One tracker whose stage under test is watched."""

    def __init__(self, plugin: Hosted, tracker: Tracker, audit: Audit | None = None) -> None:
        self.tracker, self._audit = tracker, audit
        self.stage: Any = tracker.assembly.stages[plugin.spec.name]  # `Tracker.stage` would load it before its inputs
        self.tracks: TrackTable = tracker._table
        self.calls = 0
        self.changed: set[str] = set()
        """The inputs that the stage wrote to."""
        self._outputs: Outputs = []
        tracker.watch(self._watched, ("run", "observe", "work"))
        ask_unread(tracker, plugin.spec.name)

    def step(self, shot: Shot) -> Outputs:
        self._outputs = []
        return self._with_result(self.tracker.update(**shot.scheduled(self.tracker).arguments()))

    def _with_result(self, tracks: Tracks) -> Outputs:
        given = [tracks.fields[name] for name in self.stage.gives_fields if name in tracks.fields]
        return [*self._outputs, np.asarray(tracks), *_arrays_in(given)]

    def run_ahead(self, shots: list[Shot], backwards: bool) -> list[Outputs]:
        """As `run`, but every frame is perceived before the first is tracked."""
        frames, early = [], {}
        for number, shot in enumerate(shots, 1):
            given = shot.arguments()
            if (embeddings := given.pop("embeddings")) is not None:
                given["fields"] = {**given.get("fields", {}), "embeddings": embeddings}
            frames.append(self.tracker.accept(number, **given))

        def wrap(stage: Stage, name: str, call: Call) -> Call:
            def noted(batch: list[Frame]) -> Any:
                results = call(batch)
                early[batch[0].number] = list(_arrays_in(results))
                return results

            return noted if stage is self.stage else call

        self.tracker.watch(wrap, ("work_on_batch",))
        for frame in frames[::-1] if backwards else frames:
            self.tracker.perceive([frame])
        outputs = []
        for frame in frames:
            self._outputs = early.get(frame.number, [])
            outputs.append(self._with_result(self.tracker.step(frame)))
        return outputs + self.finish()

    def finish(self) -> list[Outputs]:
        """What post-processing gives, or analysis when the tracks end."""
        if isinstance(self.stage, Analysis):
            return [list(_arrays_in([self.tracker.close(), self.stage.summary()]))]
        return [list(_arrays_in(self.tracker.finish()))] if self.stage.kind == "postprocess" else []

    def run(self, shots: Iterable[Shot]) -> list[Outputs]:
        return [self.step(shot) for shot in shots] + self.finish()

    def _watched(self, stage: Stage, name: str, original: Call) -> Call:
        if stage is not self.stage:
            return original
        is_main, method = name == "work", stage.method if name == "work" else name
        may_change_tracks = Phase.PREDICT <= stage.phase <= Phase.DECIDE and not stage.on_demand
        with_tracks = is_main and not may_change_tracks

        def call(*arguments: Any) -> Any:
            is_cost = is_main and isinstance(stage, Cost)  # it fills its last argument
            read = arguments[:-1] if is_cost else arguments
            inputs = {label: array for given in read for label, array in _inputs(given, stage, with_tracks).items()}
            before = {label: array.tobytes() for label, array in inputs.items()}
            result = original(*arguments)
            result = list(result) if isinstance(result, Iterator) else result
            self.calls += 1
            self.changed |= {f"{method}() changes {key}" for key in inputs if inputs[key].tobytes() != before[key]}
            output = arguments[-1] if is_cost else result
            if is_main:
                self._outputs += _arrays_in(output)
            elif isinstance(stage, Calibration):
                self._outputs += _arrays_in(arguments[0].detections.scores)
            if self._audit:
                self._audit(self.stage, name, arguments, output)
            return result

        return call


def _inputs(given: Any, stage: Stage, with_tracks: bool) -> dict[str, np.ndarray]:
    """The arrays in an argument that a stage may only read."""
    arrays: dict[str, Any] = {"its boxes": given}
    if isinstance(given, Frame):
        arrays = {"frame.image": given.image, "frame.warp": given.warp}
        if hasattr(given, "detections"):
            rows = given.detections.rows
            arrays |= {"frame.detections.boxes": rows[:, :SCORE], "frame.detections": rows[:, SCORE + 1 :]}
            arrays["frame.detections.scores"] = None if isinstance(stage, Calibration) else rows[:, SCORE]
            arrays |= {f"frame.fields['{name}']": values for name, values in given.given_fields.items()}
        if with_tracks and hasattr(given, "tracks"):
            arrays |= {"frame.tracks": given.tracks.rows, "frame.tracks.predicted": given.tracks.predicted}
    elif isinstance(given, Tracks):
        arrays = {"tracks": np.asarray(given)}
    elif isinstance(given, Pairs):
        arrays = {"pairs.index": given.index}
    elif isinstance(given, Trajectories):
        arrays = {"trajectories.rows": given.rows, "trajectories.frames": given.frames}
    return {label: array for label, array in arrays.items() if isinstance(array, np.ndarray)}


def _arrays_in(value: Any) -> Iterator[np.ndarray]:
    """Copies of the numbers and the text in a stage's output."""
    if hasattr(value, "detach"):
        yield value.detach().cpu().float().numpy().copy()
    elif isinstance(value, str):
        yield np.frombuffer(value.encode(), np.uint8)
    elif isinstance(value, Event):
        yield from _arrays_in([*value, value.details])
    elif isinstance(value, np.ndarray) and value.dtype.kind not in "fiub":
        yield from _arrays_in(value.tolist())
    elif isinstance(value, np.ndarray | np.number | np.bool_ | int | float):
        yield np.array(value, np.float64)
    elif dataclasses.is_dataclass(value):
        yield from _arrays_in([getattr(value, field.name) for field in dataclasses.fields(value)])
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _arrays_in(item)
