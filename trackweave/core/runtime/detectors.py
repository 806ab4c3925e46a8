"""A recipe's detectors, taken as one: their classes, and their boxes in one table."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from trackweave.core.data.conversion import as_detected, with_classes
from trackweave.core.data.detections import CLASS
from trackweave.core.data.fields import as_field, blank_like
from trackweave.core.data.frame import Frame
from trackweave.core.errors import ContractError, InputError, RecipeError, nearest
from trackweave.core.runtime.kinds import Detector


class Detectors:
    """Those that no other detector builds on. A class name that several of them have is one class."""

    def __init__(self, stages: list[Detector]) -> None:
        built_on = [stage.inputs.get("detector") for stage in stages]
        self.stages = [stage for stage in stages if stage not in built_on]
        lists = [_own_or_input(stage, "classes") or [] for stage in self.stages]
        self.wanted: list[int | str] = [name for names in lists for name in names] if all(lists) else []
        """The classes to keep, if not all."""
        self.given_names: dict[int, str] = {}
        """The names that came with the caller's detections."""
        self.known_names: dict[int, str] = {}
        """`class_names` as of the last `learn_names`, for results to hold. It is replaced, never changed."""

    def learn_names(self, given: Mapping[int, str]) -> None:
        self.given_names |= given
        self.known_names = self.class_names

    @property
    def class_names(self) -> dict[int, str]:
        """Names by class number: the caller's, those of its detections, or the detectors' once they are loaded."""
        if self.given_names:
            return self.given_names | numbered(self.stages[0].context.class_names)
        names = class_names_of(self.stages[0])
        for stage in self.stages[1:]:
            for name in class_names_of(stage).values():
                if name.lower() not in map(str.lower, names.values()):
                    names[max(names, default=-1) + 1] = name
        return names

    def numbers_of(self, classes: Iterable[int | str]) -> list[int]:
        return _look_up(classes, self.class_names, self.stages[0].unknown_class_hint)

    def found(self, frame: Frame) -> tuple[np.ndarray, dict[str, Any]]:
        """The frame's boxes and their fields. Of several detectors, the field `detector` names each box's own."""
        parts = [_found_by(stage, frame) for stage in self.stages]
        if len(parts) == 1:
            return parts[0]
        parts = [self._renumbered(stage, *part) for stage, part in zip(self.stages, parts, strict=True)]
        examples = {name: array for table, fields in parts if len(table) for name, array in fields.items()}
        return np.vstack([table for table, _ in parts]), {
            name: np.concatenate(
                [own[name] if name in own else blank_like(array, len(table)) for table, own in parts if len(table)]
            )
            for name, array in examples.items()
        }

    def _renumbered(
        self, stage: Detector, table: np.ndarray, fields: dict[str, Any]
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """One detector's wanted boxes, with the joint numbers of their classes."""
        table, wanted = with_classes(table), _own_or_input(stage, "classes")
        classes = table[:, CLASS].copy()
        if stage is not self.stages[0]:
            joint = {name.lower(): number for number, name in self.class_names.items()}
            for number, name in class_names_of(stage).items():
                table[classes == number, CLASS] = joint[name.lower()]
        kept = (classes < 0) | np.isin(classes, class_numbers(wanted, stage)) if wanted else slice(None)
        fields = {**fields, "detector": np.full(len(table), stage.name)}
        return table[kept], {name: array[kept] for name, array in fields.items()}


def _found_by(stage: Detector, frame: Frame) -> tuple[np.ndarray, dict[str, Any]]:
    found = stage.found(frame)
    try:
        table, fields = as_detected(found)
        return table, {name: as_field(name, values, len(table)) for name, values in fields.items()}
    except InputError as error:
        raise ContractError(str(error), stage) from None


def _own_or_input(stage: Detector, attribute: str) -> Any:
    """A detector that builds on another has that one's classes, unless it says otherwise."""
    own, inner = getattr(stage, attribute, None), stage.inputs.get("detector")
    return own if inner is None or own else _own_or_input(inner, attribute)


def class_names_of(detector: Detector) -> dict[int, str]:
    """Names by class number: the caller's, or else those of the detector once it is loaded."""
    return numbered(detector.context.class_names) or numbered(_own_or_input(detector, "class_names"))


def numbered(names: Mapping[int, str] | Iterable[str] | None) -> dict[int, str]:
    pairs = () if names is None else names.items() if isinstance(names, Mapping) else enumerate(names)
    return {int(number): str(name) for number, name in pairs}


def class_numbers(classes: Iterable[int | str], detector: Detector) -> list[int]:
    return _look_up(classes, class_names_of(detector), detector.unknown_class_hint)


def _look_up(classes: Iterable[int | str], names: dict[int, str], hint: str) -> list[int]:
    """Look classes up by name, in any letter case. Numbers stand for themselves."""
    numbers = []
    for wanted in (str(name).strip().lower() for name in classes):
        found = [number for number, name in names.items() if name.lower() == wanted]
        if not found and not wanted.isdecimal():
            advice = (
                f"{nearest(wanted, names.values())} {hint}".strip() if names else "These classes only have numbers."
            )
            raise RecipeError(f"there is no class '{wanted}'. {advice}")
        numbers += found or [int(wanted)]
    return numbers
