"""Which parameters are searched, and over what."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from trackweave.core.errors import InputError, nearest
from trackweave.core.recipe.graph import StageSpec
from trackweave.core.recipe.resolve import Recipe
from trackweave.core.runtime.parameters import declared_parameters
from trackweave.core.runtime.registry import kinds
from trackweave.core.runtime.stage import Phase
from trackweave.evaluation.variants import parse_swaps

DIGITS = 3

Range = tuple[float, float] | list[Any]
"""As in `param`: the lowest and the highest value, or a list of choices."""
Search = Mapping[str, Range | None]
"""Keys or patterns such as `motion.*`, each with a range, or None for the declared one."""


@dataclass(frozen=True)
class Dimension:
    key: str
    kind: str
    current: Any
    whole: bool
    range: Range | None
    aliases: tuple[str, ...] = ()
    followers: tuple[str, ...] = ()
    """Keys that take the same value."""

    def rounded(self, value: Any) -> Any:
        """A trial runs the value that will be written."""
        if not isinstance(self.range, tuple) or self.whole:
            return value
        return min(max(float(f"{value:.{DIGITS}g}"), self.range[0]), self.range[1])


def parse_search(texts: Iterable[str]) -> dict[str, Range | None]:
    """Read `key`, `key=low:high` and `key=a,b`."""
    search: dict[str, Range | None] = {}
    for text in texts:
        key, equals, values = (part.strip() for part in text.partition("="))
        if limits := re.fullmatch(r"(-?[\d.]+(?:e-?\d+)?)\s*:\s*(-?[\d.]+(?:e-?\d+)?)", values):
            try:
                search[key] = float(limits[1]), float(limits[2])
            except ValueError:
                raise InputError(f"the range in '{text}' must look like 0.2:0.8") from None
        else:
            search[key] = parse_swaps([text])[key.lower()] if equals else None
    return search


def search_space(
    recipe: Recipe, working: Container[str], fixed: Iterable[str], search: Search | None
) -> list[Dimension]:
    """The dimensions among the `working` stages. Parameters that are `fixed` are searched only if named in full."""
    known = [one for spec in recipe.stages.values() if spec.name in working for one in _dimensions(spec)]
    fixed = {key.strip().lower().removeprefix("stages.") for key in fixed}
    chosen: dict[str, Dimension] = {}
    for pattern, given in (search or {"*": None}).items():
        pattern = pattern.strip().lower()
        matches = [one for one in known if any(fnmatchcase(key, pattern) for key in (one.key, *one.aliases))]
        if not matches:
            hint = nearest(pattern, (one.key for one in known))
            raise InputError(f"no stage that works on this data has a parameter '{pattern}'. {hint}")
        if "*" in pattern:
            matches = [one for one in matches if not fixed & {one.key, *one.aliases}]
            matches = [one for one in matches if not (pattern[0] == "*" and _runs_networks(one.kind))]
        if given is not None:
            chosen |= {one.key: replace(one, range=_checked(given, one)) for one in matches}
        elif declared := {one.key: _with_current(one) for one in matches if one.range}:
            chosen = declared | chosen
        else:
            raise InputError(f"'{pattern}' declares no range to search. Give one, as in {pattern}=0.1:0.9")
    if not chosen:
        raise InputError("there is no parameter left to search")
    return _with_score_bands(recipe, [chosen[one.key] for one in known if one.key in chosen], fixed)


def _dimensions(stage: StageSpec) -> Iterator[Dimension]:
    uses = [cost.use for cost in stage.costs]
    for spec in (stage, *stage.costs):
        for name, (annotation, field) in declared_parameters(spec.plugin).items():
            if name not in spec.parameters:
                continue
            declared: Any = field.json_schema_extra.get("search") if isinstance(field.json_schema_extra, dict) else None
            declared = (declared["low"], declared["high"]) if isinstance(declared, dict) else declared
            named = spec is not stage and uses.count(spec.use) == 1
            aliases = (f"{stage.name}.costs.{spec.use}.{name}",) if named else ()
            whole = "int" in str(annotation) and "float" not in str(annotation)
            yield Dimension(f"{spec.name}.{name}", spec.kind, spec.parameters[name], whole, declared, aliases)


def _checked(given: Range, dimension: Dimension) -> Range:
    if not given or (isinstance(given, tuple) and not given[0] < given[1]):
        raise InputError(f"the range of {dimension.key} must rise, as in 0.2:0.8, or list some choices")
    return (int(given[0]), int(given[1])) if isinstance(given, tuple) and dimension.whole else given


def _with_current(dimension: Dimension) -> Dimension:
    """Widen a declared range to take in the recipe's own value."""
    limits, current = dimension.range, dimension.current
    if isinstance(limits, list):
        return replace(dimension, range=limits if current in limits else [*limits, current])
    if limits and isinstance(current, int | float):
        return replace(dimension, range=(min(limits[0], current), max(limits[1], current)))
    return dimension


def _with_score_bands(recipe: Recipe, space: list[Dimension], fixed: set[str]) -> list[Dimension]:
    """A round for weak detections goes on ending where the round for strong ones begins."""
    rounds = recipe.of_kind("association")
    followers: dict[str, tuple[str, ...]] = {}
    for weak in rounds:
        strong = next((one for one in rounds if one.parameters["min_score"] == weak.parameters["max_score"]), None)
        if strong and (follower := f"{weak.name}.max_score") not in fixed | {one.key for one in space}:
            followers[f"{strong.name}.min_score"] = (*followers.get(f"{strong.name}.min_score", ()), follower)
    return [replace(one, followers=followers.get(one.key, ())) for one in space]


def as_overrides(space: list[Dimension], values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: values[one.key] for one in space if one.key in values for key in (one.key, *one.followers)}


def _runs_networks(kind: str) -> bool:
    """Whether changing such a stage means looking at the pixels again."""
    base = kinds()[kind]
    return bool(base.phase == Phase.PERCEIVE and "image" in base.needs)
