"""Where each camera of a scene looks and how its clock runs: `homography.txt` and `offset.txt`."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

import numpy as np

from trackweave.core.atomic import write_text
from trackweave.core.errors import InputError, nearest
from trackweave.io.formats.text import is_number, open_text
from trackweave.io.secrets import shown
from trackweave.io.sources import HOMOGRAPHY, OFFSET, Clip

MAX_CHARACTERS = 100_000
_LABEL = re.compile(r"[^\W\d][^:=]*[:=]")  # as in `H =`, `data:` or `Homography matrix:`
_RESPELLINGS = [
    (re.compile(pattern, re.IGNORECASE), plain)
    for pattern, plain in (
        (r"[#%].*|</\w+>|^\s*(- )+", " "),  # comments, closing tags, YAML's lists
        (r"<(\w+)[^>]*>", r"\1:"),
        ("−", "-"),
        (r"^[^.]*$", lambda line: re.sub(r'"([^",]*),([^",]*)"', r"\1.\2", line[0])),  # decimal commas, in quotes
        (r"(?<!\w)\((\d+[.,]?\d*(e[-+]?\d+)?)\)", r"-\1"),  # a spreadsheet's (1.5)
        (r"(np\.|numpy\.)?(array|matrix|tensor|float\d\d)\(|dtype=[\w.]+|[][(){}\"']", " "),
    )
]
_LEAST_SINGULAR_VALUE = 1e-12  # of the largest; a national grid's millions of metres leave about 1e-7


@dataclass(frozen=True)
class Placement:
    """A camera's place in its scene, as far as it is known."""

    homography: np.ndarray | None = None
    """(3, 3), from pixels to the ground."""
    offset: float | None = None
    """Seconds to add to its times, to have the scene's."""
    files: tuple[Path, ...] = ()
    """What it was read from."""

    @classmethod
    def of(
        cls,
        clips: Sequence[Clip],
        calibration: Path | None = None,
        offsets: Mapping[str, float] | None = None,
        read: bool = True,
    ) -> dict[str, "Placement"]:
        """By camera. `offsets` overrule the files in the folder `calibration`, and those a camera's own.

        Without `read`, all files are passed over.
        """
        names, offsets = [clip.name for clip in clips], offsets or {}
        for name, seconds in offsets.items():
            if name not in names:
                raise InputError(f"there is an offset for '{name}', which is no camera. {nearest(str(name), names)}")
            if not (isinstance(seconds, Real) and math.isfinite(seconds)):
                raise InputError(f"the offset of '{name}' must be a number of seconds, not {seconds!r}")
        if calibration:
            _require_calibration(calibration, clips)
        placements = {}
        for clip in clips:
            matrix, clock = (find_file(clip, kind, calibration) if read else None for kind in (HOMOGRAPHY, OFFSET))
            offset = float(offsets[clip.name]) if clip.name in offsets else read_offset(clock) if clock else None
            files = tuple(filter(None, (matrix, clock)))
            placements[clip.name] = cls(read_homography(matrix) if matrix else None, offset, files)
        return placements


def camera_file(clip: Clip, kind: str, folder: Path | None = None) -> Path:
    """Where a camera's `HOMOGRAPHY` or `OFFSET` belongs: in `folder`, or else in its own, or beside its file."""
    if folder:
        return folder / f"{clip.name}.{kind}"
    if not (origin := Path(clip.origin)).exists():
        raise InputError(f"{clip.origin} is no file, so its {kind} needs a folder of its own")
    return origin / kind if origin.is_dir() else origin.with_suffix(f".{kind}")


def find_file(clip: Clip, kind: str, folder: Path | None) -> Path | None:
    """The file that counts for a camera, if there is one."""
    places = [camera_file(clip, kind, folder)] if folder else []
    if not clip.live and (origin := Path(clip.origin)).exists():
        places += [camera_file(clip, kind), *([origin.with_name(kind)] if origin.stem == "video" else [])]
    return next(filter(Path.is_file, places), None)


def _require_calibration(folder: Path, clips: Sequence[Clip]) -> None:
    if not folder.is_dir():
        raise InputError(f"{shown(folder)}: no such folder of homographies")
    if not any(camera_file(clip, kind, folder).is_file() for clip in clips for kind in (HOMOGRAPHY, OFFSET)):
        wanted = ", ".join(camera_file(clip, HOMOGRAPHY, folder).name for clip in clips)
        raise InputError(f"{folder} has nothing for these cameras. Their files are called {wanted:.300}")


def read_homography(path: Path) -> np.ndarray:
    """Three rows of three numbers, or all nine on a line, as NumPy, MATLAB, OpenCV or a spreadsheet writes them."""
    rows = _rows_of_numbers(path, 3)
    table = list(rows.values())
    if len(table) == 4 and table[0] == [0, 1, 2]:
        table = table[1:]  # pandas numbers the columns, and the rows
    if [(row[0], len(row)) for row in table] == [(0, 4), (1, 4), (2, 4)]:
        table = [row[1:] for row in table]
    numbers = [number for row in table for number in row]
    if len(numbers) != 9:
        found = ", ".join(f"{len(cells)} on line {line}" for line, cells in rows.items()) or "none"
        raise InputError(f"{path}: a homography is 3 rows of 3 numbers, but the file has {found:.200}.")
    matrix = np.reshape(numbers, (3, 3))
    if not np.isfinite(matrix).all():
        raise InputError(f"{path}: a homography's numbers must be finite.")
    if _is_singular(matrix):
        raise InputError(f"{path}: the matrix is singular, so it takes the whole picture to one line or point.")
    return matrix


def _is_singular(matrix: np.ndarray) -> bool:
    """Rows and columns are scaled first, since their sizes depend only on the units."""
    for axis in (1, 0):
        matrix = matrix / np.abs(matrix).max(axis, keepdims=True).clip(np.finfo(float).tiny)
    return bool(np.linalg.matrix_rank(matrix, rtol=_LEAST_SINGULAR_VALUE) < 3)


def read_offset(path: Path) -> float:
    numbers = [number for cells in _rows_of_numbers(path, 1).values() for number in cells]
    if len(numbers) != 1 or not math.isfinite(numbers[0]):
        raise InputError(f"{path} must hold one number: the seconds to add to this camera's times.")
    return numbers[0]


def _rows_of_numbers(path: Path, width: int) -> dict[int, list[float]]:
    """By line. Titles, comments and facts such as `rows: 3` are left out."""
    with open_text(path) as file:
        text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path} is longer than {MAX_CHARACTERS:,} characters, but should hold only a few numbers.")
    rows = {}
    for number, line in enumerate(text.splitlines(), 1):
        for pattern, plain in _RESPELLINGS:
            line = pattern.sub(plain, line).strip()
        line = line.removesuffix("s") if width == 1 else line  # as in 2.5s
        label = _LABEL.match(line)
        cells = _cells(line[label.end() :] if label else line, width)
        numeric = list(map(is_number, cells))
        if 2 * sum(numeric) <= len(cells) or (label and len(cells) == 1 < width):
            continue
        if not all(numeric):
            raise InputError(f"{path}, line {number}: {cells[numeric.index(False)][:40]!r} is not a number.")
        rows[number] = [float(cell.replace(",", ".")) for cell in cells]
    return rows


def _cells(line: str, width: int) -> list[str]:
    """A comma is a decimal comma where something else divides the line into a whole row."""
    cells = re.findall(r"[^\s;|]+", line)
    if len(cells) in (width, width**2) and "." not in line and all(map(is_number, cells)):
        return cells
    return re.findall(r"[^\s;|,]+", line)


def write_homography(path: Path, matrix: np.ndarray, remark: str = "") -> None:
    write_text(path, _commented(remark) + "".join(" ".join(map(repr, row)) + "\n" for row in matrix.tolist()))


def write_offset(path: Path, seconds: float, remark: str = "") -> None:
    write_text(path, f"{_commented(remark)}{float(seconds)!r}\n")


def _commented(remark: str) -> str:
    return "".join(f"# {line}\n" for line in remark.splitlines())
