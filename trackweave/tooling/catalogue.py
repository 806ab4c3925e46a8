"""What is installed, read from the plugins' own declarations. The command line, the docs and the schema share it."""

import inspect
import json
import types
import typing
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from trackweave.core.errors import PluginError, RecipeError, TrackweaveError, nearest
from trackweave.core.recipe.resolve import load_recipe
from trackweave.core.runtime.parameters import Duration, declared_parameters, parameter_model
from trackweave.core.runtime.registry import NOT_STAGES, Entry, kinds, registry

_BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}
_NO_REAL_LIMIT = 10**6  # upper bounds from here on only keep numbers within a kernel's integers
_TYPE_NAMES = {bool: "true | false", int: "integer", float: "number", str: "text", type(None): "null", Any: "any"}


class Parameter(NamedTuple):
    name: str
    default: str
    values: str
    """Its type and bounds."""
    search: str
    """What tuning tries, if anything."""
    meaning: str


def parameters_of(stage: type) -> list[Parameter]:
    """The stage's own parameters first, then those that it inherits."""
    declared = declared_parameters(stage)
    names = dict.fromkeys(name for base in stage.__mro__ for name in vars(base) if name in declared)
    return [_parameter(name, *declared[name]) for name in names]


def _parameter(name: str, annotation: Any, field: FieldInfo) -> Parameter:
    limits = [(sign, getattr(rule, key, None)) for rule in field.metadata for key, sign in _BOUNDS.items()]
    bounds = [f"{sign} {limit:g}" for sign, limit in limits if limit is not None and limit < _NO_REAL_LIMIT]
    search = field.json_schema_extra.get("search") if isinstance(field.json_schema_extra, dict) else None
    tried = f"{search['low']} to {search['high']}" if isinstance(search, dict) else _as_yaml(search) if search else ""
    default = _as_yaml(field.get_default(call_default_factory=True))
    return Parameter(name, default, ", ".join([_type_name(annotation), *bounds]), tried, field.description or "")


def _as_yaml(value: Any) -> str:
    return json.dumps(to_jsonable_python(value, fallback=str), ensure_ascii=False).replace('"', "") or '""'


def _type_name(annotation: Any) -> str:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation == Duration:
        return "duration"
    if origin is Literal:
        return " | ".join(map(_as_yaml, arguments))
    if origin in (typing.Union, types.UnionType):
        return " | ".join(map(_type_name, arguments))
    if origin is typing.Annotated:
        return _type_name(arguments[0])
    if origin in (list, tuple):
        return "list" if arguments[:1] in ((), (Any,)) else f"list of {_type_name(arguments[0])}"
    return _TYPE_NAMES.get(annotation) or getattr(annotation, "__name__", str(annotation))


def connections_of(stage: Any) -> dict[str, str]:
    """What a stage takes and gives, by label."""
    needs = {kind: kind for kind in stage.needs} | {kind: f"{kind} ({use})" for kind, use in stage.requires.items()}
    connections = {
        "Needs": ", ".join(needs.values()),
        "Uses if present": ", ".join(stage.wants),
        "Needs fields": ", ".join(stage.needs_fields),
        "Gives": stage.gives,
        "Adds fields": ", ".join(stage.gives_fields),
        "Install extra": stage.extra,
    }
    return {label: text for label, text in connections.items() if text}


def documentation_of(entry: Entry) -> str:
    """The plugin's own words. Raises a `TrackweaveError` if it is broken."""
    if entry.kind == "recipe":
        return load_recipe(Path(entry.target)).options.description
    if entry.kind in kinds():
        _check_parameters(entry)
    return inspect.cleandoc(entry.target.__doc__ or "")


def _check_parameters(entry: Entry) -> None:
    """A declaration that pydantic cannot use shows only when its model is built, so build it."""
    stage = entry.target
    try:
        parameter_model(stage).model_json_schema()
    except Exception as error:
        reason = f"{type(error).__name__}: {str(error).splitlines()[0]}"
        raise PluginError(f"the {entry.kind} '{entry.name}' of package {entry.package} is broken: {reason}") from error


def summary_of(entry: Entry) -> str:
    return " ".join(documentation_of(entry).partition("\n\n")[0].split())


def fault_of(entry: Entry) -> str | None:
    """Why the plugin cannot be used, if it cannot."""
    try:
        documentation_of(entry)
    except TrackweaveError as error:
        return str(error)
    return None


def name_of(entry: Entry) -> str:
    """What a recipe writes to get this plugin: `package/name` where others claim the name too."""
    is_contested = not entry.is_built_in and any(entry in claimants for claimants in registry().clashes())
    return f"{entry.package.lower()}/{entry.name}" if is_contested else entry.name


def all_kinds() -> tuple[str, ...]:
    return (*kinds(), *NOT_STAGES)


def entries_of(kind: str | None = None) -> list[Entry]:
    """The plugins of one kind or of all, in the order in which stages run."""
    if kind is not None and kind.lower() not in all_kinds():
        raise RecipeError(f"'{kind}' is no kind of plugin. {nearest(kind, all_kinds())}")
    order = {name: rank for rank, name in enumerate(all_kinds())}
    return sorted(registry().entries(kind and kind.lower()), key=lambda entry: order.get(entry.kind, len(order)))


def entries_named(name: str, kind: str | None = None) -> list[Entry]:
    """Every plugin that answers to `name` or `package/name`."""
    entries = entries_of(kind)
    if found := [entry for entry in entries if name.lower() in (entry.name, f"{entry.package.lower()}/{entry.name}")]:
        return found
    hints = [nearest(name, {entry.name for entry in entries}), *(f"{problem}." for problem in broken_packages())]
    raise RecipeError(f"there is no {kind or 'plugin'} named '{name}'. {' '.join(hints)}")


def broken_packages() -> list[str]:
    return [f"Package {package} is broken: {reason}" for package, reason in registry().broken.items()]


def clashes() -> list[str]:
    return [
        f"Packages {' and '.join(entry.package for entry in claimants)} each have a {claimants[0].kind} named "
        f"'{claimants[0].name}': write {' or '.join(map(name_of, claimants))}"
        for claimants in registry().clashes()
    ]
