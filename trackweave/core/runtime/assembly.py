"""Builds a recipe's stages, and flattens them into the calls that one frame makes."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from trackweave.core.data.frame import Frame
from trackweave.core.data.table import TrackTable
from trackweave.core.errors import ContractError, MissingExtraError, PluginError, RecipeError, TrackweaveError
from trackweave.core.recipe.graph import Given, StageSpec, is_supplied, stages_to_run
from trackweave.core.recipe.resolve import Recipe
from trackweave.core.runtime.kinds import Detector
from trackweave.core.runtime.stage import Context, Stage
from trackweave.core.runtime.validation import Validator, class_numbers

Step = Callable[[Frame], None]
Wrapper = Callable[[Stage, str, Step], Step]
"""Given a stage, the phase (`run` or `observe`) and its step, returns the step to call instead."""


class Plan(NamedTuple):
    steps: list[Step]
    running: frozenset[str]
    min_score: float


class Assembly:
    """The live stages of one tracker."""

    def __init__(self, recipe: Recipe, context: Context, table: TrackTable) -> None:
        self.recipe, self.context = recipe, context
        self.stages: dict[str, Any] = {}
        """By name. Costs with the same settings are one object under several names, so rounds can share work."""
        self._specs: dict[Stage, StageSpec] = {}
        self._loaded: set[Stage] = set()
        for spec in recipe.stages.values():
            for part in (*spec.costs, spec):
                try:
                    self._build(part, table)
                except TrackweaveError:
                    raise
                except Exception as error:
                    raise PluginError(f"{_describe(part)} could not be set up: {_reason(error)}") from error
        self.intake = Validator(recipe.options, self.only("detector"))

    def _build(self, spec: StageSpec, table: TrackTable) -> None:
        for stage, other in self._specs.items():
            if spec.kind == "cost" and (spec.to_dict(), spec.inputs) == (other.to_dict(), other.inputs):
                self.stages[spec.name] = stage
                return
        stage = self.stages[spec.name] = spec.plugin(**spec.parameters)
        self._specs[stage] = spec
        stage.name, stage.context = spec.name, self.context
        stage.inputs = {kind: self.stages[name] for kind, name in spec.inputs.items()}
        if spec.costs:
            stage.costs = [self.stages[cost.name] for cost in spec.costs]
        stage.setup()
        table.declare(stage, **stage.columns())

    def only(self, kind: str) -> Any:
        return self.stages[self.recipe.of_kind(kind)[0].name]

    def distinct(self) -> list[Stage]:
        return list(self._specs)

    def loaded(self, name: str) -> Any:
        """A stage with its models loaded, and those of the stages that it needs."""
        stage = self.stages[name]
        for kind in stage.needs:
            if kind == "backbone":
                self.loaded(stage.inputs[kind].name)
        self._load(stage)
        return stage

    def _load(self, stage: Stage) -> None:
        if stage in self._loaded:
            return
        try:
            stage.load()
        except TrackweaveError:
            raise
        except Exception as error:
            if isinstance(error, ModuleNotFoundError) and stage.extra:
                raise MissingExtraError(f"The {stage.kind} '{self._specs[stage].use}'", stage.extra) from error
            raise PluginError(f"{_describe(self._specs[stage])} could not be loaded: {_reason(error)}") from error
        if isinstance(stage, Detector) and hasattr(stage, "class_names"):
            try:
                class_numbers(stage.classes, stage)
            except RecipeError as error:
                raise RecipeError(f"{stage.name}.classes: {error}") from None
        self._loaded.add(stage)

    def plan(self, given: Given, wrappers: list[Wrapper]) -> Plan:
        """Load what these inputs need, and list the frame's calls: every stage runs, then those with state observe."""
        running = stages_to_run(self.recipe.stages, given)
        working = [
            stage for stage, spec in self._specs.items() if spec.name in running and not is_supplied(spec, given)
        ]
        for stage in working:
            self._load(stage)
        steps = []
        for phase in ("run", "observe"):
            for stage in working:
                step: Step = getattr(stage, phase)
                if isinstance(stage, Detector) and phase == "run":
                    step = self._detect
                elif getattr(type(stage), phase) is getattr(Stage, phase):
                    continue
                for wrap in wrappers:
                    step = wrap(stage, phase, step)
                steps.append(step)
        rounds = [self.stages[spec.name] for spec in self.recipe.of_kind("association")]
        return Plan(steps, frozenset(running), min(stage.score_limits()[0] for stage in rounds))

    def _detect(self, frame: Frame) -> None:
        found = self.intake.detector.detect(frame)
        try:
            frame.detections = self.intake.take(found, frame.image)
        except RecipeError:
            raise
        except TrackweaveError as error:
            raise ContractError(str(error), self.intake.detector) from None

    def blame(self, error: Exception, frame: int | None) -> Exception:
        """The error to raise for one that escaped a stage: it names the stage, its package and the frame."""
        if isinstance(error, TrackweaveError) and not isinstance(error, ContractError):
            return error
        culprit, trace = None, sys.exc_info()[2]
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
