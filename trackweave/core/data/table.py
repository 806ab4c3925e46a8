"""The column table that holds all per-track state, the core's and every stage's."""

import math
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from trackweave.core.data.fields import FieldHistory, TrackFields
from trackweave.core.runtime.compiled import FrameKernel

RECENT = 4  # observations that the core keeps for each track
SEEN_SCORE, SEEN_AT = 4, 5  # columns of an observation, after its box

TRACK = np.dtype(
    [
        ("id", np.int64),  # 0 until the track is first reported
        ("serial", np.int64),  # counts births, so it also tells tracks without an id apart
        ("state", np.int8),
        ("last_state", np.int8),
        ("observed", np.bool_),
        ("hidden", np.bool_),
        ("detection", np.int64),
        ("hits", np.int64),
        ("streak", np.int64),  # matches in a row since the birth or the last miss
        ("misses", np.int64),
        ("born_at", np.float64),
        ("label", np.int64),
        ("group", np.int64),
        ("votes", np.int64, (3, 2)),  # the leading classes, each with its count
        ("box", np.float64, (4,)),
        ("recent", np.float64, (RECENT, 6)),
        ("own_score", np.float64),  # of the last observation, as it is reported
        ("velocity", np.float64, (2,)),
        ("field_block", np.int64),  # where `FieldHistory` has its last detection's fields
        ("field_row", np.int64),
    ],
    align=True,
)

_CORE = ""  # the owner of the core's own columns
_FIRST_CAPACITY = 64
_CACHED_SIZES = 256


class State(IntEnum):
    TENTATIVE = 0
    ACTIVE = 1
    LOST = 2
    ENDED = 3  # removed when the frame ends


class Column(NamedTuple):
    """The shape and type of one track's entry. A new track's entry is all zeros."""

    shape: tuple[int, ...] = ()
    dtype: Any = np.float64


class Owner(Protocol):
    name: str


class OwnColumns:
    """Views of some columns, as attributes. Assigning to one fills it, so that kernels only ever see the views."""

    def __setattr__(self, name: str, values: Any) -> None:
        getattr(self, name)[...] = values

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def _field(name: str, doc: str) -> Any:
    return property(lambda table: table.rows[name], doc=doc)


class TrackTable:
    """One row for each living track, in no particular order. Rows move between frames, so keep state in columns.

    Every array here is a writable view, and assigning to one fills it.
    `table[stage]` holds the columns that a stage declared.
    """

    rows: np.ndarray
    """The core's columns as `TRACK` records, for kernels."""
    predicted: np.ndarray
    """(N, 4): where the motion stage expects each track in this frame."""
    _owned: dict[str, OwnColumns]

    ids = _field("id", "Reported ids; 0 for a track that has not been reported yet.")
    serials = _field("serial", "A unique number for each track, from its birth.")
    states = _field("state", "Each track's `State`.")
    observed = _field("observed", "Whether a round found the track in this frame, or it was born in it.")
    hidden = _field("hidden", "Set it to leave a track out of this frame's result.")
    detections = _field("detection", "The row of this frame's detection that continues the track, or -1.")
    hits = _field("hits", "Observations so far, the birth included.")
    misses = _field("misses", "How many frames in a row, before this one, the detector ran without finding it.")
    classes = _field("label", "The class that most of its detections had.")
    groups = _field("group", "Its class group.")
    boxes = _field("box", "(N, 4): the best estimate at its last observation. The motion stage may refine it.")
    velocities = _field("velocity", "(N, 2): the smoothed motion of its centre in a frame, less the camera's.")
    recent = _field("recent", "(N, 4, 6): the last observations, newest first: box, score, `Frame.clock`.")

    def __init__(self) -> None:
        self._columns = {(_CORE, "rows"): Column((), TRACK), (_CORE, "predicted"): Column((4,))}
        self._arrays: dict[tuple[str, str], np.ndarray] = {}
        self.size, self.births, self.history = 0, 0, FieldHistory()
        self._allocate(_FIRST_CAPACITY)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("rows", "predicted") or isinstance(getattr(TrackTable, name, None), property):
            getattr(self, name)[...] = value  # kernels rely on these arrays' shape and layout
        else:
            vars(self)[name] = value

    def __len__(self) -> int:
        return self.size

    def __getstate__(self) -> tuple[dict[tuple[str, str], np.ndarray], int, FieldHistory]:
        """Columns are views of one block, which a plain copy would pull apart."""
        return self.export(), self.births, self.history

    def __setstate__(self, state: tuple[dict[tuple[str, str], np.ndarray], int, FieldHistory]) -> None:
        TrackTable.__init__(self)
        self.restore(state[0])
        self.births, self.history = state[1:]

    def __getitem__(self, owner: Owner) -> OwnColumns:
        return self._owned[owner.name]

    def __contains__(self, owner: Owner) -> bool:
        return owner.name in self._owned

    @property
    def last_boxes(self) -> np.ndarray:
        """(N, 4): the box last observed, which is this frame's for an `observed` track."""
        return self.rows["recent"][:, 0, :4]

    @property
    def scores(self) -> np.ndarray:
        """The score of the last observation."""
        return self.rows["recent"][:, 0, SEEN_SCORE]

    @property
    def seen_at(self) -> np.ndarray:
        """The `Frame.clock` of the last observation."""
        return self.rows["recent"][:, 0, SEEN_AT]

    @property
    def fields(self) -> TrackFields:
        """The fields of each track's last detection before this frame."""
        history = self.history
        return TrackFields(history.blocks, self.rows["field_block"], self.rows["field_row"].copy(), history.coming)

    @property
    def open(self) -> np.ndarray:
        """Mask of the tracks that a round may still match in this frame."""
        return ~self.rows["observed"] & (self.rows["state"] != State.ENDED)

    @property
    def born(self) -> np.ndarray:
        """Mask of the tracks that were born in this frame."""
        return self.rows["observed"] & (self.rows["hits"] == 1)

    def declare(self, owner: Owner, **columns: Column) -> None:
        """Add columns for a stage, at any time. One that exists with the same shape and type keeps its values."""
        self._add({(owner.name, name): column for name, column in columns.items()})

    def grow(self, count: int) -> int:
        """Append rows of zeros, count them as births, and return the first one's serial."""
        size = self.size + count
        if size > self._capacity:
            self._allocate(2 * size)
        self._resize(size)
        vars(self)["births"] += count
        return self.births - count

    def remove_ended(self) -> None:
        self._resize(_remove_ended.call(self.rows, self._memory, self._layout))

    def forget_frame(self) -> None:
        """Drop the marks of a frame that failed halfway, so that the next one starts clean."""
        self.observed[:], self.hidden[:], self.detections[:] = False, False, -1

    def clear(self) -> None:
        self.rows["state"] = State.ENDED
        self.remove_ended()
        self.history = FieldHistory()

    def export(self) -> dict[tuple[str, str], np.ndarray]:
        """Every column by owner and name. Core fields stand alone, so that later versions can add some."""
        columns = {key: array[: self.size] for key, array in self._arrays.items() if key != (_CORE, "rows")}
        return columns | {(_CORE, name): self.rows[name] for name in TRACK.names or ()}

    def restore(self, columns: dict[tuple[str, str], np.ndarray]) -> None:
        """Become the table that `export` described."""
        self.clear()
        self._add({key: Column(array.shape[1:], array.dtype) for key, array in columns.items() if key[0] != _CORE})
        self.grow(len(columns[_CORE, "id"]))
        targets = self.export()
        for key, array in columns.items():
            targets[key][...] = array

    def _add(self, columns: dict[tuple[str, str], Column]) -> None:
        wanted = {key: Column(tuple(shape), np.dtype(dtype)) for key, (shape, dtype) in columns.items()}
        changed = {key: column for key, column in wanted.items() if self._columns.get(key) != column}
        if changed:
            self._columns |= changed
            self._arrays = {key: array for key, array in self._arrays.items() if key not in changed}
            self._allocate(self._capacity)

    def _allocate(self, capacity: int) -> None:
        """Lay all columns out in one block of memory, so that one kernel call can remove rows from all of them."""
        widths = [math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in self._columns.values()]
        self._capacity = capacity = -(-capacity // 64) * 64  # keeps every column aligned
        starts = np.cumsum([0, *widths]) * capacity
        self._memory = np.zeros(starts[-1], np.uint8)
        self._layout = np.column_stack([starts[:-1], widths]).astype(np.int64)
        old, self._arrays = self._arrays, {}
        for (key, (shape, dtype)), start in zip(self._columns.items(), starts, strict=False):
            self._arrays[key] = np.ndarray((capacity, *shape), dtype, self._memory, start)
            if key in old:
                self._arrays[key][: self.size] = old[key][: self.size]
        self._views: dict[int, tuple[np.ndarray, np.ndarray, dict[str, OwnColumns]]] = {}
        self._resize(self.size)

    def _resize(self, size: int) -> None:
        if size not in self._views:  # sizes recur, and slicing every column costs more than a kernel call
            if len(self._views) == _CACHED_SIZES:
                self._views.clear()
            owned: dict[str, OwnColumns] = {}
            for (owner, name), array in self._arrays.items():
                vars(owned.setdefault(owner, OwnColumns()))[name] = array[:size]
            self._views[size] = owned[_CORE].rows, owned[_CORE].predicted, owned
        own = vars(self)  # past `__setattr__`
        own["size"], (own["rows"], own["predicted"], own["_owned"]) = size, self._views[size]


@FrameKernel
def _remove_ended(tracks: np.ndarray, memory: np.ndarray, layout: np.ndarray) -> int:
    """Fill each ended row with the last row, in every column, and zero what that leaves. Returns the new size."""
    size = len(tracks)
    for row in range(size - 1, -1, -1):
        if tracks[row].state == State.ENDED:
            size -= 1
            for column in range(len(layout)):
                start, width = layout[column, 0], layout[column, 1]
                gap, last = memory[start + row * width :], memory[start + size * width :]
                for byte in range(width):
                    gap[byte] = last[byte]
                for byte in range(width):
                    last[byte] = 0
    return size
