"""Work that depends on no track is done once: detections, their descriptions and the camera's motion.

A stage takes part by declaring a `cache_key`. Its entry is filed under that, its code and parameters, and its input.
"""

import os
import platform
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from trackweave.core.data.conversion import as_detected
from trackweave.core.data.frame import Frame
from trackweave.core.runtime.assembly import Call
from trackweave.core.runtime.kinds import Appearance, Detector
from trackweave.core.runtime.registry import kinds, registry
from trackweave.core.runtime.stage import Stage
from trackweave.running.cache.entry import CacheEntry, NotCached
from trackweave.running.cache.keys import declared_key, digest, file_digest, plugin_digest
from trackweave.running.cache.store import MEMORY_BYTES, Store
from trackweave.running.run import Run
from trackweave.running.stopwatch import Stopwatch


class Cache:
    """Serves one command, during which videos and models are taken not to change. It can be sent to workers."""

    def __init__(self) -> None:
        self._store = Store()
        self._digests: dict[str, Any] = {}
        self._refused: set[str] = set()
        # A script's plugins reach workers without their files, so their code is hashed here.
        scripted = [entry for entry in registry().entries() if entry.entry_point is None and entry.kind in kinds()]
        self._scripted = {(entry.kind, entry.name): plugin_digest(entry) for entry in scripted}

    def entries_for(self, run: Run) -> tuple[dict[str, CacheEntry], set[str]]:
        """The entries that a run can use, by stage, after recording the missing ones; and which existed already."""
        keys, needed = self._keys(run), run.settings.max_frames
        if len(found := self._find(keys, needed)) == len(keys):
            return found, set(found)
        with self._store.alone(self._pixels(run)):
            found = self._find(keys, needed)
            missing = [name for name, key in keys.items() if name not in found and key not in self._refused]
            self._refused.update(keys[name] for name in missing)  # until they are known to work
            recorded = _record(run, missing, found) if missing else {}
            for name, entry in recorded.items():
                self._store.put(keys[name], entry)
                self._refused.discard(keys[name])
        return found | recorded, set(found)

    def _find(self, keys: dict[str, str], needed: int | None) -> dict[str, CacheEntry]:
        entries = {name: self._store.get(key) for name, key in keys.items()}
        return {name: one for name, one in entries.items() if one and not 0 < one.frames < (needed or np.inf)}

    def _keys(self, run: Run) -> dict[str, str]:
        """For the stages that can be cached. The others see the detections, so those must be given or cached too."""
        assembly, settings, table = run.tracker.assembly, run.settings, run.table
        if run.is_scheduled or not (run.sequence.footage and run.sequence.footage.files):
            return {}
        given = assembly.given(image=True, **run.given)
        working = assembly.working(given)
        stages = [*assembly.ahead(working), *(one for one in working if isinstance(one, Appearance) and not one.inputs)]
        keys = {stage.name: self._own_key(stage, run) for stage in stages if not assembly.is_inspected(stage)}
        own = {name: key for name, key in keys.items() if key is not None}
        detectors = [] if table is not None else [stage.name for stage in assembly.detectors.stages]
        if not own or not own.keys() >= set(detectors):
            return {}
        machine = settings.device, os.environ.get("CUDA_VISIBLE_DEVICES"), platform.machine()
        frames = machine, self._pixels(run), float(run.sequence.fps), settings.detect_every
        boxes = [own[name] for name in detectors] if table is None else digest(table.frames, table.detections)
        seen = boxes, table and table.class_names, assembly.detectors.wanted, settings.recipe.options.score_range
        return {name: digest(key, frames, None if name in detectors else seen) for name, key in own.items()}

    def _own_key(self, stage: Stage, run: Run) -> list[Any] | None:
        spec = run.settings.recipe.stages[stage.name]
        scripted = None if spec.entry.entry_point else self._scripted.get((spec.kind, spec.entry.name))
        code = digest(scripted or plugin_digest(spec.entry), spec.parameters)
        if (memo := f"{code} {run.sequence.folder}") not in self._digests:
            self._digests[memo] = None if stage.needs_fields else declared_key(stage)
        parts = [self._digests[memo], *(self._own_key(source, run) for source in stage.inputs.values())]
        return None if any(part is None for part in parts) else [code, *parts]

    def _pixels(self, run: Run) -> str:
        if (origin := run.sequence.origin) not in self._digests:
            assert run.sequence.footage is not None
            self._digests[origin] = digest([file_digest(file) for file in run.sequence.footage.files])
        return str(self._digests[origin])


@dataclass
class Replay:
    """Makes a run answer from the cache. Pass its `prepare` to `Run`."""

    cache: Cache
    entries: dict[str, CacheEntry] = field(default_factory=dict)
    reused: set[str] = field(default_factory=set)
    """The stages whose entries existed already."""
    _asked: dict[str, int] = field(default_factory=dict)
    """How many frames each stage was asked about, or how many boxes."""

    def prepare(self, run: Run) -> None:
        self.entries, self.reused = self.cache.entries_for(run)
        _answer_from(self.entries, run, self._asked)

    def with_recorded_times(self, measured: Mapping[str, float], run: Run) -> dict[str, float]:
        """The seconds that each stage would have taken in a real run."""
        seconds = dict(measured)
        for name, entry in self.entries.items():
            boxes = sum(len(arrays.get("boxes", ())) for arrays in entry.results.values())
            seconds[name] = entry.seconds * self._asked.get(name, 0) / (boxes or len(entry.results) or 1)
        return {name: seconds[name] for name in run.settings.recipe.stages if name in seconds}


def _answer_from(entries: dict[str, CacheEntry], run: Run, asked: dict[str, int]) -> None:
    for name, entry in entries.items():
        stage = run.tracker.assembly.stages[name]

        def answer(frame: Frame, boxes: np.ndarray | None = None, stage: Any = stage, entry: CacheEntry = entry) -> Any:
            asked[stage.name] = asked.get(stage.name, 0) + (1 if boxes is None else len(boxes))
            if boxes is None:
                return entry.result(frame)
            return entry.result(frame, boxes, stage.is_separable())

        run.tracker.assembly.replace(name, answer)
        entry.restore_attributes(stage)


def _record(like: Run, names: list[str], found: dict[str, CacheEntry]) -> dict[str, CacheEntry]:
    """Perceive the sequence, with no tracks. If a stage fails, nothing is kept, and the real run shows why."""
    entries, stopwatch = {name: CacheEntry() for name in names}, Stopwatch()

    def wrap(stage: Stage, name: str, call: Call) -> Call:
        def describe(frame: Frame, boxes: np.ndarray) -> Any:
            entries[stage.name].add(frame.number, result := call(frame, boxes), boxes)
            return result

        def perceive(frames: list[Frame]) -> list[Any]:
            results = [as_detected(one) if isinstance(stage, Detector) else one for one in call(frames)]
            for frame, result in zip(frames, results, strict=True):
                entries[stage.name].add(frame.number, result)
            return results

        recorders = {"work": describe} if isinstance(stage, Appearance) else {"work_on_batch": perceive}
        return stopwatch.timed(stage.name, recorders[name]) if stage.name in entries and name in recorders else call

    with suppress(Exception), stopwatch.listening():
        run = Run(like.sequence, like.settings, table=like.table, prepare=lambda run: _answer_from(found, run, {}))
        run.tracker.watch(wrap, ("work", "work_on_batch"))
        stages = [run.tracker.assembly.stages[name] for name in names]
        for _, frame in run.perceived():
            run.tracker.perceive([frame])  # a run that needs no pixels leaves this to `step`
            for stage in stages:
                if isinstance(stage, Appearance) and len(frame.detections):
                    stage.of_detections(frame, np.arange(len(frame.detections)))
            if frame.detections.unit is not None or any(entry.size > MEMORY_BYTES for entry in entries.values()):
                raise NotCached("boxes that are fractions need the image, and an entry must fit in memory")
        frames = run.count if run.count == run.settings.max_frames else 0
        for stage in stages:
            entries[stage.name].note_attributes(stage)
        return {name: replace(one, frames=frames, seconds=stopwatch.seconds[name]) for name, one in entries.items()}
    return {}
