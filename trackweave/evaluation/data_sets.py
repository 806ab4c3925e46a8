"""Finding, naming and opening the data sets of a comparison or a search."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias, TypeVar

from trackweave.core.errors import InputError, nearest
from trackweave.evaluation.truth import Truth, load_truth
from trackweave.io.images import list_folder
from trackweave.io.sources import SEQUENCE_MARKS, Clip
from trackweave.running.track import open_sources

PathLike = str | os.PathLike[str]
Data = PathLike | Iterable[PathLike] | Mapping[str, PathLike]
"""One set, a folder of sets, a list of sets, or sets by the names to show."""
Value = TypeVar("Value")
BySet: TypeAlias = Value | Mapping[str, Value] | None
"""One value for all sets, or values by a set's name, with `*` for the others."""


@dataclass(frozen=True)
class DataSet:
    name: str
    sequences: list[Clip]
    truth: Truth | None


def open_sets(data: Data, truth: BySet[PathLike], protocol: BySet[str], fps: float | None) -> list[DataSet]:
    """Each set has labels and a protocol of its own."""
    found = find_sets(data, fps)
    truths: dict[str, PathLike | None] = _by_set(truth, found)
    protocols = _by_set(protocol, found)
    sets = []
    for name, (path, sequences) in found.items():
        if sequences[0].live:
            raise InputError(f"{sequences[0].origin} is live, but every variant must see the same frames")
        labels = None
        if given := truths[name]:
            place = Path(given).expanduser()
            labels = _truth_of(sequences, part_for(place, name) if len(found) > 1 else place, protocols[name])
        elif any(map(_has_labels, sequences)):
            labels = _truth_of(sequences, Path(path).expanduser(), protocols[name])
        sets.append(DataSet(name, sequences, labels))
    return sets


def find_sets(data: Data, fps: float | None = None) -> dict[str, tuple[PathLike, list[Clip]]]:
    """Each set's path and sequences, by its name."""
    if isinstance(data, Mapping):
        names, sets = list(map(str, data)), [(path, _open(path, fps)) for path in data.values()]
    else:
        sets = [
            one for path in ([data] if isinstance(data, str | os.PathLike) else data) for one in _sets_at(path, fps)
        ]
        names = distinct_names([path for path, _ in sets])
    if not sets:
        raise InputError("no data set was given")
    for path, count in Counter(Path(path).expanduser().resolve() for path, _ in sets).items():
        if count > 1:
            raise InputError(f"the data set {path} is given {count} times")
    return dict(zip(names, sets, strict=True))


def distinct_names(paths: list[PathLike]) -> list[str]:
    """The shortest ending of each path that no other has: `MOT17/train` and `MOT20/train`, but `DanceTrack`."""
    parts = [Path(os.path.normpath(Path(path).expanduser().absolute())).parts for path in paths]
    names = []
    for own in parts:
        others = [other for other in parts if other != own]
        depth = next(size for size in range(1, len(own) + 1) if all(other[-size:] != own[-size:] for other in others))
        names.append(Path(*own[-depth:]).as_posix())
    return names


def part_for(folder: Path, data_set: str) -> Path:
    """A folder of labels, detections or results may have a folder for each set."""
    return folder / data_set if (folder / data_set).is_dir() else folder


def _open(path: PathLike, fps: float | None) -> list[Clip]:
    return open_sources([os.fspath(path)], fps, patience=0)


def _sets_at(path: PathLike, fps: float | None) -> list[tuple[PathLike, list[Clip]]]:
    """The path itself or, if it is no set but its folders are, those."""
    try:
        return [(path, _open(path, fps))]
    except InputError:
        folder = Path(path).expanduser()
        sets = [child for child in list_folder(folder) if _holds_sequences(child)] if folder.is_dir() else []
        if not sets or _holds_sequences(folder):
            raise
    return [(child, _open(child, fps)) for child in sets]


def _holds_sequences(folder: Path) -> bool:
    return folder.is_dir() and any((child / mark).exists() for child in list_folder(folder) for mark in SEQUENCE_MARKS)


def _by_set(given: BySet[Value], names: Iterable[str]) -> dict[str, Value | None]:
    values = given if isinstance(given, Mapping) else {"*": given}
    for name in sorted(values.keys() - {*names, "*"}):
        raise InputError(f"there is no data set '{name}'. {nearest(name, names)}")
    return {name: values.get(name, values.get("*")) for name in names}


def _has_labels(sequence: Clip) -> bool:
    return bool(sequence.truth or (sequence.folder and (sequence.folder / "gt" / "kitti_label.txt").is_file()))


def _truth_of(sequences: list[Clip], labels: Path, protocol: str | None) -> Truth:
    size = sequences[0].size if len({sequence.size for sequence in sequences}) == 1 else None
    return load_truth(labels, protocol, size).of_clips(sequences)
