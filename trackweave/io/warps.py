"""Reads camera motion from a `gmc.txt`."""

from os import PathLike
from pathlib import Path

import numpy as np

from trackweave.core.errors import InputError
from trackweave.io.formats.text import TextTable
from trackweave.io.secrets import shown


def read_warps(path: str | PathLike[str]) -> dict[int, np.ndarray]:
    """Map each frame, counted from 1, to the (2, 3) warp that takes a pixel of the frame before to this frame.

    Rows are `frame, a11, a12, tx, a21, a22, ty`. A file that has a frame 0 is taken to count from 0.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file of camera warps at {shown(path)}.")
    text = TextTable.survey(path)
    text.require_width(7, "frame, a11, a12, tx, a21, a22 and ty")
    columns = text.read({"frame": [0], "warp": range(1, 7)})
    frames, matrices = columns.values["frame"][:, 0], columns.values["warp"].reshape(-1, 2, 3)
    shift = int((frames == 0).any())
    warps: dict[int, np.ndarray] = {}
    for line, frame, matrix in zip(columns.lines, frames.tolist(), matrices, strict=True):
        if not (frame.is_integer() and frame >= 0 and np.isfinite(matrix).all()):
            raise InputError(f"{path}, line {line}: a row needs a whole frame number and six finite numbers.")
        if warps.setdefault(int(frame) + shift, matrix) is not matrix:
            raise InputError(f"{path}, line {line}: frame {frame:.0f} has a warp already.")
    return warps
