"""How long each stage of a real run takes."""

import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from time import perf_counter
from typing import Any

from numba.core import event

from trackweave.core.runtime.assembly import CALLS, Call
from trackweave.core.runtime.stage import Stage
from trackweave.core.runtime.tracker import Tracker


class _Thread(threading.local):
    counted = 0.0
    """Seconds that this thread has already charged to something."""


class Stopwatch(event.Listener):
    """Adds up seconds by stage. Work that one stage asks of another is the other's, and compiling is nobody's."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._thread = _Thread()
        self._compiling: list[float] = []

    def listening(self) -> AbstractContextManager[object]:
        """Notice compiling, for as long as this is entered."""
        return event.install_listener("numba:compiler_lock", self)

    def watch(self, tracker: Tracker) -> None:
        tracker.watch(self._wrap, CALLS)

    def _wrap(self, stage: Stage, name: str, call: Call) -> Call:
        """A cost's time is its round's, and a stage's turn includes its work."""
        is_covered = stage.listed_under or (name == "work" and stage.has_turn())
        return call if is_covered else self.timed(stage.name, call)

    def timed(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        seconds, thread = self.seconds, self._thread

        def call(*arguments: Any) -> Any:
            start = perf_counter() - thread.counted
            result = function(*arguments)
            own = perf_counter() - thread.counted - start
            seconds[name] += own
            thread.counted += own
            return result

        return call

    def on_start(self, _: event.Event) -> None:
        self._compiling.append(perf_counter() - self._thread.counted)

    def on_end(self, _: event.Event) -> None:
        if self._compiling:
            self._thread.counted = perf_counter() - self._compiling.pop()
