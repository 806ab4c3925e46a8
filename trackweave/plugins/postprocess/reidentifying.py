"""Mending identities by appearance: cutting tracks that changed object, and joining the pieces of each object."""

from typing import Any

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.ranges import expand_ranges
from trackweave.core.data.trajectories import Trajectories
from trackweave.core.runtime.kinds import Postprocess
from trackweave.core.runtime.parameters import Duration, param
from trackweave.core.runtime.validation import warn
from trackweave.plugins.memory.separation import Separation
from trackweave.plugins.postprocess.appearance_samples import AppearanceSamples, TrackSamples
from trackweave.plugins.postprocess.cutting import learn_separation, suspect_rows
from trackweave.plugins.postprocess.paths import CLASS, ID, Paths, centred
from trackweave.plugins.postprocess.successions import joined, successions, velocities

_PASSES = 2  # tracks that changed object teach that appearance proves little, so it learns again from the mended ones
_WINDOW = 12  # samples that describe either end of a piece
_REACH = 3.0  # box sizes: beyond this, where a piece starts says next to nothing
_MISS, _MISS_PER_SECOND, _RESIZE = 0.3, 0.6, 0.25  # usual errors, in box sizes and in the log of the height
_TAILS = 3.0  # the power at which the odds fall with the error
_SURE = 2.5  # nats for a piece that goes on at once, just where another ended
_NEWCOMERS = 2  # a new object is taken to be as likely as this many of those that have gone


class Reidentify(Postprocess):
    """Cuts tracks where they changed object, and joins each object's pieces, by appearance and motion together.

    It first learns how well the appearance stage tells this recording's objects apart. If it does not, nothing changes.
    """

    wants = ("appearance",)

    look_every: Duration = param("0.2s", "How often to describe each track.")
    max_gap: Duration = param("4s", "The longest gap over which motion counts.", search=["2s", "4s", "8s"])
    loyalty: float = param(
        0.5, "The evidence, in nats, that a track as it stands is one object, beyond its motion.", search=(0.0, 5.0)
    )
    remember: int = param(
        200, "An object may come back anywhere, at any time, until this many others have gone after it.", ge=0, le=10000
    )

    def observe(self, frame: Frame) -> None:
        appearance = self.inputs.get("appearance")
        if appearance is not None and appearance.name in frame.running:
            every = max(int(self.context.frames(self.look_every)), 1)
            self.state.setdefault("samples", AppearanceSamples()).collect(frame, appearance, every)
        elif frame.image is not None:
            self.state["had_images"] = True

    def process(self, trajectories: Trajectories) -> Trajectories:
        if not (samples := self.state.get("samples")):
            self._say_why_idle()
            return trajectories
        for _ in range(_PASSES):
            paths = Paths(trajectories)
            along = samples.along(paths)
            separation = learn_separation(paths, along)
            if not separation.separates:
                self.state.setdefault("separation", separation)
                break
            self.state["separation"] = separation
            trajectories = self._mend(trajectories, paths, along, separation)
        return trajectories

    def _mend(
        self, trajectories: Trajectories, paths: Paths, along: TrackSamples, separation: Separation
    ) -> Trajectories:
        is_first = ~paths.continues
        is_first[suspect_rows(paths, along, separation)] = True
        paths.rows[:, ID] = is_first.cumsum()
        pieces = Paths(trajectories.with_rows(paths.frames, paths.rows))
        rows = self._join(pieces, *self._neighbours(pieces, paths.continues), separation)
        pieces = Paths(trajectories.with_rows(pieces.frames, rows))
        return trajectories.with_rows(pieces.frames, self._join(pieces, *self._returns(pieces), separation))

    def _say_why_idle(self) -> None:
        """The tracker itself speaks of an extra that is not installed."""
        if "appearance" not in self.inputs:
            warn(f"stage '{self.name}' does nothing, as the recipe has no appearance stage.")
        elif not self.state.keys() & {"samples", "had_images"}:
            warn(
                f"recipe '{self.recipe.name}' got no images or embeddings, so it went by the boxes alone. "
                f"If there are none to give, set {self.name}=null to silence this."
            )

    def _join(self, pieces: Paths, pairs: np.ndarray, odds: np.ndarray, separation: Separation) -> np.ndarray:
        """The rows, with the best set of those links that appearance and their own log odds together favour."""
        alike = pieces.rows[pieces.last[pairs[:, 0]], CLASS] == pieces.rows[pieces.first[pairs[:, 1]], CLASS]
        pairs, odds, samples = pairs[alike], odds[alike], self.state["samples"].along(pieces)
        starts, stops = (samples.tracks.searchsorted(np.arange(len(pieces.first)), side) for side in ("left", "right"))
        ends = np.column_stack([np.maximum(starts, stops - _WINDOW), stops])
        beginnings = np.column_stack([starts, np.minimum(stops, starts + _WINDOW)])
        evidence = separation.evidence(*samples.compare(ends[pairs[:, 0]], beginnings[pairs[:, 1]]))
        return joined(pieces, pairs, odds + evidence)

    def _neighbours(self, pieces: Paths, continued: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of pieces that follow each other closely or were one track, and the log odds that motion gives them."""
        speeds, cut = velocities(pieces, self.context.fps), np.flatnonzero(continued[pieces.first])
        all_pairs, all_odds = [np.column_stack([cut - 1, cut])], [np.full(len(cut), self.loyalty)]
        for pairs, boxes in successions(pieces, speeds, self.context.frames(self.max_gap), _REACH):
            ends, starts = pieces.last[pairs[:, 0]], pieces.first[pairs[:, 1]]
            seconds = (pieces.times[starts] - pieces.times[ends]) / self.context.fps
            speed = (speeds[ends] + speeds[starts]) / 2 * self.context.fps
            odds = _motion_odds(centred(boxes), centred(pieces.rows[starts]), speed, seconds)
            all_pairs.append(pairs)
            all_odds.append(odds + self.loyalty * ((starts == ends + 1) & continued[starts]))
        return np.concatenate(all_pairs), np.concatenate(all_odds)

    def _returns(self, pieces: Paths) -> tuple[np.ndarray, np.ndarray]:
        """Each piece with those that ended last before it. The more there are, the less likely is each."""
        by_end, by_start = (pieces.frames[rows].argsort(kind="stable") for rows in (pieces.last, pieces.first))
        ended = pieces.frames[pieces.last[by_end]].searchsorted(pieces.frames[pieces.first[by_start]])
        counts = np.minimum(ended, self.remember)
        later, earlier = expand_ranges(ended - counts, counts)
        return np.column_stack([by_end[earlier], by_start[later]]), -np.log(counts + _NEWCOMERS)[later]

    def learned(self) -> dict[str, Any]:
        separation = self.state.get("separation")
        return {} if separation is None else {"appearance counts": separation.separates, **separation.summary()}


def _motion_odds(before: np.ndarray, after: np.ndarray, speeds: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """The log odds that centred boxes this many seconds apart are one object, whose speed lasts for about a second."""
    size = np.sqrt((before + after)[:, 2:].prod(axis=1)) / 2
    miss = np.hypot(*((after - before)[:, :2] + speeds * np.expm1(-seconds)[:, None]).T) / size
    spread = _MISS + _MISS_PER_SECOND * seconds
    resize = np.log(after[:, 3] / before[:, 3]) / (_RESIZE * np.sqrt(1 + seconds))
    return _SURE - 2 * np.log(spread / _MISS) - _TAILS * np.log1p((miss / spread) ** 2 + resize**2)
