"""Work that depends on no track is done once: detections, their descriptions and the camera's motion.

A stage's results on a sequence are a tape. It is filed under a digest of the pixels, the stage's code and its
parameters, and it lists the files and hub models that the stage read, which are checked whenever it is used.
"""

import os
import platform
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from trackweave.core.recipe.graph import Given, StageSpec, is_supplied, stages_to_run
from trackweave.core.recipe.resolve import Recipe
from trackweave.core.runtime.kinds import KINDS
from trackweave.core.runtime.registry import registry
from trackweave.io.box_table import BoxTable
from trackweave.io.sources import Clip
from trackweave.running.cache.identity import Identities, digest, file_digest
from trackweave.running.cache.recording import record
from trackweave.running.cache.replay import REPLAYS, adapter_for, replaying
from trackweave.running.cache.sources import States
from trackweave.running.cache.store import Store
from trackweave.running.cache.tape import Tape
from trackweave.running.run import Run
from trackweave.running.settings import Settings


@dataclass(frozen=True)
class Replay:
    """A run in which tapes stand in for some stages."""

    run: Run
    recipe: Recipe
    tapes: dict[str, Tape]
    reused: frozenset[str]
    """The stages whose tapes existed already, and their backbones."""

    def with_recorded_times(self, measured: Mapping[str, float]) -> dict[str, float]:
        """The seconds that each stage would have taken in a real run."""
        seconds = dict(measured)
        for name, tape in self.tapes.items():
            spec = self.recipe.stages[name]
            seconds[name] = tape.seconds.get(spec.kind, 0.0) * self.run.tracker.stage(name).share_used()
            for backbone in spec.sources:
                if backbone not in measured and "backbone" in tape.seconds:
                    seconds[backbone] = max(seconds.get(backbone, 0.0), tape.seconds["backbone"])
        return {name: seconds[name] for name in self.recipe.stages if name in seconds}


class Cache:
    """Serves one comparison or search, during which the videos are taken not to change. It can be sent to workers."""

    def __init__(self) -> None:
        self._store, self._identities, self._states = Store(), Identities(), States()
        self._pixels: dict[str, str] = {}
        self._refused: set[str] = set()
        for entry in registry().entries():
            if entry.entry_point is None and entry.kind in (*REPLAYS, "backbone"):
                self._identities.of_plugin(entry)  # now, before running it changes any value that it refers to

    def replay(self, sequence: Clip, settings: Settings, table: BoxTable | None) -> Replay | None:
        """Record what is missing, and prepare a run that plays it back. None if nothing can be shared."""
        specs = _shareable(settings.recipe, table) if sequence.footage and sequence.footage.files else []
        if not specs:
            return None
        tapes, recorded = self._find(specs, sequence, settings, table), {}
        if len(tapes) < len(specs):
            with self._store.alone(self._pixels_of(sequence)):
                tapes = self._find(specs, sequence, settings, table)
                recorded = self._record(specs, tapes, sequence, settings, table)
        if not (tapes or recorded):
            return None

        recipe, reused, tapes = settings.recipe, [*tapes], tapes | recorded
        stages = {name: replaying(spec) if name in tapes else spec for name, spec in recipe.stages.items()}
        run = Run(sequence, replace(settings, recipe=replace(recipe, stages=stages)), table=table)
        for name, tape in tapes.items():
            run.tracker.stage(name).play(tape)
        running = stages_to_run(stages, _given(table))
        backbones = [source for name in reused for source in recipe.stages[name].sources if source not in running]
        return Replay(run, recipe, tapes, frozenset(reused + backbones))

    def _find(
        self, specs: list[StageSpec], sequence: Clip, settings: Settings, table: BoxTable | None
    ) -> dict[str, Tape]:
        tapes: dict[str, Tape] = {}
        for spec in specs:
            key = self._key(spec, sequence, settings, table, tapes)
            tape = self._store.get(key)
            if tape and self._states.unchanged(tape.sources, sequence.folder):
                tapes[spec.name] = tape
                continue
            self._store.forget(key)
            if spec.kind == "detector":
                break
        return tapes

    def _record(
        self,
        specs: list[StageSpec],
        found: dict[str, Tape],
        sequence: Clip,
        settings: Settings,
        table: BoxTable | None,
    ) -> dict[str, Tape]:
        keys = {spec.name: self._key(spec, sequence, settings, table, found) for spec in specs}
        missing = [spec for spec in specs if spec.name not in found and keys[spec.name] not in self._refused]
        given = table if table is not None else _as_table(found.get(specs[0].name), specs[0])
        if not missing or (given is None and missing[0].kind != "detector"):
            return {}
        recorded = record(missing, sequence, settings, given, self._states)
        for spec in missing:
            key = self._key(spec, sequence, settings, table, found | recorded)
            if spec.name in recorded:
                self._store.put(key, recorded[spec.name])
            else:
                self._refused.add(key)
        return recorded

    def _key(
        self, spec: StageSpec, sequence: Clip, settings: Settings, table: BoxTable | None, tapes: dict[str, Tape]
    ) -> str:
        recipe = settings.recipe
        stages = [self._identities.of_stage(part) for part in (spec, *(recipe.stages[name] for name in spec.sources))]
        machine = settings.device, os.environ.get("CUDA_VISIBLE_DEVICES"), platform.machine()
        frames = self._pixels_of(sequence), float(sequence.fps), settings.detect_every, settings.max_frames
        if spec.kind == "detector":
            return digest(stages, machine, frames)
        detector = recipe.of_kind("detector")[0]
        if table is not None:
            boxes = digest(table.frames, table.detections, dict(table.class_names))
        else:
            boxes = tapes[detector.name].content if detector.name in tapes else ""
        intake = detector.parameters["classes"], recipe.options.score_range
        return digest(stages, machine, frames, boxes, intake)

    def _pixels_of(self, sequence: Clip) -> str:
        if sequence.origin not in self._pixels:
            assert sequence.footage is not None
            self._pixels[sequence.origin] = digest([file_digest(file) for file in sequence.footage.files])
        return self._pixels[sequence.origin]


def _given(table: BoxTable | None) -> Given:
    return Given(
        image=True, detections=table is not None, embeddings=table is not None and table.embeddings is not None
    )


def _shareable(recipe: Recipe, table: BoxTable | None) -> list[StageSpec]:
    """The stages to record, in running order. The others depend on the detections, so those must be known."""
    given = _given(table)
    running = stages_to_run(recipe.stages, given)
    working = [spec for spec in recipe.stages.values() if spec.name in running and not is_supplied(spec, given)]
    required = {kind for spec in working for kind in spec.plugin.requires}
    specs = [
        spec for spec in working if spec.kind in REPLAYS and spec.kind not in required and _stands_alone(spec, recipe)
    ]
    specs.sort(key=lambda spec: spec.kind != "detector")
    return specs if table is not None or (specs and specs[0].kind == "detector") else []


def _stands_alone(spec: StageSpec, recipe: Recipe) -> bool:
    """Whether a stage works from the image, or from a backbone that does, and takes no part in tracking."""
    sources = [recipe.stages[name] for name in spec.sources]
    is_plain = all(
        getattr(spec.plugin, hook) is getattr(KINDS[spec.kind], hook) for hook in ("run", "observe", "columns")
    )
    has_plain_sources = all(source.kind == "backbone" and _stands_alone(source, recipe) for source in sources)
    return is_plain and has_plain_sources and bool({"image", "backbone"} & set(spec.plugin.needs))


def _as_table(tape: Tape | None, detector: StageSpec) -> BoxTable | None:
    if tape is None:
        return None
    names = adapter_for(detector.plugin, "class_names").validate_json(tape.attributes.get("class_names") or "{}")
    frames = tape.columns["frames"]
    return BoxTable(frames, np.full(len(frames), -1), tape.columns["detections"], frames, class_names=names)
