"""What all stages have in common."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from trackweave.core.data.frame import Frame
from trackweave.core.data.table import Column
from trackweave.core.runtime.parameters import frames_in, parameter_model

if TYPE_CHECKING:
    from trackweave.core.runtime.evidence import Evidence
    from trackweave.core.runtime.trace import Decision, Notes, Turn


@dataclass(frozen=True)
class Context:
    """What a stage may know about the run that it is part of."""

    fps: float = 30.0
    device: str | None = None
    """`cpu`, `cuda` or `mps`; None leaves the choice to the stage."""
    folder: Path | None = None
    """The sequence's folder, for stages that read files from it."""
    class_names: Mapping[int, str] | Sequence[str] | None = None
    """Names for the classes of detections that the caller passes."""

    def frames(self, duration: int | str) -> float:
        """A `Duration` in frames."""
        return frames_in(duration, self.fps)


class Phase(IntEnum):
    """When the stages of a kind work. From `ASSOCIATE` on, they form a chain: each takes what the one before left."""

    PERCEIVE = 0
    PREDICT = 1
    ASSOCIATE = 2
    DECIDE = 3
    POSTPROCESS = 4
    ANALYSE = 5


class Stage:
    """One node of a tracker. Subclass one of the kinds; each public attribute with a type and a default is a parameter.

    The module that defines a stage is imported to validate recipes, so heavy packages are imported in `load`.
    """

    # What a kind declares. A kind is a subclass that sets `kind`, registered as a plugin of kind `kind`.
    kind: ClassVar[str]
    method: ClassVar[str]
    """The method that a plugin of this kind must write. Everything calls it as `work`."""
    gives: ClassVar[str] = ""
    """What that returns, in a few words, for listings."""
    phase: ClassVar[Phase] = Phase.PERCEIVE
    single: ClassVar[bool] = False
    """Whether a recipe can have only one."""
    essential: ClassVar[bool] = False
    """Whether every recipe has one. Only trackweave's own kinds can be."""
    on_demand: ClassVar[bool] = False
    """Whether it takes part only when another stage reads it."""
    stand_in: ClassVar[str | None] = None
    """The input that replaces it when the caller passes one: `detections`, `warp`, or a field."""
    listed_under: ClassVar[str | None] = None
    """The parameter of other stages that lists it, if it is no stage of the recipe itself."""

    # What a plugin declares.
    needs: ClassVar[tuple[str, ...]] = ()
    """What it cannot run without: `image`, or kinds of stage. A kind that the recipe lacks gets its default plugin."""
    wants: ClassVar[tuple[str, ...]] = ()
    """What it uses only if the recipe has it and it can run."""
    needs_fields: ClassVar[tuple[str, ...]] = ()
    """The fields that it cannot run without."""
    gives_fields: ClassVar[tuple[str, ...]] = ()
    """The fields that it adds to the frame."""
    requires: ClassVar[Mapping[str, str]] = {}
    """Kinds for which only one plugin will do, such as `{"appearance": "patches"}`."""
    stands_in_for: ClassVar[tuple[str, ...]] = ()
    """Plugins that this one may replace where another stage `requires` them."""
    runs_ahead: ClassVar[bool] = False
    """Whether it reads nothing but images, numbers, detections and fields, so that it can work ahead of the tracker."""
    shareable: ClassVar[bool] = False
    """Whether it also keeps nothing between frames, so that several trackers can use one."""
    recordable: ClassVar[bool] = False
    """Whether it does the same `frame.compute` calls in each frame, and nothing else. It is not inherited."""
    cached_attributes: ClassVar[tuple[str, ...]] = ()
    """What `load` sets that is still needed when the results come from the cache. Each needs a type annotation."""
    extra: ClassVar[str | None] = None
    """The install extra that `load` needs."""
    version: ClassVar[str] = "1"
    """Change it when the same parameters give other results, so that cached ones are dropped."""

    name: str
    use: str
    """Its plugin's name."""
    context: Context
    inputs: dict[str, Any]
    """The stages that it is wired to, by kind."""
    state: dict[str, Any]
    """What it carries between frames apart from track columns: arrays and numbers. Saved and reset for it."""
    work: Callable[..., Any]
    """Its kind's `method`. Call this instead, since tools watch it and the cache answers for it."""

    def __init_subclass__(cls) -> None:
        own = dict(vars(cls))
        cls.recordable = own.get("recordable", False)
        if own.keys() & {getattr(cls, "method", ""), "run", "observe", "needs", "wants"}:
            # A parent's promises do not cover new code.
            cls.runs_ahead, cls.shareable = own.get("runs_ahead", False), own.get("shareable", False)
        if "cache_key" in own and "runs_ahead" not in own:
            cls.runs_ahead = True

    def __init__(self, **parameters: Any) -> None:
        for name, value in parameter_model(type(self))(**parameters):  # type: ignore[arg-type]
            setattr(self, name, value)
        self.name, self.use, self.context, self.inputs, self.state = self.kind, self.kind, Context(), {}, {}
        self.work = getattr(self, self.method)

    @classmethod
    def defaults_among(cls, kinds: frozenset[str]) -> dict[str, Any]:
        """Defaults that depend on which kinds of stage the recipe has."""
        return {}

    @classmethod
    def has_turn(cls) -> bool:
        """Whether the tracker calls it in each frame. Other stages work only when asked."""
        return cls.run is not Stage.run or cls.publish is not Stage.publish

    @classmethod
    def can_serve_many(cls) -> bool:
        """Whether trackers that run side by side may use one of these together."""
        return cls.shareable

    def setup(self) -> None:
        """Derive what is cheap from the parameters, `context` and `inputs`. Called once, when the tracker is made."""

    def columns(self) -> dict[str, Column]:
        """The per-track columns to add, which the stage then finds in `frame.tracks[self]`."""
        return {}

    def load(self) -> None:
        """Load models and files. Called once, before the first frame in which the stage has work."""

    def run(self, frame: Frame) -> None:
        """Take this stage's turn."""
        self.publish(frame, self.work(frame))

    def publish(self, frame: Frame, result: Any) -> None:
        """Check what `method` returned, and put it where others find it. A kind that writes this has a turn."""

    def work_on_batch(self, frames: Sequence[Frame]) -> list[Any]:
        """The results for several frames at once, for a stage that `runs_ahead`."""
        return [self.work(frame) for frame in frames]

    def observe(self, frame: Frame) -> None:
        """Learn from what was decided in this frame, births included."""

    def cache_key(self) -> Any:
        """All that decides its results besides its input, parameters and code: plain data, with a `Path` for a file.

        Results are cached only for a class that defines this itself, and returns something other than None.
        """
        return None

    def count(self, what: str) -> None:
        """Count something that users may want to know about; see `Tracker.counts`."""
        self.state[f"count:{what}"] = self.state.get(f"count:{what}", 0) + 1

    def learned(self) -> dict[str, Any]:
        """What it has estimated from the stream so far, as plain data. `explain` and `.run.yaml` show it."""
        return {}

    def take_notes(self, frame: Frame) -> Any:
        """What `explain` will need of the moment before this stage's turn. It must change nothing."""
        return None

    def explain(self, notes: "Notes", turn: "Turn", row: int) -> "Decision | None":
        """What it did in its turn about the track in this row, and which setting decided."""
        return None

    def advise(self, evidence: "Evidence") -> Iterable[str]:
        """Say where its settings do not fit the rest of the recipe, or the data so far."""
        return ()

    def setting(self, parameter: str) -> str:
        """A parameter with its value, as `--set` takes it."""
        value = getattr(self, parameter)
        return f"{self.name}.{parameter}={','.join(map(str, value)) if isinstance(value, list) else str(value).lower()}"
