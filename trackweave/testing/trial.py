"""Runs a plugin in a tracker, and sees everything that goes into it and comes out."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.pairs import Pairs
from trackweave.core.data.shapes import FORMS, corners_of, standard
from trackweave.core.data.table import TrackTable
from trackweave.core.data.trajectories import Trajectories
from trackweave.core.runtime.assembly import Call
from trackweave.core.runtime.kinds import Cost
from trackweave.core.runtime.stage import Stage
from trackweave.core.runtime.tracker import Tracker
from trackweave.testing.host import Hosted
from trackweave.testing.scenes import Scene

Outputs = list[np.ndarray]
"""All that a stage returned during one frame, and then the frame's rows."""
Audit = Callable[[Any, Any, Any], None]
"""Takes the stage, its method's first argument, and what the method returned."""

_MAY_CHANGE_TRACKS = ("motion", "association", "lifecycle")


class Shot(NamedTuple):
    """The arguments of one `Tracker.update`."""

    detections: np.ndarray | None
    image: np.ndarray | None
    embeddings: np.ndarray | None
    timestamp: float
    detect: bool = True
    warp: np.ndarray | None = None

    def copied(self) -> dict[str, Any]:
        return {key: value.copy() if isinstance(value, np.ndarray) else value for key, value in self._asdict().items()}


def shots_of(scene: Scene, tracker: Tracker, kind: str | None, warps: bool) -> list[Shot]:
    """A scene as input. It supplies whatever it can, except what a plugin of this `kind` is to compute."""
    detections, embeddings = kind != "detector", kind not in ("detector", "appearance")
    warps = warps and kind != "camera"
    fields = ("embeddings", *FORMS) if embeddings else tuple(FORMS)
    images = kind == "backbone" or tracker.uses_image(detections=detections, fields=fields, warp=warps)
    return [
        Shot(
            frame.detections if detections else None,
            scene.image(frame) if images else None,
            frame.embeddings if embeddings else None,
            frame.timestamp,
            warp=frame.warp if warps else None,
        )
        for frame in scene
    ]


def tracker_for(plugin: Hosted, folder: Path) -> Tracker:
    """`folder` holds the scene's files, for plugins that read a sequence's."""
    return Tracker(plugin.recipe, folder=folder, offline=plugin.spec.kind == "postprocess")


def ask_for_features(tracker: Tracker) -> None:
    """Stand in for the stage that would read a backbone, which otherwise never runs."""
    backbone = tracker.stage("backbone")

    def wrap(stage: Stage, phase: str, step: Call) -> Call:
        def asking(frame: Frame) -> None:
            backbone.features(frame)
            step(frame)

        return asking if (stage.kind, phase) == ("lifecycle", "run") else step

    tracker.watch(wrap)


class Trial:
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
        if self.stage.kind == "backbone":
            ask_for_features(tracker)

    def step(self, shot: Shot) -> Outputs:
        self._outputs = []
        rows = self.tracker.update(**shot.copied(), fields=_shapes_in(shot, self.stage.needs_fields))
        return [*self._outputs, np.asarray(rows)]

    def finish(self) -> list[Outputs]:
        """What post-processing gives, if there is any."""
        return [list(_arrays_in(self.tracker.finish()))] if self.stage.kind == "postprocess" else []

    def run(self, shots: Iterable[Shot]) -> list[Outputs]:
        return [self.step(shot) for shot in shots] + self.finish()

    def _watched(self, stage: Stage, name: str, original: Call) -> Call:
        if stage is not self.stage:
            return original
        is_main, method = name == "work", stage.method if name == "work" else name
        with_tracks = is_main and stage.kind not in _MAY_CHANGE_TRACKS

        def call(*arguments: Any) -> Any:
            is_cost = is_main and isinstance(stage, Cost)  # it fills its last argument
            read = arguments[:-1] if is_cost else arguments
            inputs = {label: array for given in read for label, array in _inputs(given, with_tracks).items()}
            before = {label: array.tobytes() for label, array in inputs.items()}
            result = original(*arguments)
            self.calls += 1
            self.changed |= {f"{method}() changes {key}" for key in inputs if inputs[key].tobytes() != before[key]}
            if is_main:
                output = arguments[-1] if is_cost else result
                self._outputs += _arrays_in(output)
                if self._audit:
                    self._audit(self.stage, arguments[0], output)
            return result

        return call


def _shapes_in(shot: Shot, names: Collection[str]) -> dict[str, np.ndarray]:
    """Masks, keypoints or rotated boxes that follow from the shot's boxes, for a stage that needs them."""
    if shot.detections is None or not names:
        return {}
    low, high = shot.detections[:, :2], shot.detections[:, 2:4]
    oriented = np.column_stack([(low + high) / 2, high - low, np.zeros(len(low))])
    height, width = (180, 320) if shot.image is None else shot.image.shape[:2]
    across, down = (np.abs(np.arange(size) - oriented[:, [axis]]) < oriented[:, [axis + 2]] / 2
                    for axis, size in enumerate((width, height)))  # fmt: skip
    shapes = {
        "masks": down[:, :, None] & across[:, None],
        "keypoints": standard("keypoints", corners_of(oriented)),
        "oriented": oriented,
    }
    return {name: shapes[name] for name in names if name in shapes}


def _inputs(given: Any, with_tracks: bool) -> dict[str, np.ndarray]:
    """The arrays in an argument that a stage may only read."""
    arrays: dict[str, Any] = {"its boxes": given}
    if isinstance(given, Frame):
        arrays = {"frame.image": given.image, "frame.warp": given.warp}
        if hasattr(given, "detections"):
            arrays["frame.detections"] = given.detections.rows
            arrays |= {f"frame.fields['{name}']": values for name, values in given.given_fields.items()}
        if with_tracks:
            arrays |= {"frame.tracks": given.tracks.rows, "frame.tracks.predicted": given.tracks.predicted}
    elif isinstance(given, Pairs):
        arrays = {"pairs.index": given.index}
    elif isinstance(given, Trajectories):
        arrays = {"trajectories.rows": given.rows, "trajectories.frames": given.frames}
    return {label: array for label, array in arrays.items() if isinstance(array, np.ndarray)}


def _arrays_in(value: Any) -> Iterator[np.ndarray]:
    """Copies of the numbers in a stage's output."""
    if hasattr(value, "detach"):
        yield value.detach().cpu().float().numpy().copy()
    elif isinstance(value, np.ndarray | np.generic | int | float):
        yield np.array(value, np.float64)
    elif dataclasses.is_dataclass(value):
        yield from _arrays_in([getattr(value, field.name) for field in dataclasses.fields(value)])
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _arrays_in(item)
