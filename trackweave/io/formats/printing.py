"""Prints whole columns of numbers at once, several times faster than formatting them one by one."""

from collections.abc import Callable, Sequence

import numpy as np

DECIMALS = 6
_LARGEST = 2.0**63


def _triples(spell: Callable[[int], str]) -> np.ndarray:
    return np.array([spell(number) for number in range(1000)], "S3")


# Three digits are looked up at a time. The second half of each table serves a number's outer end, where zeros go.
_FULL = _triples("{:03d}".format)
_LEADING = np.concatenate([_FULL, _triples(lambda number: str(number).lstrip("0"))])
_UNITS = np.concatenate([_FULL, _triples(str)])
_TRAILING = np.concatenate([_FULL, _triples(lambda number: f"{number:03d}".rstrip("0"))])


def print_number(number: float) -> str:
    return f"{number:.{DECIMALS}f}".rstrip("0").rstrip(".")


def print_position(number: float) -> str:
    """A position on the ground may be in any unit, such as degrees, so it keeps digits rather than decimals."""
    return f"{number:.10g}"


def print_rows(parts: Sequence[np.ndarray | str]) -> bytes:
    """Join parts side by side, row after row. A part is fixed text, a column of numbers or a column of byte strings.

    Numbers are rounded to six decimals, and lose their trailing zeros.
    """
    pieces: list[np.ndarray] = []
    for part in parts:
        if isinstance(part, str):
            pieces.append(np.array(part.encode()))
        else:
            pieces += [part] if part.dtype.kind == "S" else _spell(part)
    rows = np.empty(np.broadcast_shapes(*(piece.shape for piece in pieces)), [("", piece.dtype) for piece in pieces])
    for name, piece in zip(rows.dtype.names or (), pieces, strict=True):
        rows[name] = piece
    return rows.tobytes().translate(None, b"\0")  # NumPy pads short strings with zero bytes


def _spell(numbers: np.ndarray) -> list[np.ndarray]:
    size = np.abs(numbers)
    if not (size < _LARGEST).all():
        return [numbers.astype("S32")]
    whole = size.astype(np.int64)
    carry, millionths = np.divmod(np.rint((size - whole) * 10**DECIMALS).astype(np.int32), 10**DECIMALS)
    whole += carry
    pieces = []
    negative = (numbers < 0) & ((whole > 0) | (millionths > 0))
    table = _UNITS
    while table is _UNITS or whole.any():
        higher = whole // 1000
        pieces.append(table.take(whole - 1000 * higher + 1000 * (higher == 0)))
        whole, table = higher, _LEADING
    if negative.any():
        pieces.append(np.where(negative, b"-", b""))
    pieces.reverse()
    if millionths.any():
        first, last = np.divmod(millionths, 1000)
        point = np.where(millionths > 0, b".", b"")
        pieces += [point, _TRAILING.take(first + 1000 * (last == 0)), _TRAILING.take(last + 1000)]
    return pieces
