"""Named arrays that ride along with the boxes: masks, keypoints, depths, embeddings, or anything else."""

import zlib
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple

import numpy as np

from trackweave.core.errors import ContractError, InputError, MissingFieldError

LARGE_ROW = 16_384  # bytes; a field with larger rows is held by reference instead of copied
_MOST_HELD, _FRAME_BYTES = 1 << 19, 1 << 12  # bytes of earlier frames' fields, and the least that a frame counts as

Arrays = dict[str, np.ndarray]
Blocks = dict[int, Arrays]
"""Fields as they were given, by the `Frame.count` of their frame; or one track's row, by its `own_block`."""


def as_field(name: str, values: Any, count: int) -> np.ndarray:
    """An array with `count` rows, from an array, a tensor on any device, or a list of anything."""
    if type(values) is not np.ndarray and hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if "bfloat" in str(values.dtype) else values
    try:
        array = np.asarray(values)
    except ValueError:  # rows of different lengths, such as polygons
        array = np.fromiter(values, object)
    if array.ndim == 0 or len(array) != count:
        raise InputError(
            f"field '{name}' must have {count} rows, one for each detection or track; got shape {array.shape}"
        )
    return array if array.nbytes > LARGE_ROW * count else array.copy()


def is_large(array: np.ndarray) -> bool:
    return array.nbytes > LARGE_ROW * len(array)


def blank_like(array: np.ndarray, count: int) -> np.ndarray:
    """`count` rows that mean "no value": NaN, None or zeros."""
    shape = count, *array.shape[1:]
    if array.dtype.kind in "fO":
        return np.full(shape, np.nan if array.dtype.kind == "f" else None, array.dtype)
    return np.zeros(shape, array.dtype)


class DetectionFields(MutableMapping[str, np.ndarray]):
    """A frame's fields, with a row for each of `frame.detections`. Rows are picked only when a field is read."""

    def __init__(self, given: Arrays, count: int, rows: np.ndarray | None) -> None:
        """`given` has the caller's `count` rows, of which `rows` are left, or all."""
        self._given, self._count, self._rows = given, count, rows

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._given:
            if not self._count:  # a frame without detections need not name its fields
                return np.empty(0)
            raise MissingFieldError(name, self._given)
        return self._given[name] if self._rows is None else self._given[name][self._rows]

    def __setitem__(self, name: str, values: Any) -> None:
        array = _stage_field(name, values, self._count if self._rows is None else len(self._rows))
        if self._rows is not None:
            kept, array = array, blank_like(array, self._count)
            array[self._rows] = kept
        self._given[name] = array

    def __delitem__(self, name: str) -> None:
        del self._given[name]

    def __contains__(self, name: object) -> bool:
        return name in self._given

    def __iter__(self) -> Iterator[str]:
        return iter(self._given)

    def __len__(self) -> int:
        return len(self._given)


class TrackFields(MutableMapping[str, np.ndarray]):
    """The fields of each track's last detection, gathered when first read. They are blank where it had none."""

    def __init__(self, blocks: Blocks, keys: np.ndarray, rows: np.ndarray, like: Arrays | None = None) -> None:
        """Each track's values are at `blocks[key][name][row]`. A field that only `like` has is blank for all."""
        self._like = like or {}
        self._sources = [(blocks[key], keys == key) for key in sorted(set(keys.tolist())) if key in blocks]
        self._rows, self._count = rows, len(rows)
        self._names = dict.fromkeys(name for block, _ in self._sources for name in block)
        self._gathered: Arrays = {}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._gathered:
            self._gathered[name] = self._gather(name)
        return self._gathered[name]

    def row(self, name: str, track: int) -> np.ndarray | None:
        """One track's value, if it has one. Nothing is copied, which matters for masks."""
        if name in self._gathered:
            return self._gathered[name][track]
        blocks = (block for block, mask in self._sources if mask[track] and name in block)
        return next((block[name][self._rows[track]] for block in blocks), None)

    def _gather(self, name: str) -> np.ndarray:
        parts = [(block[name], mask) for block, mask in self._sources if name in block]
        if not parts and name in self._like:
            return blank_like(self._like[name], self._count)
        if not parts and self._count:
            raise MissingFieldError(name, self._names)
        if not parts:
            return np.empty(0)
        if len({array.shape[1:] for array, _ in parts}) > 1:  # ragged rows, which were alike in some frames
            parts = [(np.fromiter(array, object, len(array)), mask) for array, mask in parts]
        gathered = blank_like(np.concatenate([array[:0] for array, _ in parts]), self._count)
        for array, mask in parts:
            gathered[mask] = array[self._rows[mask]]
        return gathered

    def __setitem__(self, name: str, values: Any) -> None:
        self._gathered[name], self._names[name] = _stage_field(name, values, self._count), None

    def __delitem__(self, name: str) -> None:
        del self._names[name]
        self._gathered.pop(name, None)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _stage_field(name: str, values: Any, count: int) -> np.ndarray:
    try:
        return as_field(name, values, count)
    except InputError as error:
        raise ContractError(str(error)) from None


class FieldHistory:
    """Keeps the frames' fields that tracks still point to, so that a track's last value costs nothing until read."""

    def __init__(self) -> None:
        self.blocks: Blocks = {}
        """Results share it, so it is only added to or replaced."""
        self.coming: Arrays = {}
        """The fields of the frame that is being tracked."""
        self._held = 0

    def add(self, key: int, arrays: Arrays, tracks: np.ndarray) -> Blocks:
        """Take a frame's fields, which its detected tracks already point to. Returns the blocks for its result."""
        blocks = self.blocks
        self._held += _FRAME_BYTES
        for array in arrays.values():
            self._held += _MOST_HELD if is_large(array) else array.nbytes
        if self._held > _MOST_HELD:
            self._tidy(tracks)
        if arrays:
            blocks[key] = self.blocks[key] = arrays
        return blocks

    def _tidy(self, tracks: np.ndarray) -> None:
        """Give each track that points to an earlier frame a copy of its own row, and let those frames go."""
        old, self.blocks, self._held = self.blocks, {}, 0
        for row, key in enumerate(tracks["field_block"].tolist()):
            if key in old:
                own, at = own_block(int(tracks["serial"][row])), int(tracks["field_row"][row])
                self.blocks[own] = old[key] if key == own else {n: a[at : at + 1].copy() for n, a in old[key].items()}
                tracks["field_block"][row], tracks["field_row"][row] = own, 0

    def export(self, tracks: np.ndarray) -> Blocks:
        self._tidy(tracks)
        return self.blocks


def own_block(serial: int) -> int:
    return -serial - 1


class Compressed(NamedTuple):
    """A large field, such as masks, as it is kept for a whole run."""

    content: bytes
    dtype: np.dtype
    shape: tuple[int, ...]


def compressed(arrays: Arrays) -> dict[str, np.ndarray | Compressed]:
    def shrink(array: np.ndarray) -> Compressed:
        content = np.packbits(array) if array.dtype == bool else array
        return Compressed(zlib.compress(content.tobytes(), 1), array.dtype, array.shape)

    return {name: shrink(array) if is_large(array) else array for name, array in arrays.items()}


def expanded(kept: Mapping[str, np.ndarray | Compressed]) -> Arrays:
    def grow(field: Compressed) -> np.ndarray:
        content = np.frombuffer(zlib.decompress(field.content), np.uint8)
        content = np.unpackbits(content, count=int(np.prod(field.shape))) if field.dtype == bool else content
        return content.view(field.dtype).reshape(field.shape)

    return {name: grow(field) if isinstance(field, Compressed) else field for name, field in kept.items()}
