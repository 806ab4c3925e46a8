"""The labels of a data set, ready to score results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np

from trackweave.core.errors import InputError, nearest
from trackweave.evaluation.counts import Score
from trackweave.evaluation.label_files import read_labels
from trackweave.evaluation.protocols import PROTOCOLS, choose_protocol, edition_of
from trackweave.evaluation.sequence import SequenceTruth
from trackweave.io.boxes import BoxTable
from trackweave.io.formats.classes import name_key, number_names
from trackweave.io.formats.sequences import ByVideo, on_frames_of_source, sequence_of_file
from trackweave.io.secrets import existing
from trackweave.io.sources import Clip


@dataclass(frozen=True)
class Truth:
    """The labels of a data set, under one protocol."""

    protocol: str
    sequences: Mapping[str, SequenceTruth]

    @classmethod
    def from_tables(
        cls,
        tables: Mapping[str, BoxTable],
        protocol: str | None = None,
        lengths: Mapping[str, int] | None = None,
        titles: Mapping[str, str] | None = None,
    ) -> "Truth":
        """Prepare labels that are in memory. The protocol is chosen from them unless named.

        `titles` are the names that sequences give themselves, whatever their folders are called.
        """
        presumed = not protocol
        protocol = protocol.lower() if protocol else choose_protocol(tables)
        if protocol not in PROTOCOLS:
            raise InputError(f"There is no protocol '{protocol}'. {nearest(protocol, PROTOCOLS)}")
        names = {name_key(name): name for table in tables.values() for name in table.class_names.values()}
        tables = {name: _knowing(table, list(names.values())) for name, table in tables.items()}
        counted = [(table, np.unique(table.classes[table.flags]).tolist()) for table in tables.values()]
        in_use = {_class_key(table, number) for table, numbers in counted for number in numbers}
        sequences = {}
        for name, table in tables.items():
            own = edition_of(protocol, name, (titles or {}).get(name, "")) if presumed else protocol
            classes = {number for number in table.class_names if _class_key(table, number) in in_use}
            classes |= {key for key in in_use if isinstance(key, int)}
            sequences[name] = SequenceTruth(table, own, frozenset(classes), (lengths or {}).get(name), presumed)
        protocol = " and ".join(sorted({sequence.protocol for sequence in sequences.values()}))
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

    def of_clips(self, clips: Sequence[Clip]) -> "Truth":
        """The labels of these sequences, under their names and on their frames and pixels."""
        found = {}
        for clip in clips:
            if labels := self._labels_of(clip, alone=len(clips) == 1):
                table = on_frames_of_source(labels.labels.with_size(clip.size), clip.read_options)
                found[clip.name] = replace(labels, labels=table)
        if not found:
            name = clips[0].name
            raise InputError(f"The truth has no sequence '{name}'. {nearest(name, self.sequences)}")
        return replace(self, sequences=found)

    def _labels_of(self, clip: Clip, alone: bool) -> SequenceTruth | None:
        if alone and len(self.sequences) == 1:
            (only,) = self.sequences.values()
            # A file of boxes may be called anything, and so may a folder that the user gave as this one's truth.
            is_free = only.labels.video is None or only.labels.format in ("mot", "kitti")
            if is_free or not (clip.footage or clip.folder) or sequence_of_file(Path(only.labels.source)) == clip.name:
                return only
        fitting = map(self._by_video.fitting, (Path(clip.origin).name, *clip.aliases))
        return next((found[0] for found in fitting if len(found) == 1), None)

    @cached_property
    def _by_video(self) -> ByVideo[SequenceTruth]:
        return ByVideo(self.sequences.items())


def load_truth(
    path: str | PathLike[str], protocol: str | None = None, image_size: tuple[int, int] | None = None
) -> Truth:
    """Load a file of labels, a sequence folder, a folder of sequence folders or a folder of `<sequence>.txt`.

    `image_size` is the width and height, for boxes that are given as fractions.
    """
    tables: dict[str, BoxTable] = {}
    lengths, titles = {}, {}
    for name, table, info in read_labels(existing(path), image_size):
        if tables.setdefault(name, table) is not table:
            raise InputError(f"{tables[name].source} and {table.source} both label the sequence '{name}'. Keep one.")
        if info:
            lengths[name], titles[name] = int(info.number("seqLength") or 0), info.text("name") or ""
    return Truth.from_tables(tables, protocol, lengths, titles)


def _class_key(table: BoxTable, number: int) -> str | int:
    return name_key(table.class_names[number]) if number in table.class_names else number


def _knowing(table: BoxTable, names: Sequence[str]) -> BoxTable:
    """A file that only names the classes of its own boxes learns those of the rest of its data set."""
    return replace(table, class_names=number_names(names, table.class_names)[1]) if table.class_names else table
