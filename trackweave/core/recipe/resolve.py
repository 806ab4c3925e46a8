"""A validated recipe: every stage with its plugin, all its parameters, and its inputs."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import pydantic

from trackweave.core.errors import RecipeError, nearest
from trackweave.core.recipe.documents import Section, to_yaml
from trackweave.core.recipe.graph import StageSpec, in_running_order
from trackweave.core.recipe.merge import (
    FORMAT_VERSION,
    UnresolvedRecipe,
    UnresolvedStage,
    as_section,
    find_stage,
    named_kinds,
    stack,
)
from trackweave.core.runtime.parameters import declared_parameters, parameter_model
from trackweave.core.runtime.registry import Entry, kinds, registry

MAX_STAGES = 64


class Options(pydantic.BaseModel):
    """A recipe's keys beside `stages`."""

    model_config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    name: str
    description: str = ""
    class_groups: Literal["all"] | list[list[int | str]] = pydantic.Field(
        [], description="Classes that may continue each other's tracks, such as [[car, truck]], or 'all'."
    )
    score_range: tuple[float, float] = pydantic.Field(
        (0.0, 1.0), description="The detector's lowest and highest score, which are mapped to 0 and 1."
    )
    strict: bool = pydantic.Field(False, description="Raise an error for an invalid box instead of leaving it out.")

    @pydantic.field_validator("score_range")
    @classmethod
    def _rises(cls, limits: tuple[float, float]) -> tuple[float, float]:
        if limits[0] >= limits[1]:
            raise ValueError("the lowest score must come first")
        return limits


@dataclass(frozen=True)
class Recipe:
    options: Options
    stages: dict[str, StageSpec]
    """In the order in which they run."""
    files: tuple[Path, ...] = ()
    """The files that it was read from."""

    @property
    def name(self) -> str:
        return self.options.name

    def of_kind(self, kind: str) -> list[StageSpec]:
        return [stage for stage in self.stages.values() if stage.kind == kind]

    def to_dict(self) -> dict[str, Any]:
        """The resolved recipe, which loads as the same tracker whatever later happens to the defaults."""
        stages = {name: stage.to_dict() for name, stage in self.stages.items()}
        return {"version": FORMAT_VERSION, **self.options.model_dump(mode="json"), "stages": stages}

    def to_yaml(self) -> str:
        return to_yaml(self.to_dict())

    def __reduce__(self) -> tuple[Any, ...]:
        return load_recipe, (self.to_dict(),)


RecipeSource = str | os.PathLike[str] | Mapping[str, Any] | Recipe


def load_recipe(source: RecipeSource, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Resolve and validate a recipe given by name, path or mapping. No model is loaded."""
    if isinstance(source, Recipe):
        return load_recipe(source.to_dict(), overrides) if overrides else source
    recipe = stack(source, overrides or {})
    if len(recipe.stages) > MAX_STAGES:
        raise RecipeError(f"{recipe.options.place}: a recipe may have at most {MAX_STAGES} stages")
    _fill_in(recipe)
    for kind, base in kinds().items():
        if base.single and len(names := _names_of(recipe, kind)) > 1:
            place = recipe.stages[names[-1]].settings.place
            raise RecipeError(f"{place}: a recipe can have one {kind}, but {' and '.join(names)} both are")
    stages = [_resolved(recipe, name, stage) for name, stage in recipe.stages.items()]
    return Recipe(_validated(Options, recipe.options, "", "a recipe"), in_running_order(stages), recipe.files)


def _names_of(recipe: UnresolvedRecipe, kind: str) -> list[str]:
    return [name for name, stage in recipe.stages.items() if stage.entry.kind == kind]


def _plugins_in(recipe: UnresolvedRecipe, name: str) -> Iterator[Entry]:
    """A stage's plugin, then those of its costs."""
    yield recipe.stages[name].entry
    for index, cost in enumerate(recipe.costs_of(recipe.stages[name])):
        if "use" not in cost:
            raise RecipeError(f"{cost.place}: {name}.costs.{index} needs 'use'")
        yield find_stage("cost", cost["use"], cost.place_of("use"), f"{name}.costs.{index}")


def _fill_in(recipe: UnresolvedRecipe) -> None:
    """Add the stages that others need, and put in the plugins that others require."""
    for kind, base in kinds().items():
        if base.essential:
            _provide(recipe, kind, "every recipe", recipe.options.place)
    settled: list[UnresolvedStage] = []
    while pending := [name for name, stage in recipe.stages.items() if not any(stage is done for done in settled)]:
        name, stage = pending[0], recipe.stages[pending[0]]
        settled.append(stage)
        for entry in list(_plugins_in(recipe, name)):
            for kind, use in entry.target.requires.items():
                _require(recipe, kind, use, name)
            for kind in entry.target.needs:
                if kind != "image":
                    _provide(recipe, kind, f"stage '{name}' ({entry.name})", stage.settings.place, name)


def _provide(recipe: UnresolvedRecipe, kind: str, needed_by: str, place: Any, other_than: str = "") -> None:
    if set(_names_of(recipe, kind)) - {other_than}:
        return
    if kind not in named_kinds() or registry().default(kind) is None or kind in recipe.stages:
        hint = f"Add a stage of kind '{kind}'." if kind in named_kinds() else nearest(kind, ["image", *named_kinds()])
        raise RecipeError(f"{place}: {needed_by} needs '{kind}', which no stage gives. {hint}")
    recipe.set_stage(kind, Section(place), place)
    recipe.stages[kind].layer = 0


def _require(recipe: UnresolvedRecipe, kind: str, use: str, by: str) -> None:
    stage, present = recipe.stages[by], _names_of(recipe, kind)
    for name in present:
        if use in (recipe.stages[name].entry.name, *recipe.stages[name].entry.target.stands_in_for):
            return
    if present and recipe.stages[present[0]].layer >= stage.layer > 0:
        other = recipe.stages[present[0]]
        raise RecipeError(
            f"{other.settings.place}: stage '{by}' ({stage.use}) needs '{use}' as its {kind}, "
            f"but stage '{present[0]}' uses '{other.use}'"
        )
    recipe.set_stage(present[0] if present else kind, use, stage.settings.place)


def _resolved(recipe: UnresolvedRecipe, name: str, stage: UnresolvedStage) -> StageSpec:
    settings = stage.settings.with_lower_keys()
    named = as_section(settings.pop("inputs", None) or {}, settings.place_of("inputs"), f"'{name}.inputs'")
    entries = list(_plugins_in(recipe, name))
    inputs = [_wired(recipe, name, entry, named) for entry in entries]
    for kind in set(named) - set().union(*inputs):
        hint = nearest(kind, set().union(*inputs))
        raise RecipeError(f"{named.place_of(kind)}: {name}.inputs: this stage takes no '{kind}'. {hint}")

    costs = []
    for index, (cost, entry) in enumerate(zip(recipe.costs_of(stage), entries[1:], strict=True)):
        label, use = f"{name}.costs.{index}", str(cost.pop("use")).lower()
        costs.append(StageSpec(label, use, entry, _parameters(entry, cost, label), inputs[index + 1]))
    for key, value in recipe.defaults_of(stage).items():
        settings.setdefault(key, value)
    if "costs" in declared_parameters(stage.entry.target):
        settings.pop("costs", None)
    spec = StageSpec(name, stage.use, stage.entry, _parameters(stage.entry, settings, name), inputs[0])
    return replace(spec, costs=tuple(costs), named_inputs=dict(named))


def _wired(recipe: UnresolvedRecipe, name: str, entry: Entry, named: Section) -> dict[str, str]:
    """Which stage gives each input: the only one of its kind, or the one named under `inputs`."""
    inputs = {}
    for kind in (*entry.target.needs, *entry.target.wants):
        givers = [giver for giver in _names_of(recipe, kind) if giver != name]
        if kind in named and str(named[kind]).lower() not in givers:
            raise RecipeError(
                f"{named.place_of(kind)}: {name}.inputs.{kind}: '{named[kind]}' is no {kind} stage. "
                f"{nearest(named[kind], givers)}"
            )
        if kind not in named and len(givers) > 1:
            raise RecipeError(
                f"{recipe.stages[name].settings.place}: stage '{name}' could take its {kind} from "
                f"{' or '.join(givers)}; choose with 'inputs: {{{kind}: {givers[0]}}}'"
            )
        if givers:
            inputs[kind] = str(named.get(kind, givers[0])).lower()
    return inputs


def _parameters(entry: Entry, settings: Section, name: str) -> dict[str, Any]:
    for key, (_, field) in declared_parameters(entry.target).items():
        folder, value = settings.place_of(key).folder, settings.get(key)
        is_path = isinstance(field.json_schema_extra, dict) and field.json_schema_extra.get("path")
        if is_path and isinstance(value, str) and value and folder and (folder / value).exists():
            settings[key] = str((folder / value).resolve())
    model = _validated(parameter_model(entry.target), settings, f"{name}.", f"the {entry.kind} '{entry.name}'")
    return model.model_dump(mode="json", exclude={"costs"})


def _validated(model: Any, settings: Section, prefix: str, owner: str) -> Any:
    try:
        return model(**settings)
    except pydantic.ValidationError as failure:
        problems: dict[str, str] = {}
        for error in failure.errors():
            key = str(error["loc"][0])
            problem = f"{error['msg'].removeprefix('Value error, ')}, not {error['input']!r:.60}."
            if error["type"] == "extra_forbidden" and len(error["loc"]) == 1:
                problem = f"{owner} has no parameter '{key}'. {nearest(key, model.model_fields)}"
            elif error["type"] == "literal_error" and (choices := error["ctx"]["expected"].split("'")[1::2]):
                problem += f" {nearest(error['input'], choices)}".partition(" Choose from")[0]
            problems.setdefault(key, f"{settings.place_of(key)}: {prefix}{key}: {problem}")
        raise RecipeError("\n".join(problems.values())) from None
