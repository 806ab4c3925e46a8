"""Stages that answer from a tape. Each is its real plugin with the network taken out, so its logic is the same."""

import functools
import typing
from dataclasses import replace
from typing import Any, ClassVar, NoReturn

import numpy as np
import pydantic

from trackweave.core.data.descriptions import Descriptions
from trackweave.core.data.frame import Frame
from trackweave.core.errors import PluginError
from trackweave.core.recipe.graph import StageSpec
from trackweave.core.runtime.hooks import Plugin
from trackweave.core.runtime.registry import Entry
from trackweave.running.cache.tape import Tape


class NotOnTape(PluginError):
    """A run asked for something that was not recorded, so it must use the real stages."""


class Replaying:
    needs: ClassVar[tuple[str, ...]] = ()
    wants: ClassVar[tuple[str, ...]] = ()
    _tape: Tape

    def load(self) -> None:
        """There is nothing to load."""

    def play(self, tape: Tape) -> None:
        self._tape = tape
        for name, text in tape.attributes.items():
            vars(self).pop(name, None)
            if text is not None:
                setattr(self, name, adapter_for(type(self), name).validate_json(text))

    def share_used(self) -> float:
        """How much of the recorded work a real run would have done."""
        return 1.0

    def __getattr__(self, name: str) -> NoReturn:
        tape = vars(self).get("_tape")
        raise NotOnTape(name) if tape and name in tape.attributes else AttributeError(name)


class ReplayedDetector(Replaying):
    def detect(self, frame: Frame) -> np.ndarray:
        return self._tape.at(frame.number)["detections"]


class ReplayedCamera(Replaying):
    def estimate(self, frame: Frame) -> np.ndarray | None:
        return next(iter(self._tape.at(frame.number)["warps"]), None)


class ReplayedAppearance(Replaying):
    _described = 0

    def of_boxes(self, frame: Frame, boxes: np.ndarray) -> Descriptions:
        recorded = self._tape.at(frame.number)
        self._described += len(boxes)
        whole = Descriptions(recorded["vectors"], recorded["valid"], recorded["positions"])
        if np.array_equal(boxes, recorded["boxes"]):
            return whole
        row_of = {box: row for row, box in enumerate(map(tuple, recorded["boxes"].tolist()))}
        rows = np.array([row_of.get(tuple(box), -1) for box in boxes.tolist()], np.int64)
        if len(rows) and (rows.min() < 0 or not self._tape.separable):
            raise NotOnTape("these boxes")
        return whole[rows]

    def describe(self, frame: Frame, boxes: np.ndarray) -> NoReturn:
        raise NotOnTape("describe")

    def share_used(self) -> float:
        return self._described / len(self._tape.columns["frames"])


REPLAYS = {"detector": ReplayedDetector, "camera": ReplayedCamera, "appearance": ReplayedAppearance}


def replaying(spec: StageSpec) -> StageSpec:
    plugin = Plugin(spec.kind, spec.entry.name, _replaying_class(spec.plugin))
    return replace(spec, entry=Entry(plugin, spec.entry.entry_point), inputs={}, named_inputs={})


@functools.cache
def _replaying_class(plugin: Any) -> type:
    return type(plugin.__name__, (REPLAYS[plugin.kind], plugin), {})


def adapter_for(plugin: type, attribute: str) -> pydantic.TypeAdapter[Any]:
    """Turns an attribute into JSON and back, by its annotation. One without any must be a single value."""
    return _adapter(typing.get_type_hints(plugin).get(attribute, bool | int | float | str | None))


_adapter = functools.cache(pydantic.TypeAdapter)
