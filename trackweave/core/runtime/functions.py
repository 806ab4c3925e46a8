"""Checks the classes that plugins give, and lets a plain function stand for a stage."""

import inspect
import typing
from typing import Any

from trackweave.core.errors import nearest
from trackweave.core.runtime.registry import kinds
from trackweave.core.runtime.stage import Phase, Stage


def as_kind(name: str, target: Any) -> Any:
    """Check the base class of a kind of stage."""
    if not (inspect.isclass(target) and issubclass(target, Stage) and vars(target).get("kind") == name):
        raise TypeError(f"a kind is a subclass of trackweave.Stage that sets kind = '{name}'")
    if not callable(getattr(target, getattr(target, "method", ""), None)):
        raise TypeError(f"{target.__name__}.method must name the method that its plugins write")
    if target.essential and not target.__module__.startswith("trackweave."):
        raise TypeError("a new kind cannot be essential, since installing it would change every recipe")
    if target.phase > Phase.DECIDE and not target.__module__.startswith("trackweave."):
        raise TypeError("a new kind works up to Phase.DECIDE; for later work, write a postprocess or analysis stage")
    return target


def as_stage(kind: str, target: Any) -> type[Stage]:
    """Check a stage class, or make one whose main method is this function.

    The function takes that method's arguments, without `self`. Its arguments with defaults become parameters.
    """
    if kind not in kinds():
        raise TypeError(f"'{kind}' is no kind of stage. {nearest(kind, kinds())}")
    base: type[Stage] = kinds()[kind]
    if inspect.isclass(target):
        if not issubclass(target, base):
            raise TypeError(f"{target.__name__} must subclass {base.__module__.partition('.')[0]}.{base.__name__}")
        if getattr(target, base.method) is getattr(base, base.method):
            raise TypeError(f"{target.__name__} must define {base.method}()")
        return target

    arguments = inspect.signature(target).parameters.values()
    defaults = {argument.name: argument.default for argument in arguments if argument.default is not argument.empty}
    hints = typing.get_type_hints(target, include_extras=True)

    def method(self: Stage, *inputs: Any) -> Any:
        return target(*inputs, **{name: getattr(self, name) for name in defaults})

    types = {name: hints.get(name, _type_of(default)) for name, default in defaults.items()}
    members = {base.method: method, "__annotations__": types, "__doc__": target.__doc__, "__wrapped__": target}
    return type(target.__name__, (base,), {**members, **defaults, "__module__": target.__module__})


def _type_of(default: Any) -> Any:
    if type(default) is int:
        return int | float
    return type(default) if isinstance(default, float | str | bool) else Any
