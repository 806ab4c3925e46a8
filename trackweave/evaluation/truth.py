"""Finding and loading the labels of a sequence or a data set."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from trackweave.core.errors import InputError, nearest
from trackweave.evaluation.counts import Score
from trackweave.evaluation.protocols import PROTOCOLS, choose_protocol
from trackweave.evaluation.sequence import SequenceTruth
from trackweave.io.boxes import BoxTable, ReadOptions, detect_format, read_boxes
from trackweave.io.formats.coco import read_coco_videos
from trackweave.io.images import list_folder
from trackweave.io.sources import SeqInfo, holds_boxes

_LABEL_FILES = ("gt/kitti_label.txt", "gt/gt.txt")  # KITTI's own file first: only it has the DontCare regions


@dataclass(frozen=True)
class Truth:
    """The labels of a data set, under one protocol."""

    protocol: str
    sequences: Mapping[str, SequenceTruth]

    @classmethod
    def from_tables(
        cls, tables: Mapping[str, BoxTable], protocol: str | None = None, lengths: Mapping[str, int] | None = None
    ) -> "Truth":
        """Prepare labels that are in memory. The protocol is chosen from them unless named."""
        protocol = protocol.lower() if protocol else choose_protocol(tables)
        if protocol not in PROTOCOLS:
            raise InputError(f"There is no protocol '{protocol}'. {nearest(protocol, PROTOCOLS)}")
        classes = frozenset().union(*(np.unique(table.classes[table.flags]).tolist() for table in tables.values()))
        sequences = {
            name: SequenceTruth(table, protocol, classes, (lengths or {}).get(name)) for name, table in tables.items()
        }
        if not sum(len(target.labels) for sequence in sequences.values() for target in sequence.targets):
            sources = ", ".join(table.source for table in tables.values())[:200]
            if not any(map(len, tables.values())):
                raise InputError(f"{sources}: there are no labels to score against.")
            raise InputError(f"{sources}: no label counts under the protocol '{protocol}'. Is the flag column all 0?")
        return cls(protocol, sequences)

    def score(self, results: Mapping[str, BoxTable], hota_only: bool = False) -> dict[str, Score]:
        """Score the sequences that `results` names. `counts.combine` gives their total."""
        for name in results.keys() - self.sequences.keys():
            raise InputError(f"The truth has no sequence '{name}'. {nearest(name, self.sequences)}")
        return {name: self.sequences[name].score(result, hota_only) for name, result in results.items()}


def load_truth(path: str | PathLike[str], protocol: str | None = None) -> Truth:
    """Load a file of labels, a sequence folder, a folder of sequence folders or a folder of `<sequence>.txt`."""
    path = Path(path)
    tables: dict[str, BoxTable] = {}
    lengths: dict[str, int] = {}
    for name, file in _find_labels(path).items():
        if detect_format(file) == "coco":
            tables |= read_coco_videos(file, ReadOptions())
            continue
        tables[name] = read_boxes(file)
        if file.parent.name == "gt":
            lengths[name] = int(SeqInfo(file.parent.parent / "seqinfo.ini").number("seqLength") or 0)
    return Truth.from_tables(tables, protocol, lengths)


def box_files(folder: Path) -> dict[str, Path]:
    """The files of boxes in a folder, by sequence name."""
    files: dict[str, Path] = {}
    for file in list_folder(folder):
        if holds_boxes(file) and file.name != "classes.txt" and ".partial" not in file.name:
            name = file.stem.removesuffix(".kitti")
            if files.setdefault(name, file) != file:
                raise InputError(f"{files[name]} and {file.name} are both for the sequence '{name}'. Keep one.")
    return files


def _find_labels(path: Path) -> dict[str, Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_file():
        return {path.resolve().parents[1].name if path.resolve().parent.name == "gt" else path.stem: path}
    if labels := _labels_in(path):
        return {path.resolve().name: labels}
    found = {folder.name: labels for folder in list_folder(path) if (labels := _labels_in(folder))}
    found = found or box_files(path / "label_02" if (path / "label_02").is_dir() else path)
    if not found:
        raise InputError(f"{path} holds no labels: no gt/gt.txt, no folders with one, and no <sequence>.txt.")
    return {path.resolve().name: path} if is_yolo_folder(found) else found


def is_yolo_folder(files: Mapping[str, Path]) -> bool:
    """Whether a folder's files are the frames of one sequence, rather than a sequence each."""
    first = next((file for file in files.values() if file.stat().st_size), None)
    return first is not None and detect_format(first) == "yolo"


def _labels_in(folder: Path) -> Path | None:
    return next((folder / name for name in _LABEL_FILES if (folder / name).is_file()), None)
