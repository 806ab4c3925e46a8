"""Crossing recipes with swaps."""

import itertools
import json
import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trackweave.core.errors import InputError, RecipeError, TrackweaveError, hide_logins
from trackweave.core.recipe.documents import Place, parse_document
from trackweave.core.recipe.resolve import Recipe, RecipeSource
from trackweave.evaluation.data_sets import distinct_names
from trackweave.evaluation.result_folders import RECIPE_SUFFIXES, ResultFolder, names_results
from trackweave.running.settings import Settings

MAX_VARIANTS = 1000
_RUN_OPTIONS = ("detections", "detector", "detect_every")  # these can be swapped like a recipe's keys

Swaps = Mapping[str, Iterable[Any]]


@dataclass(frozen=True)
class Variant:
    name: str
    settings: Settings | ResultFolder | None
    error: str | None = None
    """Why there are no settings."""

    @property
    def recipe(self) -> Recipe | None:
        return self.settings.recipe if isinstance(self.settings, Settings) else None


def parse_swaps(texts: Iterable[str]) -> dict[str, list[Any]]:
    """Turn `stage=a,b` and `stage.param=a,b` into lists of values. The values are YAML, so one may be a list itself."""
    swaps: dict[str, list[Any]] = {}
    for text in texts:
        key, _, values = (part.strip() for part in text.partition("="))
        if not (key and values):
            raise RecipeError(f"the swap '{text}' must look like stage=a,b or stage.param=a,b")
        swaps.setdefault(key.lower(), []).extend(parse_document(f"[{values}]", Place(f"swap '{key}'")))
    return swaps


def cross(
    recipes: Iterable[RecipeSource],
    swaps: Swaps,
    overrides: Mapping[str, Any],
    options: Mapping[str, Any],
    results_first_frame: int | None = None,
) -> list[Variant]:
    """Each recipe with each combination of swaps, the last swap changing fastest, and each result folder once.

    `options` are `Settings.of`'s.
    """
    axes = {}
    for key, values in swaps.items():
        axes[key] = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
        if not axes[key]:
            raise InputError(f"the swap '{key}' needs a list of values, not {values!r}")
    recipes = list(recipes)
    folders = {at: Path(str(source)).expanduser() for at, source in enumerate(recipes) if names_results(source)}
    count = len(folders) + (len(recipes) - len(folders)) * math.prod(map(len, axes.values()))
    if not 0 < count <= MAX_VARIANTS:
        raise InputError(f"a comparison has from 1 to {MAX_VARIANTS:,} variants, not {count:,}")
    if len(folders) == len(recipes) and (swaps or overrides):
        raise InputError("swaps and overrides change a recipe, but only results were given. Add one, as in -r default.")

    variants, names = [], dict(zip(folders, distinct_names([*folders.values()]), strict=True))
    for at, recipe in enumerate(recipes):
        if folder := folders.get(at):
            variants.append(Variant(names[at] + "/" * folder.is_dir(), ResultFolder(folder, results_first_frame)))
        else:
            variants += _swapped(recipe, axes, overrides, options)
    return list(_numbered(variants))


def _swapped(
    recipe: RecipeSource, axes: Swaps, overrides: Mapping[str, Any], options: Mapping[str, Any]
) -> Iterator[Variant]:
    for values in itertools.product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        swapped = (f"{key}={_text_of(value)}" for key, value in chosen.items())
        name = hide_logins(" ".join([_name_of(recipe), *swapped]))
        try:
            yield Variant(name, _settings(recipe, chosen, overrides, options))
        except TrackweaveError as error:
            yield Variant(name, None, str(error))


def _numbered(variants: list[Variant]) -> Iterator[Variant]:
    uses = Counter[str]()
    for variant in variants:
        uses[variant.name] += 1
        yield replace(variant, name=f"{variant.name} ({uses[variant.name]})") if uses[variant.name] > 1 else variant


def _settings(
    recipe: RecipeSource, chosen: Mapping[str, Any], overrides: Mapping[str, Any], options: Mapping[str, Any]
) -> Settings:
    swapped = {key: value for key, value in chosen.items() if key in _RUN_OPTIONS and not isinstance(value, Mapping)}
    for key, value in swapped.items():
        if not isinstance(value, int if key == "detect_every" else str | os.PathLike):
            raise InputError(f"{key} cannot be {value!r}")
    changes = {key: value for key, value in chosen.items() if key not in swapped}
    return Settings.of(recipe, {**overrides, **changes}, **{**options, **swapped})


def _name_of(recipe: RecipeSource) -> str:
    if isinstance(recipe, Recipe):
        return recipe.name
    if isinstance(recipe, Mapping):
        return str(recipe.get("name", "custom"))
    return Path(recipe).stem if Path(recipe).suffix.lower() in RECIPE_SUFFIXES else str(recipe)


def _text_of(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), default=str, ensure_ascii=False).replace('"', "")
