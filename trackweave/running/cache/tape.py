"""What one stage found in one sequence."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from trackweave.running.cache.identity import digest


@dataclass(frozen=True, eq=False)
class Tape:
    columns: dict[str, np.ndarray]
    """`frames`, which is sorted, and columns of the same length."""
    seconds: dict[str, float]
    """By kind: the time of the stage's own work, and of its backbone's."""
    attributes: dict[str, str | None]
    """What `load` set on the stage, as JSON, or None where that is no plain data."""
    sources: dict[str, str]
    """What the stage read, each with a digest of its state at the time."""
    separable: bool = False
    """Whether a box's description is the same whichever boxes are described with it."""

    def at(self, frame: int) -> dict[str, np.ndarray]:
        rows = slice(*self.columns["frames"].searchsorted([frame, frame + 1]))
        return {name: column[rows].copy() for name, column in self.columns.items()}

    @property
    def size(self) -> int:
        return sum(column.nbytes for column in self.columns.values())

    @cached_property
    def content(self) -> str:
        return digest(self.attributes, *self.columns.values())

    def to_arrays(self) -> dict[str, Any]:
        header = {name: getattr(self, name) for name in ("seconds", "attributes", "sources", "separable")}
        return {"header": np.frombuffer(json.dumps(header).encode(), np.uint8), **self.columns}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Tape":
        header = json.loads(arrays.pop("header").tobytes())
        return cls(arrays, **header)
