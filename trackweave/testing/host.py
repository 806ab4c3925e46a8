"""Puts one plugin to work in a recipe."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from trackweave.core.errors import PluginError, RecipeError, nearest
from trackweave.core.recipe.graph import StageSpec
from trackweave.core.recipe.resolve import Recipe, load_recipe
from trackweave.core.runtime.registry import kinds, registry
from trackweave.multicamera.kinds import SceneStage

PLAIN = {
    "name": "plain",
    "stages": {
        "motion": {"use": "kalman"},
        "association": {"use": "hungarian", "min_score": 0.1, "costs": ["iou"], "combine": "product", "max_cost": 0.9},
        "lifecycle": {"use": "standard"},
    },
}
"""The tracker in which plugins are tried. It is not `default`, so that a new default changes nobody's tests."""

SCENE_RECIPE = "multi-camera"
"""In which cues and linking stages are tried."""

_OUTER = "outer"  # the name of a stage that builds on another of its kind


@dataclass(frozen=True)
class Hosted:
    """A recipe, and the stage of it that is under test."""

    recipe: Recipe
    spec: StageSpec


def hosted(name: str, kind: str | None = None, parameters: Mapping[str, Any] | None = None) -> Hosted:
    """The plain tracker with this plugin in it. A parameter written as `stage.param` is another stage's."""
    kind = kind.lower() if kind else _only_kind(name)
    if kind not in kinds():
        raise RecipeError(f"'{kind}' is no kind of stage. {nearest(kind, kinds())}")
    plain = load_recipe(SCENE_RECIPE if is_for_scenes(kind) else PLAIN)
    own = dict(parameters or {})
    others = {key: own.pop(key) for key in list(own) if "." in key}
    recipe = load_recipe(plain, changes_to_use(plain, kind, {"use": name, **own}) | others)
    if kind == "cue":
        return Hosted(recipe, recipe.stages[_cue_name(name)])
    return Hosted(recipe, recipe.of_kind("association")[0].costs[-1] if kind == "cost" else _stage_of(recipe, kind))


def is_for_scenes(kind: str) -> bool:
    return issubclass(kinds().get(kind, object), SceneStage)


def _cue_name(plugin: str) -> str:
    return plugin.lower().rpartition("/")[2]


def _stage_of(recipe: Recipe, kind: str) -> StageSpec:
    return recipe.stages.get(_OUTER) or recipe.of_kind(kind)[0]


def changes_to_use(base: Recipe, kind: str, plugin: dict[str, Any]) -> dict[str, Any]:
    """The stages to change in `base` so that a plugin, given by its settings, takes part in the result."""
    first_round = base.of_kind("association")[0]
    costs = [_in_short(cost) for cost in first_round.costs]
    if kind == "association":  # one that follows tracks only takes over where the others end
        follows = "follower" in _needs(kind, plugin)
        return {_OUTER: {"kind": kind, **plugin}} if follows else {first_round.name: plugin}
    if kind == "cost":
        return {first_round.name: {"costs": [*costs, plugin]}}
    if kind == "cue":
        return {_cue_name(plugin["use"]): {"kind": kind, **plugin}}
    if kind in ("appearance", "memory"):  # they only run when a cost reads them
        return {kind: plugin, first_round.name: {"costs": [*costs, {"use": "proxy_distance"}]}}
    if kind in _needs(kind, plugin):
        return {_OUTER: {"kind": kind, **plugin}}
    return {kind: plugin}


def _needs(kind: str, plugin: dict[str, Any]) -> tuple[str, ...]:
    return registry().find(kind, plugin["use"]).target.needs if plugin["use"].lower() in registry().names(kind) else ()


def _in_short(cost: StageSpec) -> dict[str, Any]:
    defaults = vars(cost.plugin())
    return {"use": cost.use} | {key: value for key, value in cost.parameters.items() if value != defaults[key]}


def _only_kind(name: str) -> str:
    found = [kind for kind in registry().kinds_of(name) if kind in kinds()]
    if len(found) > 1:
        raise PluginError(f"'{name}' is of the kinds {' and '.join(found)}; say which kind you mean")
    if not found:
        stages = {entry.name for entry in registry().entries() if entry.kind in kinds()}
        raise RecipeError(f"there is no stage plugin named '{name}'. {nearest(name, stages)}")
    return found[0]
