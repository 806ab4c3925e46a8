"""The data sets, on which one variant after another is tracked, timed and scored."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from trackweave.core.atomic import check_writable
from trackweave.core.errors import InputError, TrackweaveError
from trackweave.evaluation.bootstrap import Difference, difference
from trackweave.evaluation.comparison import Outcome
from trackweave.evaluation.counts import Score
from trackweave.evaluation.data_sets import BySet, Data, DataSet, PathLike, find_sets, open_sets, part_for
from trackweave.evaluation.result_folders import ResultFolder
from trackweave.evaluation.sequence import SequenceTruth
from trackweave.evaluation.truth import Truth
from trackweave.io.box_table import BoxTable
from trackweave.io.overwriting import check_outputs
from trackweave.io.sources import Clip
from trackweave.running.cache import Cache, Replay
from trackweave.running.cache.keys import digest, file_digest
from trackweave.running.detecting import read_detections, with_detections
from trackweave.running.run import Run, stage_files
from trackweave.running.settings import Settings
from trackweave.running.stopwatch import Stopwatch


@dataclass(frozen=True)
class VariantTask:
    variant: int
    settings: Settings | ResultFolder
    sequence: str


@dataclass
class Experiment:
    """The job of `compare`'s and `tune`'s workers. Each reads a file of detections once.

    A sequence's key is its name or, where there are several sets, `SET/NAME`.
    """

    sets: list[DataSet]
    cache: Cache | None
    _tables: dict[tuple[object, ...], BoxTable] = field(default_factory=dict)

    @classmethod
    def open(
        cls, data: Data, truth: BySet[PathLike], protocol: BySet[str], fps: float | None, cache: bool
    ) -> "Experiment":
        return cls(open_sets(data, truth, protocol, fps), Cache() if cache else None)

    def members(self, data_set: DataSet) -> dict[str, Clip]:
        """A set's sequences, by key."""
        prefix = f"{data_set.name}/" * (len(self.sets) > 1)
        return {prefix + sequence.name: sequence for sequence in data_set.sequences}

    @cached_property
    def sequences(self) -> dict[str, Clip]:
        return {key: sequence for one in self.sets for key, sequence in self.members(one).items()}

    @cached_property
    def set_of(self) -> dict[str, str]:
        return {key: one.name for one in self.sets for key in self.members(one)}

    @cached_property
    def truth(self) -> Truth | None:
        """All labels, by key. Each sequence keeps the protocol of its set."""
        labels = {
            key: one.truth.sequences[sequence.name]
            for one in self.sets
            for key, sequence in self.members(one).items()
            if one.truth and sequence.name in one.truth.sequences
        }
        return Truth(", ".join(dict.fromkeys(one.protocol for one in labels.values())), labels) if labels else None

    @cached_property
    def scene_of(self) -> dict[str, str]:
        """Equal for sequences with the same labels, as when one video comes with two detectors."""
        tables = {key: one.labels for key, one in self.truth.sequences.items()} if self.truth else {}
        return {key: digest(table.frames, table.ids, table.boxes) for key, table in tables.items()}

    def outcome(self, task: VariantTask, hota_only: bool = False) -> Outcome:
        outcome, labels = self.tracked(task.sequence, task.settings), self._labels(task.sequence)
        return replace(outcome, score=labels.score(outcome.tracks, hota_only)) if labels else outcome

    def tracked(self, key: str, settings: Settings | ResultFolder) -> Outcome:
        """Without a score."""
        sequence = self.sequences[key]
        if isinstance(settings, Settings):
            return self._track(sequence, self._settings_for(key, settings))
        tracks = settings.read(self.set_of[key], sequence, self._labels(key))
        return Outcome(tracks, sequence.length or tracks.last_frame, {})

    def _labels(self, key: str) -> SequenceTruth | None:
        return self.truth.sequences.get(key) if self.truth else None

    def difference(self, scores: Mapping[str, Score], baseline: Mapping[str, Score]) -> Difference:
        """Between two variants, on the sequences that `scores` has."""
        sets = [self.set_of[key] for key in scores]
        scenes = [self.scene_of[key] for key in scores] if len(set(sets)) > 1 else None
        return difference(list(scores.values()), [baseline[key] for key in scores], sets, scenes)

    def check_files_differ(self, settings: Settings | ResultFolder) -> None:
        """Refuse to take one file for two sequences' results, or for the detections of namesakes in two sets."""
        owners: dict[tuple[Path, str], str] = {}
        for key, sequence in self.sequences.items():
            file = self._file_for(key, settings)
            name = sequence.name if isinstance(settings, Settings) else ""  # one table may hold several videos' boxes
            if file and (owner := owners.setdefault((file, name), key)) != key:
                advice = "Give a folder with a file for each sequence"
                advice += ", in a folder named after its set" * (len(self.sets) > 1)
                raise InputError(f"{file} cannot belong to both {owner} and {key}. {advice}.")

    def fingerprint(self, key: str, settings: Settings) -> str:
        """A digest of a labelled sequence, and of the files that these settings read for it."""
        assert self.truth is not None
        settings = self._settings_for(key, settings)
        sequence, truth = with_detections(self.sequences[key], settings), self.truth.sequences[key]
        files = [file_digest(file) for file in (*sequence.inputs(), *stage_files(settings, sequence))]
        labels = truth.labels.frames, truth.labels.ids, truth.labels.detections
        return digest(files, float(sequence.fps), sequence.length, truth.protocol, *labels)

    def _file_for(self, key: str, settings: Settings | ResultFolder) -> Path | None:
        with suppress(InputError):  # a missing file fails only its own set, when that is run
            if isinstance(settings, ResultFolder):
                return settings.file_for(self.set_of[key], self.sequences[key])
            return with_detections(self.sequences[key], self._settings_for(key, settings)).detections
        return None

    def _settings_for(self, key: str, settings: Settings) -> Settings:
        if settings.detections is None or len(self.sets) == 1:
            return settings
        return replace(settings, detections=part_for(settings.detections.expanduser(), self.set_of[key]))

    def _track(self, sequence: Clip, settings: Settings) -> Outcome:
        table = self._detections(sequence, settings)
        if self.cache:
            replay = Replay(self.cache)
            try:
                outcome = _timed(run := Run(sequence, settings, table=table, prepare=replay.prepare))
                seconds = replay.with_recorded_times(outcome.seconds, run)
                return replace(outcome, seconds=seconds, cached=frozenset(replay.reused))
            except TrackweaveError:
                if not replay.entries:  # else the real stages have the last word on whether a variant fails
                    raise
        return _timed(Run(sequence, settings, table=table))

    def _detections(self, sequence: Clip, settings: Settings) -> BoxTable | None:
        if (path := with_detections(sequence, settings).detections) is None:
            return None
        key = sequence.origin, sequence.name, path, settings.detections_format, settings.first_frame
        if key not in self._tables:
            self._tables[key] = read_detections(path, sequence, settings)
        return self._tables[key]


def check_destinations(outputs: Iterable[Path | None], data: Data, others: Iterable[PathLike | None]) -> None:
    """Refuse, before any work is done, outputs that cannot be written or that would replace what is read."""
    destinations, given = list(filter(None, outputs)), [Path(path).expanduser() for path in others if path]
    for destination in destinations:
        check_writable(destination)
    if not any(map(Path.exists, destinations)):
        return check_outputs(destinations, [])
    sets = find_sets(data)
    folders = {part_for(path, name) for path in given for name in ("", *sets) if path.is_dir()}
    inputs = given + [file for folder in folders for file in folder.iterdir()]
    for sequence in (sequence for _, sequences in sets.values() for sequence in sequences):
        inputs += sequence.belongings()
        if folder := sequence.folder:
            inputs += [folder / path for path in given]
    check_outputs(destinations, inputs)


def _timed(run: Run) -> Outcome:
    stopwatch = Stopwatch()
    stopwatch.watch(run.tracker)
    with stopwatch.listening():
        tracks = run.all_tracks()
    seconds = {name: stopwatch.seconds[name] for name in run.settings.recipe.stages if name in stopwatch.seconds}
    return Outcome(tracks, run.count, seconds, summary=run.tracker.summary)
