"""Runs a plan's compiled stages without the Python around their kernels.

That Python decides the same in every frame: which costs there are, which pairs they share, which arrays to pass. So it
is run once more on a stand-in frame, which writes down each `Frame.compute` instead of doing it. The list becomes one
function with no calls but those. No stage is written twice, and a stage that cannot be recorded loses nothing.
"""

import functools
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any, NoReturn

from trackweave.core.data.detections import Detections
from trackweave.core.data.frame import Frame, Reach
from trackweave.core.data.pairs import Pairs, overlapping
from trackweave.core.runtime.compiled import FrameKernel
from trackweave.core.runtime.stage import Stage

Call = Callable[[Frame], Any]
Turns = Sequence[tuple[Stage, Call]]


class Recorded:
    """Makes these calls, through a recording from the second frame of each sort on."""

    def __init__(self, turns: Turns) -> None:
        self.turns = turns
        self.recordings: dict[tuple[Any, ...], Call] = {}
        """They hold the arrays in the stages' `state`, so they must be cleared when that is."""

    def __getstate__(self) -> dict[str, Any]:
        """A copy has other stages."""
        return {"turns": self.turns, "recordings": {}}

    def run(self, frame: Frame) -> None:
        sort = frame._warp is None, frame.running, tuple(frame.given_fields)
        if recording := self.recordings.get(sort):
            recording(frame)
        else:
            self.run_in_turn(frame)
            self.recordings[sort] = record(self.turns, frame) or self.run_in_turn

    def run_in_turn(self, frame: Frame) -> None:
        for _, call in self.turns:
            call(frame)


def record(turns: Turns, like: Frame) -> Call | None:
    """One function that makes the calls for frames like this one; None if a stage's Python depends on their data."""
    costs = [cost for stage, _ in turns for cost in getattr(stage, "costs", ()) if cost.name in like.running]
    if not all(cost.recordable for cost in costs):
        return None
    script = _Script()
    frame = _StandInFrame(script, like, [stage for stage, _ in turns])
    try:
        for stage, call in turns:
            script.write(f"self = {script.code_for(stage)}")  # `Assembly.blame` looks for it
            call(frame)
            frame.end_turn()
    except Exception:  # whatever looks at a stand-in fails in its own way
        return None
    return script.function()


class _Unknown:
    """A value that only a real frame has. Python can pass it on, but not look at it."""

    __slots__ = ("code",)

    def __init__(self, code: str) -> None:
        self.code = code

    def __getitem__(self, index: int) -> "_Unknown":
        return _Unknown(f"{self.code}[{int(index)}]")

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("this value differs from frame to frame")

    __bool__ = __eq__ = __iter__ = __array__ = _refuse


class _Script:
    """The source of a recording. Every object in it goes by a numbered name, so no text of a recipe gets in."""

    def __init__(self) -> None:
        self._lines = ["def recording(frame):", " tracks, detections = frame.tracks, frame._detections"]
        self._lines.append(" rows, fates = detections.rows, detections.fates")
        self._constants: dict[str, Any] = {}
        self.depth = 1

    def write(self, line: str) -> None:
        self._lines.append(" " * self.depth + line)

    def code_for(self, value: Any) -> str:
        if isinstance(value, _Unknown | _StandInFrame):
            return value.code
        if type(value) is tuple:
            return f"({', '.join(map(self.code_for, value))},)" if value else "()"
        self._constants[name := f"constant{len(self._constants)}"] = value
        return name

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        kernel = getattr(function, "__self__", None)  # its `call` is replaced once it has been compiled
        target = f"{self.code_for(kernel)}.call" if isinstance(kernel, FrameKernel) else self.code_for(function)
        result = f"value{len(self._lines)}"
        self.write(f"{result} = {target}({', '.join(map(self.code_for, arguments))})")
        return _Unknown(result)

    def function(self) -> Any:
        """Its code is a copy, since Python adapts code to the constants that it meets."""
        return FunctionType(_compiled("\n".join(self._lines)).replace(), self._constants)


@functools.lru_cache(256)
def _compiled(source: str) -> CodeType:
    return next(part for part in compile(source, "<recording>", "exec").co_consts if isinstance(part, CodeType))


class _StandInTable:
    def __init__(self, script: _Script, like: Frame, stages: Sequence[Stage]) -> None:
        self.rows, self.predicted = _Unknown("tracks.rows"), _Unknown("tracks.predicted")
        self._owned = {}
        for stage in filter(like.tracks.__contains__, stages):
            own = f"tracks._owned[{script.code_for(stage.name)}]"
            names = filter(str.isidentifier, vars(like.tracks[stage]))
            self._owned[stage] = SimpleNamespace(**{name: _Unknown(f"{own}.{name}") for name in names})

    def __getitem__(self, stage: Stage) -> SimpleNamespace:
        return self._owned[stage]


class _StandInPairs(Pairs):
    def __bool__(self) -> bool:
        """Kernels take empty lists as they come."""
        return True


class _StandInFrame(Frame):
    """Has only what a recording can stand for. Reading anything else fails, which ends the recording."""

    code = "frame"

    def __init__(self, script: _Script, like: Frame, stages: Sequence[Stage]) -> None:
        self._script, self.compute = script, script.call  # type: ignore[misc, assignment]
        self.running, self.min_score, self.memo, self.search_areas = like.running, like.min_score, {}, None
        unknown: Any = _Unknown
        self.tracks = _StandInTable(script, like, stages)  # type: ignore[assignment]
        self._detections = Detections(unknown("rows"), unknown("fates"))
        self._warp = None if like.warp is None else unknown("frame._warp")
        self.given_fields = dict.fromkeys(like.given_fields, unknown("None"))
        self.count, self.clock = unknown("frame.count"), unknown("frame.clock")
        self.steps, self.detected = unknown("frame.steps"), unknown("frame.detected")
        self._was_waiting_set = False
        self._shared_before: dict[Any, Any] | None = None

    def _search(self, boxes: Any, areas: Any, reach: Reach) -> Pairs:
        pairs, rows = _StandInPairs.__new__(_StandInPairs), self.detections.rows
        pairs._hold(self.compute(overlapping, areas, rows, reach.share, reach.margin, self.min_score), boxes, rows)
        return pairs

    def _set_waiting(self, states: Any) -> None:
        self._script.write(f"waiting = {self._script.code_for(states)}")
        self._was_waiting_set = True

    waiting = property(None, _set_waiting)  # type: ignore[assignment]

    def is_waiting(self, states: int) -> bool:
        """The rest of the turn is recorded under that condition."""
        if self._was_waiting_set:
            self._script.write(f"if waiting & {int(states)}:")
            self._script.depth += 1
            self._script.write("pass")
            self._shared_before = {key: dict(getattr(value, "memo", ())) for key, value in self.memo.items()}
        return True

    def end_turn(self) -> None:
        """What was computed under a condition cannot be shared with later turns."""
        if (before := self._shared_before) is not None:
            for key, value in list(self.memo.items()):
                if not isinstance(value, Pairs) and key not in before:
                    raise TypeError("whether this has been done yet depends on the frame")
                if key not in before:
                    del self.memo[key]
                elif isinstance(value, Pairs):
                    value.memo = before[key]
        self._script.depth, self._shared_before = 1, None
