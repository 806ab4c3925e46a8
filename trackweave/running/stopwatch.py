"""How long each stage of a real run takes."""

import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from time import perf_counter
from typing import Any

from numba.core import event

from trackweave.core.runtime.assembly import Step
from trackweave.core.runtime.stage import Stage
from trackweave.core.runtime.tracker import Tracker

_ON_DEMAND = ("backbone", "appearance", "memory", "postprocess")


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
        tracker.watch(self._wrap)
        for spec in tracker.recipe.of_kind("postprocess"):
            self._follow(tracker.stage(spec.name))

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

    def _follow(self, stage: Stage) -> None:
        """Time the stages that work on demand, among this one and all that it reads from."""
        if stage.kind in _ON_DEMAND and stage.method not in vars(stage):
            setattr(stage, stage.method, self.timed(stage.name, getattr(stage, stage.method)))
        for source in (*stage.inputs.values(), *getattr(stage, "costs", ())):
            self._follow(source)

    def _wrap(self, stage: Stage, phase: str, step: Step) -> Step:
        self._follow(stage)
        return self.timed(stage.name, step)

    def on_start(self, _: event.Event) -> None:
        self._compiling.append(perf_counter() - self._thread.counted)

    def on_end(self, _: event.Event) -> None:
        if self._compiling:
            self._thread.counted = perf_counter() - self._compiling.pop()
