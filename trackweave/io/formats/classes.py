"""Class names: the files that list them, and numbers for formats that give only names."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from trackweave.io.box_table import BoxTable
from trackweave.io.formats.text import open_text

_NUMBERED = re.compile(r"(\d{1,9})\s*[,;:\t ]\s*(.+)")


def find_class_names(path: Path) -> dict[int, str]:
    """The names listed beside a file or folder of boxes, or in the sequence or data set that holds it."""
    path = path.absolute()
    folders = [path, path.parent] if path.is_dir() else [path.parent]
    if path.parent.name in ("det", "gt", "results"):
        folders += path.parents[1:3]
    if path.name == "gt.txt" and (labels := path.with_name("labels.txt")).is_file():
        return read_class_names(labels, first=1)
    lists = (folder / "classes.txt" for folder in folders)
    return next((read_class_names(file) for file in lists if file.is_file()), {})


def read_class_names(path: Path, first: int = 0) -> dict[int, str]:
    """Read lines of `number,name`, or bare names numbered from `first`."""
    with open_text(path) as file:
        names = [name for line in file if (name := line.strip())]
    numbered = [match for name in names if (match := _NUMBERED.fullmatch(name))]
    if first == 0 and numbered and len(numbered) >= len(names) - 1 and _NUMBERED.fullmatch(names[-1]):
        return {int(match[1]): match[2].strip('"') for match in numbered}  # the one line left over is a header
    return dict(enumerate(names, first))


def name_key(name: str) -> str:
    """What two spellings of one name share."""
    return "".join(name.casefold().replace("_", " ").split())


def number_names(words: Sequence[str], known: Mapping[int, str]) -> tuple[np.ndarray, dict[int, str]]:
    """A class for each word, and the names of all classes. New names follow the known ones alphabetically."""
    names = dict(known)
    numbers = {name_key(name): number for number, name in names.items()} | {"": -1}
    free = max(names, default=-1) + 1
    for word in sorted(words, key=name_key):
        if name_key(word) not in numbers:
            numbers[name_key(word)], names[free] = free, word
            free += 1
    return np.array([numbers[name_key(word)] for word in words], np.float64), names


def with_shared_classes(tables: Sequence[BoxTable]) -> list[BoxTable]:
    """Each file may number its named classes anew. In the tables that this returns, a number means one class."""
    names: dict[int, str] = {}
    for table in tables:
        names = number_names(list(table.class_names.values()), names or table.class_names)[1]
    shared = []
    for table in tables:
        rows, numbers = table.detections.copy(), number_names(list(table.class_names.values()), names)[0]
        for own, number in zip(table.class_names, numbers, strict=True):
            rows[table.detections[:, 5] == own, 5] = number
        shared.append(replace(table, detections=rows, class_names=names))
    return shared
