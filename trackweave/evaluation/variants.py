"""Crossing recipes with swaps."""

import itertools
import json
import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trackweave.core.errors import InputError, RecipeError, TrackweaveError
from trackweave.core.recipe.documents import Place, parse_document
from trackweave.core.recipe.resolve import Recipe, RecipeSource
from trackweave.running.settings import Settings

MAX_VARIANTS = 1000
_RUN_OPTIONS = ("detections", "detector", "detect_every")  # these can be swapped like a recipe's keys

Swaps = Mapping[str, Iterable[Any]]


@dataclass(frozen=True)
class Variant:
    name: str
    settings: Settings | None
    error: str | None = None
    """Why there are no settings."""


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
    recipes: Iterable[RecipeSource], swaps: Swaps, overrides: Mapping[str, Any], options: Mapping[str, Any]
) -> list[Variant]:
    """Each recipe with each combination of swaps, the last swap changing fastest. `options` are `Settings.of`'s."""
    axes: list[list[Any]] = [list(recipes)]
    for key, values in swaps.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InputError(f"the swap '{key}' needs a list of values, not {values!r}")
        axes.append(list(values))
    if not 0 < (count := math.prod(map(len, axes))) <= MAX_VARIANTS:
        raise InputError(f"a comparison has from 1 to {MAX_VARIANTS:,} variants, not {count:,}")

    variants, uses = [], Counter[str]()
    for recipe, *values in itertools.product(*axes):
        chosen = dict(zip(swaps, values, strict=True))
        name = " ".join([_name_of(recipe), *(f"{key}={_text_of(value)}" for key, value in chosen.items())])
        uses[name] += 1
        name += f" ({uses[name]})" if uses[name] > 1 else ""
        try:
            variants.append(Variant(name, _settings(recipe, chosen, overrides, options)))
        except TrackweaveError as error:
            variants.append(Variant(name, None, str(error)))
    return variants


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
    return Path(recipe).stem if Path(recipe).suffix.lower() in (".yaml", ".yml", ".json") else str(recipe)


def _text_of(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), default=str, ensure_ascii=False).replace('"', "")
