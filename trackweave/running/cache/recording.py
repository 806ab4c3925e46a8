"""Running a detector, a camera and an appearance stage over a sequence without any tracks, to make their tapes."""

import copy
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any, NoReturn

import numpy as np

from trackweave.core.data.descriptions import Descriptions
from trackweave.core.data.frame import Frame
from trackweave.core.data.table import TrackTable
from trackweave.core.recipe.graph import StageSpec
from trackweave.core.runtime.assembly import Assembly
from trackweave.core.runtime.kinds import checked
from trackweave.core.runtime.stage import Context
from trackweave.core.runtime.validation import as_detection_table, as_image, class_names_of
from trackweave.io.box_table import BoxTable
from trackweave.io.sources import Clip
from trackweave.running.cache.replay import NotOnTape, adapter_for
from trackweave.running.cache.sources import Reading, States
from trackweave.running.cache.tape import Tape
from trackweave.running.detecting import batch_size, batches
from trackweave.running.run import AHEAD
from trackweave.running.settings import Settings
from trackweave.running.stopwatch import Stopwatch
from trackweave.running.threads import ahead

ROUNDING = 5e-3  # more than half precision moves a unit vector by


class _Isolated(Frame):
    """A frame that refuses whatever depends on the tracker, which is how a stage that reads it is kept out."""

    def __init__(self, number: int, image: np.ndarray) -> None:
        super().__init__(number, image)
        del self.steps, self.clock, self.warp, self.observations

    def __getattr__(self, name: str) -> NoReturn:
        raise NotOnTape(name)


class Recorder:
    """Records one stage. One that fails in any way gives no tape, and then fails or works in the real run."""

    def __init__(self, spec: StageSpec, assembly: Assembly, reading: Reading) -> None:
        self.stage, self.failed = assembly.stages[spec.name], False
        self._reading, self._stopwatch = reading, Stopwatch()
        self._columns: dict[str, list[np.ndarray]] = defaultdict(list)
        self._separable, self._most_probed = True, 1
        before = dict(vars(self.stage))
        with self.working():
            for name in (*spec.sources, spec.name):
                reading.named_by(assembly.recipe.stages[name])
                assembly.loaded(name)
        self._loaded = {name: value for name, value in vars(self.stage).items() if before.get(name, self) is not value}

    @contextmanager
    def working(self) -> Iterator[None]:
        try:
            with self._reading.watching():
                yield
        except Exception:
            self.failed = True

    def timed(self, method: Any, *arguments: Any) -> Any:
        if backbone := self.stage.inputs.get("backbone"):
            vars(backbone)["extract"] = self._stopwatch.timed("backbone", type(backbone).extract.__get__(backbone))
        with self._stopwatch.listening():
            return self._stopwatch.timed(self.stage.kind, method)(*arguments)

    def add(self, frame: Frame, **columns: np.ndarray) -> None:
        count = len(next(iter(columns.values())))
        for name, values in {"frames": np.full(count, frame.number), **columns}.items():
            self._columns[name].append(np.array(values))

    def detect(self, frames: list[Frame], batched: bool) -> list[np.ndarray]:
        if batched:
            results = self.timed(self.stage.detect_batch, [frame.image for frame in frames])
        else:
            results = [self.timed(self.stage.detect, frame) for frame in frames]
        tables = [_with_classes(as_detection_table(result)) for result in results]
        for frame, table in zip(frames, tables, strict=True):
            self.add(frame, detections=table)
        return tables

    def estimate(self, frame: Frame) -> None:
        warp = self.timed(self.stage.estimate, frame)
        self.add(frame, warps=np.empty((0, 2, 3)) if warp is None else checked(warp, (2, 3), "the warp")[None])

    def describe(self, frame: Frame) -> None:
        """Keep the call that the stage makes when asked for all detections, which need not be a call for all."""
        calls: list[tuple[np.ndarray, Descriptions]] = []

        def of_boxes(frame: Frame, boxes: np.ndarray) -> Descriptions:
            calls.append((boxes, type(self.stage).of_boxes(self.stage, frame, boxes)))
            return calls[-1][1]

        if not len(frame.detections):
            return
        vars(self.stage)["of_boxes"] = of_boxes
        self.timed(self.stage.of_detections, frame, np.arange(len(frame.detections)))
        [(boxes, described)] = calls
        if len(boxes):
            self.add(
                frame, boxes=boxes, vectors=described.vectors, valid=described.valid, positions=described.positions
            )
        if len(boxes) > self._most_probed:  # describe a box alone as well, to see whether the others matter
            self._most_probed = len(boxes)
            change = self.stage.of_boxes(frame, boxes[-1:]).vectors - described.vectors[-1:]
            self._separable &= bool(np.linalg.norm(change, axis=-1).max() < ROUNDING)

    def tape(self, states: States) -> Tape | None:
        remembers = self.stage.kind == "appearance" and any(not key.startswith("count:") for key in self.stage.state)
        if self.failed or remembers or not self._columns:
            return None
        with suppress(NotOnTape, OSError, ValueError):
            columns = {name: np.concatenate(parts) for name, parts in self._columns.items()}
            attributes = {name: self._as_json(name, value) for name, value in self._loaded.items()}
            seconds = dict(self._stopwatch.seconds)
            return Tape(columns, seconds, attributes, self._reading.sources(states), self._separable)
        return None

    def _as_json(self, name: str, value: Any) -> str | None:
        plugin = type(self.stage)
        value = class_names_of(self.stage) if name == "class_names" and self.stage.kind == "detector" else value
        with suppress(Exception):
            adapter = adapter_for(plugin, name)
            text = adapter.dump_json(value, warnings="error")
            if adapter.validate_json(text) == value:
                return text.decode()
        if hasattr(plugin, name) and not name.startswith("_"):
            raise NotOnTape(name)  # the class's value would stand in for it unnoticed
        return None


def record(
    specs: list[StageSpec], sequence: Clip, settings: Settings, given: BoxTable | None, states: States
) -> dict[str, Tape]:
    """Decode the sequence once, and return tapes by stage name. Unless boxes are `given`, the detector is first."""
    context = Context(sequence.fps, settings.device, sequence.folder, (given is not None and given.class_names) or None)
    setting_up = Reading(sequence.folder)
    with setting_up.watching():
        assembly = Assembly(settings.recipe, context, TrackTable())
    recorders = [Recorder(spec, assembly, copy.deepcopy(setting_up)) for spec in specs]
    detector = recorders[0] if given is None else None
    for frame, detections in _detected(sequence, settings, given, detector):
        frame.detections = assembly.intake.take(detections, frame.image)
        if assembly.intake.unit is not None:
            return {}  # boxes that are fractions of the image mean something else without it
        for recorder in recorders:
            if recorder is not detector and not recorder.failed:
                with recorder.working():
                    (recorder.estimate if recorder.stage.kind == "camera" else recorder.describe)(frame)
        if all(recorder.failed for recorder in recorders):
            break
    tapes = {spec.name: recorder.tape(states) for spec, recorder in zip(specs, recorders, strict=True)}
    if detector and not tapes[specs[0].name]:
        return {}
    return {name: tape for name, tape in tapes.items() if tape}


def _detected(
    sequence: Clip, settings: Settings, given: BoxTable | None, detector: Recorder | None
) -> Iterator[tuple[Frame, np.ndarray]]:
    """Each frame with its detections, found in the same batches as by `track`."""
    batched = detector is not None and batches(settings.recipe)
    size = batch_size(detector.stage) if detector and batched else 1
    decoded = ahead(islice(sequence.frames(), settings.max_frames), AHEAD * size)
    frames = (_Isolated(number, as_image(frame.image)) for number, frame in enumerate(decoded, 1))
    while not (detector and detector.failed) and (batch := list(islice(frames, size))):
        for frame in batch:
            frame.detected = (frame.number - 1) % settings.detect_every == 0
        due: list[Frame] = [frame for frame in batch if frame.detected]
        found = [] if given is None else [given.detections_at(frame.number) for frame in due]
        if detector and due:
            with detector.working():
                found = detector.detect(due, batched)
        for frame in batch:
            yield frame, found.pop(0) if frame.detected and found else np.empty((0, 6))


def _with_classes(table: np.ndarray) -> np.ndarray:
    return table if table.shape[1] == 6 else np.column_stack([table, np.full(len(table), -1.0)])
