"""How the page shows a recipe: as a difference from the baseline's, and as a graph of stages."""

import difflib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from trackweave.core.recipe.resolve import Recipe


class Node(NamedTuple):
    name: str
    use: str
    column: int
    place: float
    is_changed: bool
    has_run: bool


@dataclass(frozen=True)
class Graph:
    """Two columns: the stages that give something, and the chain of those that decide."""

    nodes: list[Node]
    edges: list[tuple[Node, Node]]
    height: int

    @classmethod
    def of(cls, recipe: Recipe, baseline: Recipe, ran: set[str]) -> "Graph":
        stages = recipe.stages.values()
        givers, chain = ([spec for spec in stages if spec.is_chained == side] for side in (False, True))
        height, nodes = max(len(givers), len(chain)), {}
        for column, specs in enumerate((givers, chain)):
            for place, spec in enumerate(specs):
                before = baseline.stages.get(spec.name)
                is_changed = before is None or before.to_dict() != spec.to_dict()
                centred = place + (height - len(specs)) / 2
                nodes[spec.name] = Node(spec.name, spec.use, column, centred, is_changed, spec.name in ran)
        links = [(source, spec.name) for spec in stages for source in spec.sources]
        links += [(first.name, second.name) for first, second in pairwise([*recipe.of_kind("detector"), *chain])]
        return cls(list(nodes.values()), [(nodes[start], nodes[end]) for start, end in dict.fromkeys(links)], height)


def yaml_difference(recipe: Recipe, baseline: Recipe) -> list[tuple[str, str]]:
    """Lines of the resolved YAML, each marked `added`, `removed` or `same`. A change comes with the keys above it."""
    old, new = _lines(baseline), _lines(recipe)
    marked: list[tuple[str, tuple[str, ...]]] = []
    for verb, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
        if verb != "equal":
            marked += [("removed", path) for path in old[old_start:old_end]]
        marked += [("same" if verb == "equal" else "added", path) for path in new[new_start:new_end]]
    parents = {path[:depth] for mark, path in marked if mark != "same" for depth in range(len(path))}
    return [(mark, path[-1]) for mark, path in marked if mark != "same" or path in parents]


def _lines(recipe: Recipe) -> list[tuple[str, ...]]:
    return list(_nested({key: value for key, value in recipe.to_dict().items() if key != "description"}))


def _nested(settings: dict[str, Any], above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """One setting a line, each after the lines that it is nested in, so that those of other stages do not pair up."""
    indent = "  " * len(above)
    for key, value in settings.items():
        heading = (*above, f"{indent}{key}:")
        if isinstance(value, dict):
            yield heading
            yield from _nested(value, heading)
        elif key == "costs":
            yield heading
            for cost in value:
                item = (*heading, f"{indent}  - use: {cost['use']}")
                yield item
                yield from _nested({name: setting for name, setting in cost.items() if name != "use"}, item)
        else:
            yield (*above, f"{indent}{key}: {_scalar(value)}")


def _scalar(value: Any) -> str:
    """JSON is YAML, and a plain word needs no quotes."""
    return value if isinstance(value, str) and re.fullmatch(r"\w[\w./-]*", value) else json.dumps(value)
