"""Builds a recipe's stages, and flattens them into the calls that one frame makes."""

import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any

from trackweave.core.data.frame import Frame
from trackweave.core.data.table import TrackTable
from trackweave.core.errors import (
    ContractError,
    InputError,
    MissingExtraError,
    PluginError,
    RecipeError,
    TrackweaveError,
)
from trackweave.core.recipe.graph import Given, StageSpec, is_supplied, stages_to_run
from trackweave.core.recipe.resolve import Recipe
from trackweave.core.runtime.detectors import Detectors, class_names_of, class_numbers
from trackweave.core.runtime.garbage import collector_paused
from trackweave.core.runtime.kinds import Detector
from trackweave.core.runtime.recording import Recorded
from trackweave.core.runtime.stage import Context, Phase, Stage
from trackweave.core.runtime.validation import Validator, warn

Call = Callable[..., Any]
Wrapper = Callable[[Stage, str, Call], Call]
"""Given a stage, the name of one of its `CALLS` and that call, returns the call to make instead."""

CALLS = ("run", "observe", "work", "work_on_batch")


@dataclass(frozen=True, slots=True)
class Plan:
    """What a frame with certain inputs goes through."""

    calls: list[Call]
    running: frozenset[str]
    min_score: float
    given: Given
    ahead: tuple[Stage, ...] = ()
    """The first stages, which depend on no track."""
    behind: tuple[Stage, ...] = ()
    """The others that have a turn."""
    rest: "Plan | None" = None
    """What remains once those have worked."""


class Assembly:
    """The live stages of one tracker. Those of `donor` that can serve many trackers are used instead of new ones."""

    def __init__(self, recipe: Recipe, context: Context, table: TrackTable, donor: "Assembly | None" = None) -> None:
        self.recipe, self.context, self._donor = recipe, context, donor
        self.stages: dict[str, Any] = {}
        """By name. Costs with the same settings are one object under several names, so rounds can share work."""
        self.plans: dict[tuple[Any, ...], Plan] = {}
        self.left_behind: set[Stage] = set()
        """Stages that some frame left for `step`. Running them ahead for a later one would put it out of order."""
        self._specs: dict[Stage, StageSpec] = {}
        self._loaded: set[Stage] = set()
        self._calls: dict[tuple[Stage, str], Call] = {}
        self._running: dict[Given, frozenset[str]] = {}
        self._replaced: frozenset[str] = frozenset()
        self._uninstalled: set[str] = set()
        self._altered: set[Stage] = set()
        """Those whose calls a tool has wrapped or replaced."""
        self._recorded: dict[tuple[Stage, ...], Recorded] = {}
        for spec in recipe.stages.values():
            for part in (*spec.costs, spec):
                try:
                    self._build(part, table)
                except TrackweaveError:
                    raise
                except Exception as error:
                    raise PluginError(f"{_describe(part)} could not be set up: {_reason(error)}") from error
        self._donor = None
        self.detectors = Detectors(self.of_kind("detector"))
        self.validator = Validator(recipe.options, self.detectors)
        for spec in recipe.stages.values():
            if spec.base.phase >= Phase.POSTPROCESS:
                self.stages[spec.name]._recipe, self.stages[spec.name]._detectors = recipe, self.detectors

    def _build(self, spec: StageSpec, table: TrackTable) -> None:
        for stage, other in self._specs.items():
            if spec.base.listed_under and (spec.to_dict(), spec.inputs) == (other.to_dict(), other.inputs):
                self.stages[spec.name] = stage
                return
        inputs = {kind: self.stages[name] for kind, name in spec.inputs.items()}
        if (stage := self._shared(spec, inputs)) is not None:
            self._loaded.add(stage)
        else:
            stage = spec.plugin(**spec.parameters)
            stage.name, stage.use, stage.context, stage.inputs = spec.name, spec.use, self.context, inputs
            if spec.costs:
                stage.costs = [self.stages[cost.name] for cost in spec.costs]
            stage.setup()
            table.declare(stage, **stage.columns())
        self.stages[spec.name], self._specs[stage] = stage, spec
        self._calls |= {(stage, name): getattr(stage, name) for name in CALLS}

    def _shared(self, spec: StageSpec, inputs: dict[str, Stage]) -> Any:
        donor = self._donor
        stage = donor.stages.get(spec.name) if donor and spec.plugin.can_serve_many() else None
        if donor and stage in donor._loaded and (donor._specs[stage], stage.inputs) == (spec, inputs):
            return stage
        return None

    def of_kind(self, kind: str) -> list[Any]:
        return [self.stages[spec.name] for spec in self.recipe.of_kind(kind)]

    def distinct(self) -> list[Stage]:
        return list(self._specs)

    def watch(self, wrapper: Wrapper, calls: Collection[str]) -> None:
        for (stage, name), call in self._calls.items():
            if name in calls and (wrapped := wrapper(stage, name, call)) is not call:
                self._calls[stage, name] = wrapped
                stage.work = self._calls[stage, "work"]
                self._altered.add(stage)
        self.plans.clear()

    def replace(self, name: str, work: Call) -> Any:
        """Let a function do a stage's work. The stage is then never loaded, and needs no inputs."""
        stage = self.stages[name]
        stage.work = self._calls[stage, "work"] = work
        self._calls[stage, "work_on_batch"] = partial(Stage.work_on_batch, stage)
        self._replaced |= {name}
        self._loaded.add(stage)
        self._altered.add(stage)
        self.plans.clear()
        return stage

    def forget_recordings(self) -> None:
        """To be called when the stages' `state` is replaced."""
        for recorded in self._recorded.values():
            recorded.recordings.clear()

    def given(self, **inputs: Any) -> Given:
        return Given(**inputs, replaced=self._replaced)

    def loaded(self, name: str) -> Any:
        """A stage with its models loaded, and those of the stages that it cannot do without."""
        stage = self.stages[name]
        if stage not in self._loaded:
            for kind, source in stage.inputs.items():
                if kind in stage.needs and source.stand_in in (None, stage.stand_in):  # nothing else can replace it
                    self.loaded(source.name)
            self._load(stage)
        return stage

    def _load(self, stage: Stage) -> None:
        if stage in self._loaded:
            return
        try:
            with collector_paused():
                stage.load()
        except TrackweaveError:
            raise
        except Exception as error:
            if isinstance(error, ModuleNotFoundError) and stage.extra:
                raise MissingExtraError(f"The {stage.kind} '{self._specs[stage].use}'", stage.extra) from error
            raise PluginError(f"{_describe(self._specs[stage])} could not be loaded: {_reason(error)}") from error
        if isinstance(stage, Detector) and class_names_of(stage):
            try:
                class_numbers(stage.classes, stage)
            except RecipeError as error:
                raise RecipeError(f"{stage.name}.classes: {error}") from None
        self._loaded.add(stage)

    def load_if_installed(self, stage: Stage) -> bool:
        """Do without a stage whose extra is missing, if it is only wanted, and only once a frame has been tracked."""
        if stage.name in self._uninstalled:
            return False
        try:
            self._load(stage)
        except MissingExtraError as error:
            readers = [other for other in self._specs if stage in other.inputs.values()]
            is_spare = not any(stage.kind in other.needs or other.has_turn() or other.on_demand for other in readers)
            if not (stage.on_demand and is_spare):
                raise
            self._uninstalled.add(stage.name)
            warn(f"recipe '{self.recipe.name}' goes on without {stage.kind}. {error}")
        return stage in self._loaded

    def plan(self, image: bool, detections: bool, warp: bool, empty: bool, *fields: str) -> Plan:
        """Load what these inputs need, and list the frame's calls: stages take their turns, then observe."""
        given = self.given(image=image, detections=detections, warp=warp, nothing_to_match=empty, fields=fields)
        running = frozenset(stages_to_run(self.recipe.stages, given))
        running -= {stage.name for stage in self._working(given, running) if not self.load_if_installed(stage)}
        working = self._working(given, running)
        in_turn, ahead = self._in_turn(working), self.ahead(working)
        self.detectors.learn_names({})
        observing = [stage for stage in working if type(stage).observe is not Stage.observe]
        rounds, is_calibrated = self.of_kind("association"), bool(self.of_kind("calibration"))
        min_score = min(stage.confidence_limit() if is_calibrated else stage.score_limits()[0] for stage in rounds)
        rest = Plan(self._steps(in_turn[len(ahead) :], observing), running, min_score, given)
        plan = Plan(
            self._turns(ahead) + rest.calls, running, min_score, given, ahead, tuple(in_turn[len(ahead) :]), rest
        )
        self.plans[image, detections, warp, empty, *fields] = plan
        return plan

    def working(self, given: Given) -> list[Stage]:
        """The stages and costs that compute something for these inputs."""
        return self._working(given, stages_to_run(self.recipe.stages, given))

    def _working(self, given: Given, running: Collection[str]) -> list[Stage]:
        return [stage for stage, spec in self._specs.items() if spec.name in running and not is_supplied(spec, given)]

    def ahead(self, working: list[Stage]) -> tuple[Stage, ...]:
        """Those of the working stages that `Tracker.perceive` runs."""
        return tuple(takewhile(self._runs_ahead, self._in_turn(working)))

    def _in_turn(self, working: list[Stage]) -> list[Stage]:
        built_on = set(self.of_kind("detector")) - set(self.detectors.stages)
        return [stage for stage in working if stage.has_turn() and stage not in built_on]

    def _runs_ahead(self, stage: Stage) -> bool:
        """What a stage reads must be of its own kind, as anything else could still be in use for an earlier frame."""
        is_alone = all(source.kind == stage.kind and self._runs_ahead(source) for source in stage.inputs.values())
        return stage.runs_ahead and type(stage).run is Stage.run and is_alone and not self.is_inspected(stage)

    def is_inspected(self, stage: Stage) -> bool:
        """Whether another stage may read more of it than its results, and so must find it at work on the same frame."""
        return any(
            other.inputs.get(kind) is stage and other.kind != kind
            for other in self._specs
            for kind in ("detector", *other.requires)
        )

    def _steps(self, in_turn: list[Stage], observing: list[Stage]) -> list[Call]:
        """Turns, then `observe`. From the motion stage on they are one call, if all of them can be recorded."""
        first = in_turn.index(self.of_kind("motion")[0])
        stages = (*in_turn[first:], *observing)
        involved = [part for stage in stages for part in (stage, *getattr(stage, "costs", ()))]
        if not (all(stage.recordable for stage in stages) and self._altered.isdisjoint(involved)):
            return self._turns(in_turn) + [self._calls[stage, "observe"] for stage in observing]
        turns = [(stage, stage.run) for stage in in_turn[first:]] + [(stage, stage.observe) for stage in observing]
        return [*self._turns(in_turn[:first]), self._recorded.setdefault(stages, Recorded(turns)).run]

    def _turns(self, stages: Sequence[Stage]) -> list[Call]:
        calls = []
        for stage in stages:
            calls.append(self._calls[stage, "run"])
            if stage is self.detectors.stages[-1]:
                calls.append(self._take_detections)
        return calls

    def work_ahead(self, stage: Stage, frames: list[Frame]) -> list[Any]:
        try:
            results = list(self._calls[stage, "work_on_batch"](frames))
            if len(results) != len(frames):
                raise ContractError(f"{len(frames)} images gave {len(results)} results")
        except Exception as error:
            raise self.blame(error, frames[0].number, stage)  # noqa: B904
        return results

    def publish_ahead(self, stage: Stage, frame: Frame, result: Any) -> None:
        try:
            stage.publish(frame, result)
            if stage is self.detectors.stages[-1]:
                self._take_detections(frame)
        except Exception as error:
            raise self.blame(error, frame.number, stage)  # noqa: B904

    def _take_detections(self, frame: Frame) -> None:
        detectors = self.detectors
        table, fields = detectors.found(frame)
        try:
            self.validator.take(frame, table, fields, detectors.wanted if len(detectors.stages) == 1 else [])
        except InputError as error:
            raise ContractError(str(error), detectors.stages[-1]) from None
        given = frame.plan.given._replace(detected_fields=tuple(fields), nothing_to_match=not len(table))
        if given not in self._running:  # only now is it known which optional costs have their fields
            self._running[given] = frozenset(stages_to_run(self.recipe.stages, given)) & frame.plan.running
        frame.running = self._running[given]

    def blame(self, error: Exception, frame: int | None, suspect: Stage | None = None) -> Exception:
        """The error to raise for one that escaped a stage: it names the stage, its package and the frame."""
        if isinstance(error, TrackweaveError) and not isinstance(error, ContractError):
            return error
        culprit, trace = suspect, sys.exc_info()[2]
        while trace:  # the innermost stage on the stack is the one that failed
            owner = trace.tb_frame.f_locals.get("self")
            culprit = owner if isinstance(owner, Stage) and owner in self._specs else culprit
            trace = trace.tb_next
        culprit = getattr(error, "stage", None) or culprit
        if culprit not in self._specs:
            return error
        when = "after the last frame" if frame is None else f"on frame {frame}"
        blamed = PluginError(f"{_describe(self._specs[culprit])} failed {when}: {_reason(error)}")
        blamed.__cause__ = error
        return blamed


def _describe(spec: StageSpec) -> str:
    return f"stage '{spec.name}' ({spec.use}, from package {spec.entry.package})"


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, ContractError) else f"{type(error).__name__}: {error}"
