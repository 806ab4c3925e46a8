"""A data set, on which one variant after another is tracked, timed and scored."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from trackweave.core.atomic import check_writable
from trackweave.core.errors import InputError, TrackweaveError, nearest
from trackweave.evaluation.comparison import Outcome
from trackweave.evaluation.truth import Truth, load_truth
from trackweave.io.box_table import BoxTable
from trackweave.io.overwriting import check_outputs
from trackweave.io.sources import Clip
from trackweave.running.cache import Cache
from trackweave.running.cache.identity import digest, file_digest
from trackweave.running.detecting import read_detections, with_detections
from trackweave.running.run import Run, stage_files
from trackweave.running.settings import Settings
from trackweave.running.stopwatch import Stopwatch
from trackweave.running.track import open_sources

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class VariantTask:
    variant: int
    settings: Settings
    sequence: str


@dataclass
class Experiment:
    """The job of `compare`'s and `tune`'s workers. Each reads a file of detections once."""

    sequences: dict[str, Clip]
    truth: Truth | None
    cache: Cache | None
    _tables: dict[tuple[object, ...], BoxTable] = field(default_factory=dict)

    @classmethod
    def open(
        cls, data: PathLike, truth: PathLike | None, protocol: str | None, fps: float | None, cache: bool
    ) -> "Experiment":
        sequences = open_sources([data], fps, patience=0)
        if sequences[0].live:
            raise InputError(f"{sequences[0].origin} is live, but every variant must see the same frames")
        if truth is None and any(_has_labels(sequence) for sequence in sequences):
            truth = data
        labels = None if truth is None else _for_sequences(load_truth(Path(truth).expanduser(), protocol), sequences)
        return cls({sequence.name: sequence for sequence in sequences}, labels, Cache() if cache else None)

    def outcome(self, task: VariantTask, hota_only: bool = False) -> Outcome:
        outcome = self._track(self.sequences[task.sequence], task.settings)
        labels = self.truth and self.truth.sequences.get(task.sequence)
        return replace(outcome, score=labels.score(outcome.tracks, hota_only)) if labels else outcome

    def fingerprint(self, name: str, settings: Settings) -> str:
        """A digest of a labelled sequence, and of the files that these settings read for it."""
        assert self.truth is not None
        sequence, truth = with_detections(self.sequences[name], settings), self.truth.sequences[name]
        files = [file_digest(file) for file in (*sequence.inputs(), *stage_files(settings, sequence))]
        labels = truth.labels.frames, truth.labels.ids, truth.labels.detections
        return digest(files, float(sequence.fps), sequence.length, truth.protocol, *labels)

    def _track(self, sequence: Clip, settings: Settings) -> Outcome:
        table = self._detections(sequence, settings)
        with suppress(TrackweaveError):  # the real stages have the last word on whether a variant fails
            if self.cache and (replay := self.cache.replay(sequence, settings, table)):
                outcome = _timed(replay.run)
                return replace(outcome, seconds=replay.with_recorded_times(outcome.seconds), cached=replay.reused)
        return _timed(Run(sequence, settings, table=table))

    def _detections(self, sequence: Clip, settings: Settings) -> BoxTable | None:
        if (path := with_detections(sequence, settings).detections) is None:
            return None
        key = sequence.name, path, settings.detections_format, settings.first_frame
        if key not in self._tables:
            self._tables[key] = read_detections(path, sequence, settings)
        return self._tables[key]


def check_destinations(outputs: Iterable[Path | None], data: PathLike, others: Iterable[PathLike | None]) -> None:
    """Refuse, before any work is done, outputs that cannot be written or that would replace what is read."""
    destinations, given = list(filter(None, outputs)), [Path(path) for path in others if path]
    for destination in destinations:
        check_writable(destination)
    if not any(map(Path.exists, destinations)):
        return check_outputs(destinations, [])
    inputs = given + [file for path in given if path.is_dir() for file in path.iterdir()]
    for sequence in open_sources([data], None, patience=0):
        inputs += sequence.belongings()
        if folder := sequence.folder:
            inputs += [folder / path for path in given]
    check_outputs(destinations, inputs)


def _timed(run: Run) -> Outcome:
    stopwatch = Stopwatch()
    if run.detector is not None:
        vars(run.detector)["detect_batch"] = stopwatch.timed(run.detector.name, run.detector.detect_batch)
    stopwatch.watch(run.tracker)
    with stopwatch.listening():
        tracks = run.all_tracks()
    seconds = {name: stopwatch.seconds[name] for name in run.settings.recipe.stages if name in stopwatch.seconds}
    return Outcome(tracks, run.count, seconds)


def _has_labels(sequence: Clip) -> bool:
    return bool(sequence.truth or (sequence.folder and (sequence.folder / "gt" / "kitti_label.txt").is_file()))


def _for_sequences(truth: Truth, sequences: list[Clip]) -> Truth:
    """The labels of these sequences, under their names."""
    if len(sequences) == len(truth.sequences) == 1:
        return replace(truth, sequences={sequences[0].name: next(iter(truth.sequences.values()))})
    found = {}
    for sequence in sequences:
        if labels := truth.sequences.get(Path(sequence.origin).name) or truth.sequences.get(sequence.name):
            found[sequence.name] = labels
    if not found:
        name = sequences[0].name
        raise InputError(f"The truth has no sequence '{name}'. {nearest(name, truth.sequences)}")
    return replace(truth, sequences=found)
