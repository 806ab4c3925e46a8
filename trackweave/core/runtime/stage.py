"""What all stages have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from trackweave.core.data.frame import Frame
from trackweave.core.data.table import Column
from trackweave.core.runtime.parameters import frames_in, parameter_model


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


class Stage:
    """One node of a tracker. Subclass one of the kinds; each public attribute with a type and a default is a parameter.

    The module that defines a stage is imported to validate recipes, so heavy packages are imported in `load`.
    """

    kind: ClassVar[str]
    method: ClassVar[str]
    """The method that a plugin of this kind must write."""
    needs: ClassVar[tuple[str, ...]] = ()
    """What it cannot run without: `image`, or kinds of stage. A kind that the recipe lacks gets its default plugin."""
    wants: ClassVar[tuple[str, ...]] = ()
    """What it uses only if the recipe has it and it can run."""
    requires: ClassVar[Mapping[str, str]] = {}
    """Kinds for which only one plugin will do, such as `{"appearance": "patches"}`."""
    stands_in_for: ClassVar[tuple[str, ...]] = ()
    """Plugins that this one may replace where another stage `requires` them."""
    extra: ClassVar[str | None] = None
    """The install extra that `load` needs."""
    version: ClassVar[str] = "1"
    """Change it when the same parameters give other results, so that cached ones are dropped."""

    name: str
    context: Context
    inputs: dict[str, Any]
    """The stages that it is wired to, by kind."""
    state: dict[str, Any]
    """What it carries between frames apart from track columns: arrays and numbers. Saved and reset for it."""

    def __init__(self, **parameters: Any) -> None:
        for name, value in parameter_model(type(self))(**parameters):  # type: ignore[arg-type]
            setattr(self, name, value)
        self.name, self.context, self.inputs, self.state = self.kind, Context(), {}, {}

    @classmethod
    def defaults_among(cls, kinds: frozenset[str]) -> dict[str, Any]:
        """Defaults that depend on which kinds of stage the recipe has."""
        return {}

    def setup(self) -> None:
        """Derive what is cheap from the parameters, `context` and `inputs`. Called once, when the tracker is made."""

    def columns(self) -> dict[str, Column]:
        """The per-track columns to add, which the stage then finds in `frame.tracks[self]`."""
        return {}

    def load(self) -> None:
        """Load models and files. Called once, before the first frame in which the stage has work."""

    def run(self, frame: Frame) -> None:
        """Do the kind's job and publish the result. Each kind writes this around its `method`."""

    def observe(self, frame: Frame) -> None:
        """Learn from what was decided in this frame, births included."""

    def count(self, what: str) -> None:
        """Count something that users may want to know about; see `Tracker.counts`."""
        self.state[f"count:{what}"] = self.state.get(f"count:{what}", 0) + 1
