"""Tables of numbers in text files, as programs export them and as spreadsheets save them again."""

import csv
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress, count, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from trackweave.core.errors import InputError

MAX_LINE_LENGTH = 100_000
MAX_LINES_ABOVE_TABLE = 100
_BLOCK_CHARACTERS = 1 << 20
_SEPARATORS = (";", "\t", ",", "|", None)  # None is any run of spaces; the first wins a tie
_FILLER = ' \t,;|"'  # all that a spreadsheet's empty row holds
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_NOT_THOUSANDS = re.compile(r"\d,(\d{1,2}|\d{4,})(?!\d)|(\b0|\d{4}),\d")
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # a spreadsheet's #N/A or #REF! is a damaged row

Groups = Mapping[str, Sequence[int | None]]


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. If it is a text file, save it as UTF-8.") from None


def is_number(cell: str) -> bool:
    return len(cell) < 100 and _NUMBER.fullmatch(cell) is not None


@dataclass
class Columns:
    """What was read from a table. A text column holds indices into its list of `words`."""

    values: dict[str, np.ndarray]
    words: dict[str, list[str]]
    lines: np.ndarray

    def word_indices(self, name: str) -> np.ndarray:
        return self.values[name][:, 0].astype(np.intp)


@dataclass(frozen=True)
class TextTable:
    """Where a file's rows start and how they are divided."""

    path: Path
    separator: str | None
    header: list[str]
    first_row: list[str]  # empty if the file has no rows
    first_line: int

    @classmethod
    def survey(cls, path: Path) -> "TextTable":
        """Find the first row, below any title, comments and header."""
        above: list[str] = []
        with open_text(path) as file:
            lines = iter(lambda: file.readline(MAX_LINE_LENGTH + 1), "")
            for number, line in enumerate(lines, 1):
                if len(line) > MAX_LINE_LENGTH:
                    raise InputError(f"{path}, line {number}: longer than the limit of {MAX_LINE_LENGTH:,} characters.")
                if not line.strip(_FILLER + "\n"):
                    continue
                separator = _likeliest_separator(line)
                cells = _split(line, separator)
                if _is_row(cells):
                    return cls(path, separator, _header(above, separator, len(cells)), cells, number)
                above.append(line)
                if len(above) > MAX_LINES_ABOVE_TABLE:
                    break
        remarks = [line for line in above if not line.startswith("#")]
        if len(remarks) > 1 or (remarks and "frame" not in remarks[0].lower()):
            raise InputError(f"{path} has no rows of numbers. It starts with {remarks[0].strip()[:60]!r}.")
        return cls(path, None, [], [], 1)

    @property
    def width(self) -> int:
        return len(self.first_row)

    def require_width(self, fewest: int, layout: str) -> None:
        if 0 < self.width < fewest:
            raise InputError(f"{self.path}, line {self.first_line}: {self.width} values, but a row holds {layout}.")

    def read(self, groups: Groups, text: Collection[str] = ()) -> Columns:
        """Read each group of column numbers into an (N, len(group)) array, with NaN for a column given as None.

        The groups named in `text` are single columns of words.
        """
        used = sorted({column for group in groups.values() for column in group if column is not None})
        vocabularies: dict[str, dict[str, int]] = {name: defaultdict(count().__next__) for name in text}
        converters = {groups[name][0]: vocabularies[name].__getitem__ for name in text}
        # A bytearray grows in place, whereas joining blocks at the end would hold the file twice.
        stores, line_store = {name: bytearray() for name in groups}, bytearray()
        for numbers, lines in self._blocks():
            block = self._parse(lines, numbers, used, converters)
            line_store += numbers.data
            for name, group in groups.items():
                picked = np.full((len(block), len(group)), np.nan)
                for position, column in enumerate(group):
                    if column is not None:
                        picked[:, position] = block[str(column)]
                stores[name] += picked.data
        return Columns(
            {name: np.frombuffer(stores[name]).reshape(-1, len(group)) for name, group in groups.items()},
            {name: [" ".join(word.split()) for word in words] for name, words in vocabularies.items()},
            np.frombuffer(line_store, np.int32),
        )

    def _blocks(self) -> Iterator[tuple[np.ndarray, list[str]]]:
        """The rows, a block at a time, with their line numbers."""
        if not self.first_row:
            return
        # Under a header any column may come first, and a name may start with '#'.
        has_comments = not self.header or is_number(self.first_row[0])
        with open_text(self.path) as file:
            start = 1 + sum(1 for _ in islice(file, self.first_line - 1))
            while lines := file.readlines(_BLOCK_CHARACTERS):
                numbers = np.arange(start, start + len(lines), dtype=np.int32)
                start += len(lines)
                if not (min(lines)[0].isdigit() and max(lines)[0].isdigit()):
                    starts = (line.lstrip(_FILLER + "\n") for line in lines)
                    is_row = [bool(text) and not (has_comments and _COMMENT.match(text)) for text in starts]
                    numbers, lines = numbers[is_row], list(compress(lines, is_row))
                if lines:
                    yield numbers, lines if self.separator == "," else _with_decimal_points(lines)

    def _parse(self, lines: list[str], numbers: np.ndarray, used: list[int], converters: Any) -> np.ndarray:
        """Parse a block, or halve it until the line at fault is found."""
        if (block := self._load(lines, used, converters)) is not None:
            return block
        if len(lines) == 1:
            raise InputError(f"{self.path}, line {numbers[0]}: {self._fault(lines[0], used, converters)}.")
        halves = slice(len(lines) // 2), slice(len(lines) // 2, None)
        return np.concatenate([self._parse(lines[half], numbers[half], used, converters) for half in halves])

    def _load(self, lines: list[str], used: list[int], converters: Any) -> np.ndarray | None:
        fields = [(str(column), np.float64) for column in used]
        try:
            block = np.loadtxt(lines, fields, None, self.separator, converters, usecols=used, ndmin=1, quotechar='"')
        except ValueError:
            return None
        return block if len(block) == len(lines) else None  # an open quote swallows the lines below it

    def _fault(self, line: str, used: list[int], text: Collection[int]) -> str:
        cells = _split(line[:MAX_LINE_LENGTH], self.separator)
        if len(cells) <= used[-1]:
            return f"{len(cells)} values, but line {self.first_line} has {self.width}: {line.strip()[:60]!r}"
        for column in used:
            cell = cells[column]
            if column not in text and ("," in cell or not is_number(cell)):
                advice = ". Write numbers with a decimal point and no thousands separator" if "," in cell else ""
                return f"column {column + 1} is {cell[:40]!r}, which is not a number{advice}"
        return f"cannot read {line.strip()[:60]!r}"


def _split(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return [cell.strip('"') for cell in line.split()]
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _likeliest_separator(line: str) -> str | None:
    return max(_SEPARATORS, key=lambda separator: sum(map(is_number, _split(line, separator))))


def _is_row(cells: list[str]) -> bool:
    if not cells or _COMMENT.match(cells[0]):
        return False
    if len(cells) > 5 and cells == [str(column) for column in range(len(cells))]:
        return False  # the header that pandas gives to unnamed columns
    numeric = [is_number(cell) for cell in cells]
    return sum(numeric) >= 4 or numeric[:2] == [True, True]  # a damaged first row must not pass for a title


def _header(above: list[str], separator: str | None, width: int) -> list[str]:
    """The last line of names above the rows; one that names a frame wins over a row of units below it."""
    with_frame = [line for line in above if "frame" in line.lower()]
    for line in reversed(above + with_frame):
        names = _split(line.lstrip("# "), separator)
        if len(names) >= min(width, 5) and not any(map(is_number, names)):
            is_prose = separator is None and len(names) != width
            return [] if is_prose else names
    return []


def _with_decimal_points(lines: list[str]) -> list[str]:
    """Turn decimal commas into points, unless they might be separating thousands."""
    text = "".join(lines)
    if "," not in text or not _NOT_THOUSANDS.search(text) or re.search(r"\d\.\d+(?![\w.])", text):
        return lines
    return re.sub(r"(?<=\d),(?=\d)", ".", text).split("\n")[: len(lines)]
