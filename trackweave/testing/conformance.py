"""The checks that every stage should pass. In a test: `assert_conforms("my_cost")`."""

import inspect
import tempfile
import traceback
import warnings
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from trackweave.core.errors import MissingExtraError, PluginError, TrackweaveError, TrackweaveWarning
from trackweave.core.runtime.kinds import Appearance
from trackweave.core.runtime.stage import Phase
from trackweave.core.runtime.tracker import Tracker
from trackweave.running.cache.keys import declared_key
from trackweave.testing.audits import audit
from trackweave.testing.fields import FieldMaker, makers_for
from trackweave.testing.footprint import footprint
from trackweave.testing.host import Hosted, hosted, is_for_scenes
from trackweave.testing.promises import faults_of_key, is_truly_separable
from trackweave.testing.scene_checks import SceneChecks
from trackweave.testing.scenes import make_scene
from trackweave.testing.trial import Audit, Outputs, Shot, WatchedTracker, shots_of, tracker_for

LONG_GAP = 60.0  # seconds, after which a lifecycle has usually ended every track
VISIT_FRAMES = 4  # for which each group of objects stays, in the check of bounded state
MOST_VISITS = 512  # so a buffer of up to 1,000 frames counts as bounded


class Verdict(NamedTuple):
    check: str
    result: Literal["passed", "failed", "skipped"]
    reason: str = ""


class _FailedError(Exception):
    pass


class _SkippedError(Exception):
    pass


class _Subject:
    """What the checks share: a plugin, a scene, and the outputs of one undisturbed run."""

    def __init__(
        self, plugin: Hosted, folder: Path, frames: int, size: tuple[int, int], makers: Mapping[str, FieldMaker]
    ) -> None:
        self.plugin, self.folder = plugin, folder
        scenes = [make_scene("mixed", seed, frames=frames, objects=4 - seed, size=size) for seed in (0, 1)]
        scenes[0].write(folder)
        self.other_folder = scenes[1].write(folder / "other")
        tracker = tracker_for(plugin, folder)
        self.shots, self.other_shots = (shots_of(scene, tracker, plugin.spec.kind, True, makers) for scene in scenes)
        if plugin.spec.base.phase == Phase.PREDICT:  # some of these work only between detections
            self.shots[2::6] = [shot.undetected() for shot in self.shots[2::6]]

    def trial(self, audit: Audit | None = None) -> WatchedTracker:
        return WatchedTracker(self.plugin, tracker_for(self.plugin, self.folder), audit)

    @cached_property
    def first(self) -> tuple[WatchedTracker, list[Outputs]]:
        trial = self.trial()
        return trial, trial.run(self.shots)

    def used_again(self) -> WatchedTracker:
        """The first run's tracker, reset, which saves loading a network again."""
        trial, _ = self.first
        trial.tracker.reset()
        return trial

    def expect_same(self, outputs: list[Outputs], failure: str, start: int = 0) -> None:
        for number, (expected, found) in enumerate(zip(self.first[1][start:], outputs, strict=True), start + 1):
            if len(expected) != len(found) or not all(map(_are_close, expected, found)):
                raise _FailedError(failure.format(f"on frame {number}" if number <= len(self.shots) else "at the end"))

    def skip_if_offline(self, reason: str) -> None:
        if self.plugin.spec.kind == "postprocess":
            raise _SkippedError(reason)


def _are_close(expected: np.ndarray, found: np.ndarray) -> bool:
    return expected.shape == found.shape and np.allclose(expected, found, rtol=1e-5, atol=1e-5, equal_nan=True)


def _with_boxes(shot: Shot, boxes: Any) -> Shot:
    """The shot with other boxes, unless the plugin finds its own."""
    if shot.detections is None:
        return shot
    rows = np.column_stack([np.reshape(boxes, (-1, 4)), np.full(len(boxes), 0.9), np.zeros(len(boxes))])
    embeddings = None if shot.embeddings is None else np.eye(len(rows), shot.embeddings.shape[1])
    return shot._replace(detections=rows, embeddings=embeddings)


def _in_sequence(shots: list[Shot], start: float = 0.0) -> list[Shot]:
    return [shot._replace(timestamp=start + index / 30) for index, shot in enumerate(shots)]


def _shapes(subject: _Subject) -> None:
    usual = subject.shots[0]
    half_out, outside, tiny = [-20, 10, 30, 60], [5000, 10, 5050, 60], [40, 40, 41, 41]
    unusual = [
        _with_boxes(usual, boxes) for boxes in ([half_out], [half_out, outside, tiny], [tiny, outside, half_out])
    ]
    if usual.image is not None:
        unusual.append(usual._replace(image=usual.image[:-7, :-13]))
    trial = subject.trial(audit)
    trial.run(_in_sequence([*subject.shots, *unusual, usual]))
    if not trial.calls:
        raise _FailedError("the stage was never called. Add one that reads it, as with --set association.costs=NAME")
    if trial.tracker.counts["invalid detections"]:
        raise _FailedError("it detects boxes that have no area or are not finite")


def _empty_frames(subject: _Subject) -> None:
    usual = subject.shots[:2]
    empty = _with_boxes(usual[0], [])._replace(image=None if usual[0].image is None else usual[0].image * 0)
    undetected = usual[-1].undetected()
    before_gap = _in_sequence([empty, undetected, *usual, undetected, empty, usual[-1]])
    trial = subject.trial()
    trial.run([*before_gap, *_in_sequence([empty, *usual], LONG_GAP)])
    trial.tracker.reset()
    trial.run([empty])


def _untouched_inputs(subject: _Subject) -> None:
    if changed := subject.first[0].changed:
        raise _FailedError(f"{'; '.join(sorted(changed))}. Work on a copy.")


def _determinism(subject: _Subject) -> None:
    trial = subject.used_again()
    subject.expect_same(
        subject.trial().run(subject.shots),
        "two runs on the same input differ {}. Seed random numbers, and keep no state in the class or the module.",
    )
    subject.expect_same(
        trial.run(subject.shots), "after reset() the run differs {}. Keep state in self.state or in columns."
    )
    if subject.plugin.spec.plugin.recordable:
        _recording(subject)


def _recording(subject: _Subject) -> None:
    """Only a tracker that nobody watches is recorded."""
    recorded, watched = tracker_for(subject.plugin, subject.folder), subject.trial().tracker
    for number, shot in enumerate(subject.shots, 1):
        if not np.array_equal(recorded.update(**shot.arguments()), watched.update(**shot.arguments())):
            raise _FailedError(
                f"its recording differs on frame {number}. A recordable stage changes nothing outside frame.compute."
            )


def _independent_instances(subject: _Subject) -> None:
    other, trial, outputs = subject.used_again(), subject.trial(), []
    for shot, other_shot in zip(subject.shots, subject.other_shots, strict=True):
        outputs.append(trial.step(shot))
        other.step(other_shot)
    other.finish()
    subject.expect_same(
        outputs + trial.finish(),
        "beside a second tracker the run differs {}. Keep no state in the class or the module.",
    )


def _save_and_resume(subject: _Subject) -> None:
    subject.skip_if_offline("an offline tracker cannot be saved")
    _ = subject.first
    middle, path, trial = len(subject.shots) // 2, subject.folder / "state.npz", subject.trial()
    for shot in subject.shots[:middle]:
        trial.step(shot)
    trial.tracker.save(path)
    subject.expect_same(
        WatchedTracker(subject.plugin, Tracker.load(path)).run(subject.shots[middle:]),
        "after save() and load() the run differs {}. Keep state in self.state or in columns.",
        middle,
    )


def _bounded_state(subject: _Subject) -> None:
    """Groups of objects come and go, until the state is as large after twice as many of them."""
    subject.skip_if_offline("post-processing may keep the whole run")
    trial, sizes = subject.used_again(), [0]
    for visit in range(1, MOST_VISITS + 1):
        for shot in _in_sequence(subject.shots[:VISIT_FRAMES], visit * LONG_GAP):
            if shot.detections is not None:  # a class of their own makes them new objects to any tracker
                shot = shot._replace(
                    detections=np.column_stack([shot.detections[:, :5], shot.detections[:, 5] + visit])
                )
            trial.step(shot)
        if visit.bit_count() == 1:
            sizes.append(footprint(trial.stage) + sum(column.nbytes for column in trial.tracks.export().values()))
            if sizes[-1] <= sizes[-2]:
                return
    raise _FailedError(
        f"its state is still growing after {MOST_VISITS * VISIT_FRAMES:,} frames ({sizes[-2]:,} bytes halfway, then "
        f"{sizes[-1]:,}). Keep what belongs to a track in columns, cap the rest, and let lost tracks end."
    )


def _working_ahead(subject: _Subject) -> None:
    plugin = subject.plugin.spec.plugin
    if not plugin.runs_ahead:
        raise _SkippedError("it does not run ahead")
    promise = "runs_ahead, cache_key and detect_batch promise that it reads neither the tracks nor the clock"
    trial = subject.used_again()
    try:
        outputs = trial.run_ahead(subject.shots, backwards=False)
    except PluginError as error:
        raise _FailedError(f"ahead of the tracker, {error}. {promise}.") from error.__cause__
    subject.expect_same(outputs, f"ahead of the tracker the run differs {{}}. {promise}.")
    if plugin.shareable:
        subject.expect_same(
            subject.used_again().run_ahead(subject.shots, backwards=True),
            "with the frames in another order the run differs {}. A shareable stage keeps nothing between frames.",
        )


def _cache_key(subject: _Subject) -> None:
    trial, elsewhere = (
        subject.trial(),
        WatchedTracker(subject.plugin, tracker_for(subject.plugin, subject.other_folder)),
    )
    for fault in faults_of_key(trial.stage, subject.plugin.spec):
        raise _FailedError(fault)
    if (key := declared_key(trial.stage)) is None:
        raise _SkippedError("it declares none, so it is never cached")
    if key == declared_key(elsewhere.stage):
        subject.expect_same(
            elsewhere.run(subject.shots),
            "in another sequence's folder its key is the same, but the run differs {}. Put its files in cache_key().",
        )
    stage, shot = subject.first[0].stage, subject.shots[0]
    may_be_split = isinstance(stage, Appearance) and not stage.inputs and stage.is_separable()
    if (
        may_be_split
        and shot.detections is not None
        and not is_truly_separable(stage, shot.image, shot.detections[:, :4])
    ):
        raise _FailedError("a box's description depends on the other boxes, so is_separable() must return False")


CHECKS: dict[str, Callable[[_Subject], None]] = {
    "shapes": _shapes,
    "empty frames": _empty_frames,
    "untouched inputs": _untouched_inputs,
    "determinism": _determinism,
    "independent instances": _independent_instances,
    "save and resume": _save_and_resume,
    "bounded state": _bounded_state,
    "working ahead": _working_ahead,
    "cache key": _cache_key,
}


def check_plugin(
    name: str,
    kind: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    *,
    frames: int = 60,
    size: tuple[int, int] = (320, 180),
    fields: Mapping[str, FieldMaker] | None = None,
) -> list[Verdict]:
    """Run every check on a stage, in a plain tracker. Fewer `frames` and a smaller `size` suit slow networks.

    `fields` makes those that the stage needs, as in `{"speed": lambda boxes, size: np.ones((len(boxes), 2))}`.
    """
    plugin = hosted(name, kind, parameters)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", TrackweaveWarning)  # advice about the scene, not about the plugin
        if is_for_scenes(plugin.spec.kind):
            checks = SceneChecks(plugin, frames).all()
        else:
            subject = _Subject(plugin, Path(folder), max(frames, VISIT_FRAMES), size, makers_for(plugin.recipe, fields))
            checks = {check: partial(run, subject) for check, run in CHECKS.items()}
        verdicts = [_verdict(check, run, plugin) for check, run in checks.items()]
    first_with = {verdict.reason: verdict.check for verdict in reversed(verdicts) if verdict.reason}
    return [
        Verdict(check, result, reason if first_with.get(reason, check) == check else f"as for {first_with[reason]}")
        for check, result, reason in verdicts
    ]


def assert_conforms(
    name: str, kind: str | None = None, parameters: Mapping[str, Any] | None = None, **scene: Any
) -> None:
    """Fail a test, with every reason, unless the stage passes `check_plugin`."""
    __tracebackhide__ = True
    if failed := [verdict for verdict in check_plugin(name, kind, parameters, **scene) if verdict.result == "failed"]:
        raise AssertionError("\n".join([f"'{name}' fails:", *(f"{check}: {reason}" for check, _, reason in failed)]))


def _verdict(check: str, run: Callable[[], None], plugin: Hosted) -> Verdict:
    try:
        run()
    except MissingExtraError:
        raise
    except _SkippedError as reason:
        return Verdict(check, "skipped", str(reason))
    except (_FailedError, TrackweaveError) as error:
        return Verdict(check, "failed", f"{error}{_line_of(error.__cause__, plugin.spec.plugin)}")
    return Verdict(check, "passed")


def _line_of(error: BaseException | None, plugin: type) -> str:
    """Where in the plugin's own file an exception came from."""
    file = getattr(inspect.getmodule(plugin), "__file__", None)
    steps = traceback.extract_tb(error.__traceback__ if error else None)
    lines = [step.lineno for step in steps if step.filename == file]
    return f" ({file}, line {lines[-1]})" if lines else ""
