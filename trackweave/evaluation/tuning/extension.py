"""Writing a recipe as the few changes that it makes to another."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from trackweave.core.errors import TrackweaveError
from trackweave.core.recipe.documents import read_document
from trackweave.core.recipe.graph import StageSpec
from trackweave.core.recipe.merge import FORMAT_VERSION, recipe_path
from trackweave.core.recipe.resolve import Recipe, RecipeSource, load_recipe
from trackweave.core.runtime.parameters import declared_parameters


def as_extension(recipe: Recipe, base: RecipeSource, folder: Path) -> dict[str, Any]:
    """A document for a file in `folder` that `extends` the base or, where that cannot give it, the whole recipe."""
    whole = recipe.to_dict()
    if isinstance(base, str | os.PathLike):
        with suppress(TrackweaveError):
            path = recipe_path(base)
            is_file = path == Path(base).expanduser()
            document = _changes(recipe, str(path.absolute()) if is_file else str(base))
            if load_recipe(document).to_dict() == whole:
                return document | ({"extends": os.path.relpath(path.resolve(), folder.resolve())} if is_file else {})
    return whole


def files_of(recipe: RecipeSource) -> Iterator[Path]:
    """The file of a recipe that has loaded, and of each that it extends."""
    folder, name = Path(), recipe.get("extends") if isinstance(recipe, Mapping) else recipe
    while isinstance(name, str | os.PathLike):
        yield (path := recipe_path(name, folder))
        folder, name = path.parent, read_document(path).with_lower_keys().get("extends")


def _changes(recipe: Recipe, base: str) -> dict[str, Any]:
    old = load_recipe(base)
    options, old_options = (one.options.model_dump(mode="json") for one in (recipe, old))
    changed = {key: value for key, value in options.items() if key == "description" or value != old_options[key]}
    stages: dict[str, Any] = {name: "none" for name in old.stages if name not in recipe.stages}
    for name, spec in recipe.stages.items():
        if name not in old.stages or old.stages[name].use != spec.use:
            stages[name] = {key: value for key, value in spec.to_dict().items() if key in ("use", "kind")}
    document = {"version": FORMAT_VERSION, "extends": base, **changed, "stages": stages}

    inherited = load_recipe(document).stages  # what is left of the parameters once the plugins are chosen
    for name, spec in recipe.stages.items():
        before = inherited[name].to_dict() if name in inherited else {}
        if settings := {key: value for key, value in spec.to_dict().items() if before.get(key) != value}:
            costs = {"costs": [_brief(cost) for cost in spec.costs]} if "costs" in settings else {}
            stages[name] = stages.get(name, {}) | settings | costs
    return document


def _brief(cost: StageSpec) -> dict[str, Any]:
    declared = declared_parameters(cost.plugin)
    return {"use": cost.use} | {
        key: value for key, value in cost.parameters.items() if value != declared[key][1].default
    }
