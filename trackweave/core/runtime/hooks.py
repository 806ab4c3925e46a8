"""The one hook through which a package contributes to trackweave. Built-in plugins use it too."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import pluggy

API_VERSION = 1
"""A package states the version that it was written for as `TRACKWEAVE_API` in its entry-point module."""

hookimpl = pluggy.HookimplMarker("trackweave")
hookspec = pluggy.HookspecMarker("trackweave")


class Plugin(NamedTuple):
    kind: str
    """A kind of stage, or `kind` for a new one, or `recipe`, `reader` or `writer`."""
    name: str
    target: Any
    """`"module:attribute"`, imported on first use; or the object itself; or, for a recipe, its `Path`."""
    default: bool = False
    """Whether it fills in when a recipe needs this kind and names none."""


@hookspec
def trackweave_plugins() -> Iterable[Plugin]:
    """List what this package contributes. Keep the module light: every run imports it."""
    return ()
