"""The scene's objects, and what each camera knows of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from trackweave.core.data.table import Column

OBJECT = np.dtype(
    [
        ("alive", np.bool_),
        ("shown", np.bool_),  # whether it is reported while in sight
        ("described", np.bool_),  # whether a cue could recognise it anywhere
        ("id", np.int64),  # 0 until it is first reported
        ("plane", np.int64),  # the ground that it stands on, or -1
        ("group", np.int64),  # of classes; -1 goes with any
        ("estimate", np.float64, (2,)),  # its position, given the boxes of this moment that are linked so far
        ("spread", np.float64, (2, 2)),  # the covariance of that
        ("placed", np.float64),  # when its position was last measured
        ("born", np.float64),
        ("seen", np.float64),
        ("cameras", np.int64, (2,)),  # the last two that saw it, or -1
        ("until", np.float64, (2,)),  # when each of those sightings goes out of date
        ("category", np.float64),  # the class and the score of its last box
        ("score", np.float64),
        ("velocity", np.float64, (2,)),
        ("stature", np.float64),  # its height in the ground's unit
    ],
    align=True,
)

GLIMPSE = np.dtype(
    [
        ("since", np.float64),  # when the camera first saw the object
        ("seen", np.float64),
        ("agreed", np.float64),  # when the cues last bore the link out
        ("frame", np.int64),  # the camera's count of frames at `seen`, or 0
        ("hits", np.int64),
        ("score", np.float64),
        ("category", np.float64),
        ("outline", np.float64, (4,)),  # its usual box around the pixel of its position, times its depth
        ("outlines", np.int64),  # the whole boxes that went into that
    ],
    align=True,
)

_FIRST_CAPACITY = 32


class Objects:
    """A row for each object, which it keeps for life. Times are in seconds on the scene's clock."""

    def __init__(self, cameras: int) -> None:
        self.rows = np.zeros(_FIRST_CAPACITY, OBJECT)
        self.size = 0
        """No row from here on has been used."""
        self.last_id = 0
        self.glimpses = np.zeros((cameras, _FIRST_CAPACITY), GLIMPSE)
        """By camera and row: the last box."""
        self.tracks = np.zeros((cameras, _FIRST_CAPACITY), np.int64)
        """By camera and row: the camera's own track that last showed the object and still lives, or 0."""
        self.reported = np.zeros((cameras + 1, _FIRST_CAPACITY), np.int64)
        """By camera, then for the scene: the id that was last reported for a row; negative while it is lost."""
        self._columns: dict[str, dict[str, np.ndarray]] = {}

    def __getitem__(self, stage: Any) -> dict[str, np.ndarray]:
        """A stage's own columns, by name. A new object's entries are zeros."""
        return self._columns.setdefault(stage.name, {})

    def declare(self, stage: Any, **columns: Column) -> None:
        self[stage].update({name: np.zeros((len(self.rows), *shape), kind) for name, (shape, kind) in columns.items()})

    def reserve(self, count: int) -> None:
        """Make room for this many new objects. The arrays may be replaced."""
        if self.size + count > len(self.rows):
            capacity = 3 * (self.size + count) // 2
            self.restore({name: _widened(array, capacity, "/" not in name) for name, array in self.export().items()})

    def release(self, rows: np.ndarray | int) -> None:
        self.rows[rows], self.glimpses[:, rows], self.tracks[:, rows] = 0, 0, 0
        for columns in self._columns.values():
            for column in columns.values():
                column[rows] = 0

    def export(self) -> dict[str, np.ndarray]:
        own = {f"{stage}/{name}": array for stage, named in self._columns.items() for name, array in named.items()}
        return {"rows": self.rows, "glimpses": self.glimpses, "tracks": self.tracks, "reported": self.reported, **own}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        for key, array in arrays.items():
            stage, _, name = key.rpartition("/")
            if not stage:
                setattr(self, name, array.view(getattr(self, name).dtype))
            else:
                columns = self._columns.setdefault(stage, {})
                columns[name] = array.view(columns[name].dtype) if name in columns else array


def _widened(array: np.ndarray, capacity: int, by_last_axis: bool) -> np.ndarray:
    shape = (*array.shape[:-1], capacity) if by_last_axis else (capacity, *array.shape[1:])
    wider = np.zeros(shape, array.dtype)
    wider[tuple(map(slice, array.shape))] = array
    return wider
