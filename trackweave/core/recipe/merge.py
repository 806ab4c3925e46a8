"""Stacks a recipe, the recipes that it extends, and overrides into one, which is validated afterwards."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from trackweave.core.errors import PluginError, RecipeError, nearest
from trackweave.core.recipe.documents import Place, Section, locate, parse_document, read_document
from trackweave.core.runtime.parameters import declared_parameters
from trackweave.core.runtime.registry import Entry, kinds, registry

FORMAT_VERSION = 1
MAX_EXTENDS = 16
OPTIONS = ("name", "description", "class_groups", "score_range", "strict")


def named_kinds() -> list[str]:
    """The kinds whose stages stand in a recipe under names of their own."""
    return [kind for kind, base in kinds().items() if base.listed_under is None]


@dataclass
class UnresolvedStage:
    entry: Entry
    use: str
    settings: Section
    layer: int
    """The layer that chose the plugin."""


@dataclass
class UnresolvedRecipe:
    options: Section
    stages: dict[str, UnresolvedStage] = field(default_factory=dict)
    layer: int = 0
    files: tuple[Path, ...] = ()

    def apply(self, document: Section) -> None:
        self.layer += 1
        self.options.pop("description", None)
        for key in document:
            if key in OPTIONS:
                self.options.put(key, document[key], document.place_of(key))
            elif key not in ("version", "extends", "stages"):
                hint = nearest(key, [*OPTIONS, "version", "extends", "stages"])
                if key in kinds() or key in self.stages:
                    hint = "Stages belong under 'stages:'."
                raise RecipeError(f"{document.place_of(key)}: a recipe has no key '{key}'. {hint}")
        stages = as_section(document.get("stages") or {}, document.place_of("stages"), "'stages'")
        for name, settings in stages.items():
            self.set_stage(name, settings, stages.place_of(name))

    def set_stage(self, name: str, written: Any, place: Place) -> None:
        """Add, change or remove a stage. `written` is its settings, a plugin's name, or nothing to remove it."""
        if not re.fullmatch(r"[\w-]+", name):
            raise RecipeError(f"{place}: the stage name '{name}' may only have letters, digits, '_' and '-'")
        settings = plugin_settings(written, place, f"stage '{name}'")
        old = self.stages.get(name)
        if "use" in settings and str(settings["use"]).lower() in ("none", "false"):
            if old is None and name not in kinds():
                raise RecipeError(f"{place}: there is no stage '{name}' to remove. {nearest(name, self.stages)}")
            self.stages.pop(name, None)
            return
        stage = self.stages[name] = self._chosen(name, settings, old) if "use" in settings or not old else old
        for key, value in settings.items():
            if key in ("before", "after"):
                self._move(name, key, str(value).lower(), settings.place_of(key))
            elif key not in ("use", "kind"):
                stage.settings.put(key, value, settings.place_of(key))

    def _chosen(self, name: str, settings: Section, old: UnresolvedStage | None) -> UnresolvedStage:
        """The stage with its new plugin, keeping the settings that a class common to both plugins declares."""
        place = settings.place_of("use")
        use = settings.get("use") or (registry().default(name) if name in named_kinds() else None)
        if use is None:
            raise RecipeError(
                f"{place}: there is no stage '{name}'. {nearest(name, {*self.stages, *named_kinds()})} "
                "A new stage needs 'use'."
            )
        kind = settings.get("kind") or (old.entry.kind if old else _kind_for(name, str(use), place))
        if str(kind).lower() not in named_kinds():
            raise RecipeError(f"{settings.place_of('kind')}: '{kind}' is no kind. {nearest(kind, named_kinds())}")
        entry = find_stage(str(kind).lower(), use, place, name)
        kept = Section(place)
        if old:
            common = next(base for base in entry.target.__mro__ if issubclass(old.entry.target, base))
            shared = {key: get_args(annotation) for key, (annotation, _) in declared_parameters(common).items()}
            for key, value in old.settings.items():
                # A null that only the old plugin allows goes with it.
                if entry is old.entry or (key in shared and (value is not None or type(None) in shared[key])):
                    kept.put(key, value, old.settings.place_of(key))
        return UnresolvedStage(entry, str(use).lower(), kept, self.layer)

    def _move(self, name: str, side: str, anchor: str, place: Place) -> None:
        names = [other for other in self.stages if other != name]
        if anchor not in names:
            raise RecipeError(f"{place}: {name}.{side}: there is no stage '{anchor}'. {nearest(anchor, names)}")
        names.insert(names.index(anchor) + (side == "after"), name)
        self.stages = {other: self.stages[other] for other in names}

    def override(self, overrides: Mapping[str, Any]) -> None:
        self.layer += 1
        paths = {key: re.findall(r"[^.\[\]]+", str(key).strip().lower().removeprefix("stages.")) for key in overrides}
        # Plugins are chosen first, so that the order of overrides cannot drop a parameter.
        for key in sorted(paths, key=lambda key: paths[key][1:] not in ([], ["use"])):
            place = Place(f"override '{key}'")
            (name, *path), value = paths[key] or [""], locate(overrides[key], place)
            if name in OPTIONS and not path:
                self.options.put(name, value, place)
            elif len(path) <= 1:
                self.set_stage(name, locate({path[0]: value}, place) if path else value, place)
            else:
                self.set_stage(name, Section(place), place)
                self._set_nested(self.stages[name], path, value, place)

    def _set_nested(self, stage: UnresolvedStage, path: list[str], value: Any, place: Place) -> None:
        """Set something like `costs.0.weight` or `costs.iou.weight`."""
        parameter, *rest = path
        if parameter != "costs":
            if len(rest) > 1:
                raise RecipeError(f"{place}: '{parameter}' must be set as a whole")
            merged = {**as_section(stage.settings.get(parameter) or {}, place, f"'{parameter}'"), rest[0]: value}
            stage.settings.put(parameter, locate(merged, place), place)
            return
        costs = self.costs_of(stage)
        labels = {str(cost.get("use")).lower(): index for index, cost in enumerate(costs)}
        labels |= {str(index): index for index in range(len(costs))}
        if rest[0] not in labels or len(rest) > 2:
            raise RecipeError(f"{place}: there is no cost '{'.'.join(rest[:-1] or rest)}'. {nearest(rest[0], labels)}")
        index = labels[rest[0]]
        if len(rest) == 1:
            costs[index] = plugin_settings(value, place, "a cost")
        else:
            if rest[1] == "use" and value != costs[index].get("use"):
                for key in set(costs[index]) - set(declared_parameters(kinds()["cost"])):
                    del costs[index][key]
            costs[index].put(rest[1], value, place)
        stage.settings.put("costs", costs, place)

    def defaults_of(self, stage: UnresolvedStage) -> dict[str, Any]:
        return stage.entry.target.defaults_among(frozenset(other.entry.kind for other in self.stages.values()))

    def costs_of(self, stage: UnresolvedStage) -> list[Section]:
        """The settings of each cost that a stage lists, or has by default."""
        if "costs" not in declared_parameters(stage.entry.target):
            return []
        place = stage.settings.place_of("costs")
        written = stage.settings.get("costs") or self.defaults_of(stage).get("costs", [])
        if isinstance(written, str):
            written = [name.strip() for name in written.split(",")]
        return [plugin_settings(cost, place, "a cost") for cost in (written if type(written) is list else [written])]


def as_section(value: Any, place: Place, what: str) -> Section:
    if not isinstance(value, Mapping):
        raise RecipeError(f"{place}: {what} must be a mapping of 'key: value' lines, with a space after each colon")
    return (value if isinstance(value, Section) else locate(value, place)).with_lower_keys()


def plugin_settings(written: Any, place: Place, what: str) -> Section:
    """Settings in full, where a plugin's name alone is short for `{use: name}`."""
    is_short = written is None or written is False or isinstance(written, str)
    return as_section({"use": written} if is_short else written, place, what)


def find_stage(kind: str, use: Any, place: Place, name: str) -> Entry:
    try:
        entry = registry().find(kind, str(use))
        _ = entry.target
    except (RecipeError, PluginError) as error:
        raise type(error)(f"{place}: {name}.use: {error}") from error.__cause__
    return entry


def _kind_for(name: str, use: str, place: Place) -> str:
    """A stage named after a kind is of that kind. Any other takes its plugin's."""
    choices = [kind for kind in registry().kinds_of(use) if kind in named_kinds()]
    if name in named_kinds():
        is_core = kinds()[name].__module__.startswith("trackweave.core.")
        if is_core or name in choices or not choices:  # a kind that is added later must not take over a stage's name
            return name
    if len(choices) == 1 or "association" in choices:
        return choices[0] if len(choices) == 1 else "association"
    if choices:
        raise RecipeError(f"{place}: '{use}' can be a {' or a '.join(choices)}; say which with '{name}.kind'")
    if "cost" in registry().kinds_of(use):
        raise RecipeError(f"{place}: {name}.use: '{use}' is a cost, so list it under a round's 'costs'")
    names = [name for kind in named_kinds() for name in registry().names(kind)]
    raise RecipeError(f"{place}: {name}.use: there is no plugin named '{use}'. {nearest(use, names)}")


def recipe_path(name_or_path: str | os.PathLike[str], folder: Path = Path()) -> Path:
    """The file of an installed recipe, or of a path relative to `folder`."""
    if isinstance(name_or_path, str) and not name_or_path.lower().endswith((".yaml", ".yml", ".json")):
        is_installed = "recipe" in registry().kinds_of(name_or_path)
        if is_installed or not (folder / name_or_path).is_file():
            return Path(registry().find("recipe", name_or_path).target)
    return folder / Path(name_or_path).expanduser()


def stack(source: str | os.PathLike[str] | Mapping[str, Any], overrides: Mapping[str, Any]) -> UnresolvedRecipe:
    """Read a recipe and all that it extends, then apply the overrides."""
    if not isinstance(source, str | os.PathLike | Mapping):
        raise RecipeError(f"a recipe is a name, a path or a mapping, not {type(source).__name__}")
    if not isinstance(overrides, Mapping):
        raise RecipeError(f"overrides are a mapping such as {{'lifecycle.keep_lost': '2s'}}, not {overrides!r}")
    chain = [_read(source if isinstance(source, Mapping) else recipe_path(source))]
    while (parent := chain[-1].get("extends")) is not None:
        place = chain[-1].place_of("extends")
        try:
            path = recipe_path(str(parent), place.folder or Path())
            if len(chain) > MAX_EXTENDS:
                raise RecipeError(f"at most {MAX_EXTENDS} recipes can extend each other")
            if any(path.resolve() == Path(document.place.source).resolve() for document in chain):
                raise RecipeError(f"{path} ends up extending itself")
            chain.append(_read(path))
        except RecipeError as error:
            raise RecipeError(f"{place}: extends: {error}") from None
    files = tuple(Path(document.place.source) for document in chain if document.place.folder)
    recipe = UnresolvedRecipe(Section(chain[0].place), files=files)
    for document in reversed(chain):
        recipe.apply(document)
    recipe.override(overrides)
    return recipe


def _read(source: Path | Mapping[str, Any]) -> Section:
    is_file = isinstance(source, Path)
    place = Place(str(source) if is_file else "recipe")
    document = as_section(read_document(source) if isinstance(source, Path) else source, place, "a recipe")
    if document.get("version", FORMAT_VERSION) != FORMAT_VERSION:
        raise RecipeError(
            f"{document.place_of('version')}: this trackweave reads recipe format {FORMAT_VERSION}, "
            f"not version {document['version']}"
        )
    document.setdefault("name", source.stem if isinstance(source, Path) else "custom")
    return document


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Turn `stage.param=value` texts, with values in YAML, into overrides."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise RecipeError(f"the override '{assignment}' must look like stage.param=value")
        overrides[key.strip()] = parse_document(text, Place(f"override '{key}'"))
    return overrides
