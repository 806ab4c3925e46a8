"""What one stage found in one sequence."""

import json
import typing
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pydantic

from trackweave.core.data.descriptions import Descriptions
from trackweave.core.data.frame import Frame
from trackweave.core.errors import PluginError
from trackweave.core.runtime.stage import Stage

Arrays = dict[str, np.ndarray]


class NotCached(PluginError):
    """A run asked for something that was not recorded, so it must use the real stages."""


@dataclass(eq=False)
class CacheEntry:
    results: dict[int, Arrays] = field(default_factory=dict)
    """By frame number, as `_flattened` gives them. An appearance stage's also have the `boxes` that it described."""
    frames: int = 0
    """How many of the sequence's frames it covers; 0 for all."""
    seconds: float = 0.0
    attributes: dict[str, str] = field(default_factory=dict)
    """The stage's `cached_attributes` as JSON."""
    size: int = 0

    def add(self, number: int, result: Any, boxes: np.ndarray | None = None) -> None:
        arrays = {name: np.array(part) for name, part in _flattened(result).items()}
        if any(array.dtype.hasobject for array in arrays.values()):
            raise NotCached("only arrays can be cached")
        self.results[number] = arrays if boxes is None else {**arrays, "boxes": boxes.copy()}
        self.size += sum(array.nbytes for array in arrays.values())

    def note_attributes(self, stage: Stage) -> None:
        for name in stage.cached_attributes:
            if hasattr(stage, name):
                self.attributes[name] = _adapter(stage, name).dump_json(getattr(stage, name)).decode()

    def restore_attributes(self, stage: Stage) -> None:
        for name, text in self.attributes.items():
            setattr(stage, name, _adapter(stage, name).validate_json(text))

    def result(self, frame: Frame, boxes: np.ndarray | None = None, separable: bool = False) -> Any:
        arrays = self.results.get(frame.number)
        if arrays is None or (boxes is not None and "boxes" not in arrays):
            raise NotCached(f"frame {frame.number} was not recorded")
        if boxes is None or np.array_equal(boxes, arrays["boxes"]):
            return _restored({name: array.copy() for name, array in arrays.items()})
        row_of = {box: row for row, box in enumerate(map(tuple, arrays["boxes"].tolist()))}
        rows = np.array([row_of.get(tuple(box), -1) for box in boxes.tolist()], np.int64)
        if len(rows) and (rows.min() < 0 or not separable):
            raise NotCached("these boxes were not recorded")
        return _restored({name: array[rows] for name, array in arrays.items()})

    def to_arrays(self) -> Arrays:
        """All arrays as one run of bytes, since an archive of thousands is slow to open."""
        layout = [
            [number, name, a.dtype.str, a.shape] for number, one in self.results.items() for name, a in one.items()
        ]
        header = {**vars(self), "results": list(self.results), "layout": layout}
        content = b"".join(array.tobytes() for one in self.results.values() for array in one.values())
        return {"header": np.frombuffer(json.dumps(header).encode(), np.uint8), "content": np.frombuffer(content, "u1")}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "CacheEntry":
        header, start = json.loads(arrays["header"].tobytes()), 0
        results: dict[int, Arrays] = {number: {} for number in header.pop("results")}
        for number, name, dtype, shape in header.pop("layout"):
            results[number][name] = array = np.ndarray(shape, dtype, arrays["content"], start)
            start += array.nbytes
        return cls(results, **header)


def _adapter(stage: Stage, attribute: str) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(typing.get_type_hints(type(stage))[attribute])


def _flattened(result: Any) -> dict[str, Any]:
    """None, an array, `Descriptions`, or an array with a dict of fields, as named arrays."""
    if isinstance(result, Descriptions):
        return {"vectors": result.vectors, "valid": result.valid, "positions": result.positions}
    if isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict):
        return {"array": result[0]} | {f"field/{name}": values for name, values in result[1].items()}
    return {} if result is None else {"array": result}


def _restored(arrays: Arrays) -> Any:
    if "vectors" in arrays:
        return Descriptions(arrays["vectors"], arrays["valid"], arrays["positions"])
    fields = {name.removeprefix("field/"): array for name, array in arrays.items() if name.startswith("field/")}
    return (arrays["array"], fields) if fields else arrays.get("array")
