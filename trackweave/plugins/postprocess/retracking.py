"""Tracking a recording several times, and keeping what most runs agree on."""

from functools import cached_property
from itertools import cycle, islice

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.trajectories import Trajectories
from trackweave.core.errors import InputError
from trackweave.core.recipe.resolve import Recipe, load_recipe
from trackweave.core.runtime.kinds import Postprocess
from trackweave.core.runtime.parameters import Duration, param
from trackweave.core.runtime.tracker import Tracker
from trackweave.plugins.postprocess.consensus import UNTRACKED, consensus
from trackweave.plugins.postprocess.detection_log import DetectionLog
from trackweave.plugins.postprocess.paths import CLASS, DETECTION, ID, Paths, most_common

# For each pair of runs, one forwards and one backwards: the factor on the frame rate that the tracker is told, and the
# share of the frames whose detections it is not shown. They change the input alone, so they suit any recipe.
VARIATIONS = ((1, 0), (2, 0.3), (0.5, 0.3), (1, 0.3), (2, 0), (1.4, 0.3), (0.7, 0.3), (0.5, 0), (1, 0.3), (1, 0.15))
_ONE_DIRECTION = 0.45  # of the runs: a track's weak first boxes are only found by those that come to them last
_GOOD_SHARE, _GOOD_SECONDS = 0.2, 0.5  # either is a good part of a track
_STILL = np.eye(2, 3)
_AFTER_TRACKING = ("postprocess", "analysis")


class Retrack(Postprocess):
    """Tracks the detections again, backwards as well as forwards, and keeps the identities that most runs agree on.

    Each run is the recipe itself, without images, and slightly disturbed, so that close calls fall both ways.
    """

    runs: int = param(20, "How many runs vote, the first one included.", ge=1, le=64, search=[6, 12, 20, 32])
    min_agreement: float = param(
        0.2, "Join pieces if, on average, this share of the runs gives them one id.", gt=0, le=1, search=(0.05, 0.5)
    )
    min_reported: float = param(
        0.8, "Keep the tracks of which this share of the runs reports a good part.", ge=0, le=1, search=(0.4, 1.0)
    )
    max_lead: Duration = param("0.3s", "How far a track may reach beyond the rows that the first run gave it.")

    def observe(self, frame: Frame) -> None:
        if not self.state:
            self.state.update(log=DetectionLog(), had_images=False)
            parts = [part.plugin for spec in self._tracking_recipe.stages.values() for part in (spec, *spec.costs)]
            self._fields = {field for plugin in parts for field in (*plugin.needs_fields, plugin.stand_in)}
            self._cameras = {spec.name for spec in self.recipe.of_kind("camera")}
        self.state["had_images"] |= frame.image is not None
        # A camera that found no motion says more than no camera, and must not be asked again.
        is_still = frame.warp is None and not self._cameras.isdisjoint(frame.running)
        self.state["log"].add(frame, _STILL if is_still else frame.warp, self._fields)

    def process(self, trajectories: Trajectories) -> Trajectories:
        log = self.state.get("log")
        if log is None or not (trajectories.rows[:, DETECTION] >= 0).any() or self._matched_by_pixels(log):
            return trajectories
        paths = Paths(trajectories)
        is_detected = paths.rows[:, DETECTION] >= 0
        own = log.find(paths.frames[is_detected], paths.rows[is_detected, DETECTION])
        votes, shown, rows = self._vote(log, own, paths.rows[is_detected])
        support = _support(votes, shown)
        kept = np.flatnonzero(support >= _ONE_DIRECTION)
        if not len(kept):
            return trajectories.select(kept)
        rows[:, ID], rows[:, DETECTION] = UNTRACKED, log.table[:, -1]
        groups = consensus(votes[kept], log.frames[kept], self.min_agreement)
        is_confirmed = self._is_confirmed(votes[kept], shown[kept], log.frames[kept], groups)
        rows[kept, ID] = np.where(is_confirmed, groups, UNTRACKED)
        rows[kept, CLASS] = most_common(rows[kept, CLASS], groups)

        # A row without a detection goes with the last one of its track that had one.
        predicted = np.flatnonzero(~is_detected & (is_detected.cumsum() > 0))
        extra = paths.rows[predicted]
        extra[:, [ID, CLASS]] = rows[own[is_detected.cumsum()[predicted] - 1]][:, [ID, CLASS]]
        kept = kept[np.argsort(-support[kept], kind="stable")]
        frames, rows = np.append(log.frames[kept], paths.frames[predicted]), np.vstack([rows[kept], extra])
        _, first = np.unique(rows[:, ID] * (trajectories.length + 1) + frames, return_index=True)
        first = first[rows[first, ID] != UNTRACKED]
        return trajectories.with_rows(frames[first], rows[first])

    def _vote(self, log: DetectionLog, own: np.ndarray, own_rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each detection's id in each run, whether that run was shown it, and the first row that any run gave it."""
        votes, rows = np.full((len(log.table), self.runs), UNTRACKED, np.int32), np.zeros((len(log.table), 8))
        votes[own, 0], rows[own] = own_rows[:, ID], own_rows
        has_row, shown = votes[:, 0] != UNTRACKED, np.ones(votes.shape, np.bool_)
        is_first = np.diff(own_rows[:, ID], prepend=np.nan) != 0
        variations = cycle((*variation, backwards) for variation in VARIATIONS for backwards in (False, True))
        for run, (rate, withheld, backwards) in enumerate(islice(variations, 1, self.runs), 1):
            frames_shown = np.random.default_rng(run).random(len(log)) >= withheld
            shown[:, run] = log.for_each_row(frames_shown)
            found, reported = log.track(self._new_tracker(rate), frames_shown, backwards)
            votes[found, run] = reported[:, ID]
            rows[found[~has_row[found]]], has_row[found] = reported[~has_row[found]], True
            # A run has no opinion on what it was not shown, so that gets its vote for the box before.
            last_shown = np.maximum.accumulate(np.where(shown[own, run] | is_first, np.arange(len(own)), 0))
            votes[own, run] = votes[own[last_shown], run]
        return votes, shown, rows

    def _is_confirmed(self, votes: np.ndarray, shown: np.ndarray, frames: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Mask of the boxes to keep. Going backwards, a run finds other clutter, and follows tracks into it."""
        for_it = against_it = np.zeros(groups.max() + 1)
        for ids, mask in zip(votes.T, shown.T, strict=True):
            seen, reported = np.bincount(groups, mask), np.bincount(groups, mask & (ids != UNTRACKED))
            reports = reported > np.minimum(_GOOD_SHARE * seen, _GOOD_SECONDS * self.context.fps)
            for_it, against_it = for_it + reports, against_it + (~reports & (seen > 0))
        lead, in_first_run = self.context.frames(self.max_lead), votes[:, 0] != UNTRACKED
        keys = groups * (frames.max() + lead + 1) + frames
        known = np.sort(keys[in_first_run])
        is_near = known.searchsorted(keys + lead, "right") > known.searchsorted(keys - lead)
        is_new = np.bincount(groups, in_first_run) == 0
        return (for_it / np.maximum(for_it + against_it, 1) >= self.min_reported)[groups] & (is_near | is_new[groups])

    def _matched_by_pixels(self, log: DetectionLog) -> bool:
        """Whether the first run saw more than the log holds. Runs without images would fail, or wrongly outvote it."""
        tracker, given = self._new_tracker(), {"detections": True, "warp": True, "fields": log.field_names}
        try:
            tracker.working_stages(**given)
        except InputError:
            return True
        return self.state["had_images"] and tracker.uses_image(**given)

    def _new_tracker(self, rate: float = 1.0) -> Tracker:
        fps, folder = self.context.fps * rate, self.context.folder
        tracker = Tracker(self._tracking_recipe, fps=fps, folder=folder, class_names=self.class_names, offline=True)
        tracker.advised = True
        return tracker

    @cached_property
    def _tracking_recipe(self) -> Recipe:
        """The recipe up to its lifecycle, for detections that have been checked and rescaled already."""
        stages = self.recipe.stages.items()
        tracking = {name: spec.to_dict() for name, spec in stages if spec.kind not in _AFTER_TRACKING}
        return load_recipe(self.recipe.to_dict() | {"stages": tracking, "score_range": (0, 1)})


def _support(votes: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """The share of the runs that report each detection, among those that saw it. Both directions weigh the same."""
    reported, directions = (votes != UNTRACKED) & shown, range(min(votes.shape[1], 2))
    return np.mean([reported[:, first::2].sum(axis=1) / shown[:, first::2].sum(axis=1) for first in directions], axis=0)
