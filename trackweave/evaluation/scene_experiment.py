"""Comparing across cameras: each data set is a scene, and takes part as one sequence, its cameras laid end to end."""

from dataclasses import dataclass, field, replace

from trackweave.core.errors import InputError
from trackweave.evaluation.across_cameras import end_to_end, labels_end_to_end, score_across_cameras
from trackweave.evaluation.comparison import Outcome
from trackweave.evaluation.data_sets import DataSet
from trackweave.evaluation.experiment import Experiment, VariantTask
from trackweave.evaluation.result_folders import ResultFolder
from trackweave.evaluation.truth import Truth
from trackweave.io.box_table import BoxTable
from trackweave.io.cameras import Placement
from trackweave.io.sources import Clip
from trackweave.running.cache import Replay
from trackweave.running.cache.keys import digest, file_digest
from trackweave.running.run import Run
from trackweave.running.scene import SceneRun
from trackweave.running.settings import Settings
from trackweave.running.stopwatch import Stopwatch


@dataclass
class SceneExperiment(Experiment):
    cameras: Experiment = field(kw_only=True)
    """The same sets, with a sequence for each camera."""

    @classmethod
    def of(cls, cameras: Experiment) -> "SceneExperiment":
        return cls(list(map(_as_one_sequence, cameras.sets)), cameras.cache, cameras=cameras)

    def outcome(self, task: VariantTask, hota_only: bool = False) -> Outcome:
        scene = self._scene(task.sequence)
        members = self.cameras.members(scene)
        if isinstance(task.settings, Settings) and task.settings.links_cameras:
            parts = self._linked(scene.sequences, self._settings_for(task.sequence, task.settings))
        else:
            parts = [self.cameras.tracked(key, task.settings) for key in members]
        tables = [part.tracks for part in parts]
        if isinstance(task.settings, Settings) and not task.settings.links_cameras:
            # Each camera counts from 1, and ids that are equal by chance are no link.
            tables = [replace(one, ids=one.ids * len(tables) + at) for at, one in enumerate(tables)]
        results = {clip.name: table for clip, table in zip(scene.sequences, tables, strict=True)}
        stages = dict.fromkeys(stage for part in parts for stage in part.seconds)
        return Outcome(
            end_to_end(tables, _lengths(scene)),
            sum(part.frames for part in parts),
            {stage: sum(part.seconds.get(stage, 0.0) for part in parts) for stage in stages},
            frozenset().union(*(part.cached for part in parts)),
            score_across_cameras(scene.truth, results, hota_only, _lengths(scene)) if scene.truth else None,
        )

    def check_files_differ(self, settings: Settings | ResultFolder) -> None:
        self.cameras.check_files_differ(settings)

    def fingerprint(self, key: str, settings: Settings) -> str:
        scene = self._scene(key)
        placements = Placement.of(scene.sequences, settings.homographies, settings.offsets).values()
        places = [(one.offset, [file_digest(file) for file in one.files]) for one in placements]
        return digest(places, [self.cameras.fingerprint(camera, settings) for camera in self.cameras.members(scene)])

    def _scene(self, key: str) -> DataSet:
        return next(one for one in self.cameras.sets if one.name == self.set_of[key])

    def _linked(self, clips: list[Clip], settings: Settings) -> list[Outcome]:
        """Each camera's tracks, with the times of the scene's own stages in the first."""
        replays: dict[str, Replay] = {}

        def replay(run: Run) -> None:
            assert self.cache is not None
            replays[run.sequence.name] = Replay(self.cache)
            replays[run.sequence.name].prepare(run)

        scene = SceneRun(clips, settings, replay if self.cache else None)
        stopwatches = [Stopwatch() for _ in clips]
        stopwatches[0].watch(scene.tracker)
        for run, stopwatch in zip(scene.cameras, stopwatches, strict=True):
            stopwatch.watch(run.tracker)
            run.found = {}  # the detector's time is to be that of one pass
        rows: dict[str, list] = {clip.name: [] for clip in clips}
        with stopwatches[0].listening():
            for frames, tracks in scene.moments():
                for name, frame in frames.items():
                    rows[name].append((frame.number, tracks[name]))
        outcomes = []
        for run, stopwatch in zip(scene.cameras, stopwatches, strict=True):
            name, used = run.sequence.name, replays.get(run.sequence.name)
            table = BoxTable.from_tracks(
                rows[name], class_names=run.tracker.class_names, source=f"the tracks of {name}"
            )
            seconds = used.with_recorded_times(stopwatch.seconds, run) if used else dict(stopwatch.seconds)
            outcomes.append(Outcome(table, run.count, seconds, frozenset(used.reused if used else ())))
        return outcomes


def _lengths(scene: DataSet) -> list[int]:
    labels = scene.truth.sequences if scene.truth else {}
    return [max(one.length or 0, labels[one.name].labels.last_frame if labels else 0) for one in scene.sequences]


def _as_one_sequence(scene: DataSet) -> DataSet:
    first, truth = scene.sequences[0], scene.truth
    if truth and (unlabelled := [clip.name for clip in scene.sequences if clip.name not in truth.sequences]):
        raise InputError(f"{scene.name}: scoring across cameras needs labels for each, and {unlabelled[0]} has none")
    lengths = _lengths(scene)
    if truth:
        labels = labels_end_to_end([truth.sequences[clip.name] for clip in scene.sequences], lengths)
        truth = Truth(truth.protocol, {scene.name: labels})
    return DataSet(scene.name, [Clip(scene.name, first.origin, first.fps, sum(lengths), first.size)], truth)
