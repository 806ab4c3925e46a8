"""How much a stage is holding on to."""

import sys
from collections import deque
from collections.abc import Mapping
from typing import Any

from trackweave.core.runtime.stage import Stage

_CONTAINERS = (list, tuple, set, frozenset, deque)
_ITEM_BYTES = 8


def footprint(stage: Stage) -> int:
    """Roughly the bytes in a stage, and in the containers of its class and its module.

    It counts items instead of asking Python, whose containers grow in steps that would hide a slow leak.
    """
    places = [vars(type(stage)), getattr(sys.modules.get(type(stage).__module__), "__dict__", {})]
    shared = [value for place in places for key, value in place.items() if _is_plain(value) and key[:2] != "__"]
    pending: list[Any] = [vars(stage), *shared]
    seen, total = set(), 0
    while pending:
        value = pending.pop()
        total += _ITEM_BYTES
        if id(value) in seen or isinstance(value, Stage) or callable(value) or type(value) is type(sys):
            continue
        seen.add(id(value))
        if isinstance(value, str | bytes | bytearray):
            total += len(value)
        elif isinstance(size := getattr(value, "nbytes", None), int):
            total += size
        elif isinstance(value, Mapping):
            pending += value.values()
        else:
            pending += value if isinstance(value, _CONTAINERS) else getattr(value, "__dict__", {}).values()
    return total


def _is_plain(value: Any) -> bool:
    return isinstance(value, (dict, *_CONTAINERS))
