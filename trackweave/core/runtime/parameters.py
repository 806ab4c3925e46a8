"""How a stage declares its parameters: once, for validation, the JSON Schema, the docs and tuning."""

import copy
import functools
import re
import typing
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

import pydantic
from pydantic.fields import FieldInfo

_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1.0, "sec": 1.0, "min": 60.0, "h": 3600.0}
_TIME = re.compile(rf"(\d{{1,12}}(?:\.\d*)?|\.\d+)\s*({'|'.join(_SECONDS_PER_UNIT)})")


def param(
    default: Any, doc: str = "", *, search: Sequence[Any] | None = None, path: bool = False, **bounds: Any
) -> Any:
    """Declare a parameter.

    `search` is what tuning tries: a `(low, high)` tuple, or a list of choices. A `path` may be relative to the
    recipe's file. `bounds` are pydantic's, such as `ge=0`.
    """
    extra: dict[str, Any] = {"path": True} if path else {}
    if search is not None:
        extra["search"] = dict(zip(("low", "high"), search, strict=True)) if isinstance(search, tuple) else search
    return pydantic.Field(default, description=doc, json_schema_extra=extra or None, **bounds)


def _as_duration(value: Any) -> int | str:
    text = str(value).strip().lower()
    if count := re.fullmatch(r"(\d{1,12})(\.0*)?\s*(frames?)?", text):
        return int(count[1])
    if _TIME.fullmatch(text):
        return text
    raise ValueError("expected a whole number of frames, or a time such as 1.5s, 500ms or 2min")


Duration = Annotated[int | str, pydantic.BeforeValidator(_as_duration)]
"""A number of frames, or a time with its unit."""


def frames_in(duration: int | str, fps: float) -> float:
    if time := _TIME.fullmatch(str(duration)):
        return float(round(float(time[1]) * _SECONDS_PER_UNIT[time[2]] * fps))
    return float(duration)


def _forgiving(annotation: Any) -> Any:
    """Accept a choice in any letter case, and a list typed as one item or as `a,b`."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        spelling = {str(choice).lower(): choice for choice in arguments}
        return Annotated[annotation, pydantic.BeforeValidator(lambda value: spelling.get(str(value).lower(), value))]
    if origin is list and arguments:
        return Annotated[list[_forgiving(arguments[0])], pydantic.BeforeValidator(_as_list)]  # type: ignore[misc]
    return annotation


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return [value] if isinstance(value, int | float | dict) else value


@functools.cache
def declared_parameters(stage: type) -> dict[str, tuple[Any, FieldInfo]]:
    """A class's public attributes that have both a type and a default: name -> (type, field)."""
    declared = {}
    for name, annotation in typing.get_type_hints(stage, include_extras=True).items():
        if name.startswith("_") or typing.get_origin(annotation) is ClassVar or not hasattr(stage, name):
            continue
        default = getattr(stage, name)
        declared[name] = (annotation, default if isinstance(default, FieldInfo) else pydantic.Field(default))
    return declared


@functools.cache
def parameter_model(stage: type) -> type[pydantic.BaseModel]:
    """The pydantic model that validates a stage's parameters."""
    fields: dict[str, Any] = {
        name: (_forgiving(annotation), copy.copy(field))
        for name, (annotation, field) in declared_parameters(stage).items()
    }
    config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False, protected_namespaces=())
    return pydantic.create_model(stage.__name__, __config__=config, __doc__=stage.__doc__, **fields)
