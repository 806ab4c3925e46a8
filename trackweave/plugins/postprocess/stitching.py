"""Joining the pieces of one object's track."""

import numpy as np

from trackweave.core.data.assignment import best_assignment
from trackweave.core.data.frame import Frame
from trackweave.core.data.geometry import area, box_at, centre
from trackweave.core.data.trajectories import Trajectories
from trackweave.core.runtime.compiled import helper, kernel, pack
from trackweave.core.runtime.kinds import Postprocess
from trackweave.core.runtime.parameters import Duration, param
from trackweave.plugins.postprocess.appearance_samples import AppearanceSamples
from trackweave.plugins.postprocess.paths import CLASS, ID, Paths, Warps, carried, centred
from trackweave.plugins.postprocess.smoothing import smoothed

_SPEED_SECONDS = 0.3  # how much of a track's end tells its speed
_ALIKE_REACH = 3.0  # pieces that look the same may be this many times further apart


class Stitch(Postprocess):
    """Gives one id to a track that ends and one that starts soon after, where their motion and appearance agree.

    Appearance counts if the recipe has an appearance stage that can run.
    """

    wants = ("appearance",)

    max_gap: Duration = param("2s", "The longest gap to bridge.", search=["1s", "2s", "3s", "5s"])
    max_offset: float = param(
        0.5, "How far each piece may miss the other, in box widths and heights.", gt=0, search=(0.1, 1.5)
    )
    offset_per_second: float = param(0.5, "How much that grows with the gap.", ge=0, search=(0.0, 2.0))
    max_resize: float = param(1.3, "The factor by which their heights may differ.", gt=1, search=(1.1, 2.0))
    max_reversal: float | None = param(
        None,
        "Pieces stay apart if they head in opposite directions, both at more box sizes a second than this, as when "
        "one object leaves the picture and another comes in.",
        ge=0,
    )
    max_distance: float = param(
        0.6, "Pieces that differ more in appearance stay apart; closer ones may miss by more.", gt=0, search=(0.3, 0.9)
    )
    look_every: Duration = param("0.3s", "How often to describe each track.")

    def observe(self, frame: Frame) -> None:
        appearance = self.inputs.get("appearance")
        if appearance is not None and appearance.name in frame.running:
            every = max(int(self.context.frames(self.look_every)), 1)
            self.state.setdefault("samples", AppearanceSamples()).collect(frame, appearance, every)

    def process(self, trajectories: Trajectories) -> Trajectories:
        paths = Paths(trajectories)
        samples = self.state.get("samples")
        pairs, costs = self._candidates(paths, _ALIKE_REACH if samples else 1.0)
        if samples:
            similarity = 1 - samples.distances(paths, pairs) / self.max_distance
            costs /= np.where(np.isnan(similarity), 1, (2 * _ALIKE_REACH * similarity).clip(1, _ALIKE_REACH))
            costs[similarity <= 0] = 1
        chosen = best_assignment(pairs, 1 - costs, len(paths.first), len(paths.first))
        links = pairs[chosen[chosen >= 0]]

        ids = paths.rows[paths.first, ID]
        for earlier, later in links[paths.frames[paths.first[links[:, 0]]].argsort()].tolist():
            ids[later] = ids[earlier]
        paths.rows[:, ID] = np.repeat(ids, paths.sizes)
        return trajectories.with_rows(paths.frames, paths.rows)

    def _candidates(self, paths: Paths, reach: float) -> tuple[np.ndarray, np.ndarray]:
        """(K, 2) earlier and later tracks, and how badly they fit: 1 is the limit for motion alone."""
        steady = centred(paths.rows[:, :4] - paths.camera_drift())[:, :2]
        span = _SPEED_SECONDS * self.context.fps
        _, speeds = smoothed(paths, steady, np.ones(len(steady)), span, speed_variance=span**-2)
        by_start = paths.frames[paths.first].argsort(kind="stable")
        rules = pack(
            max_gap=self.context.frames(self.max_gap),
            offset=self.max_offset,
            offset_per_frame=self.offset_per_second / self.context.fps,
            log_resize=float(np.log(self.max_resize)),
            reversal=np.inf if self.max_reversal is None else self.max_reversal / self.context.fps,
            reach=reach,
        )
        found = _fits(
            paths.rows, paths.frames, paths.times, speeds.copy(), paths.last, paths.first[by_start], paths.warps, rules
        )
        return np.column_stack([found[:, 0].astype(np.int64), by_start[found[:, 1].astype(np.int64)]]), found[:, 2]


@helper
def _turns_back(before: np.ndarray, after: np.ndarray, least_speed: float) -> bool:
    first, second = np.hypot(before[0], before[1]), np.hypot(after[0], after[1])
    return min(first, second) > least_speed and before[0] * after[0] + before[1] * after[1] < -first * second / 2


@kernel
def _fits(
    rows: np.ndarray, frames: np.ndarray, times: np.ndarray, speeds: np.ndarray, ends: np.ndarray, starts: np.ndarray,
    warps: Warps, settings: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Rows of (index in `ends`, index in `starts`, cost). `starts` are in time order, so only a window is searched."""
    rules, start_frames = settings[0], frames[starts]
    found, count = np.empty((16, 3)), 0
    for track, end in enumerate(ends):
        box, frame = box_at(rows, end), frames[end]
        for place in range(np.searchsorted(start_frames, frame + 1), len(starts)):
            start = starts[place]
            elapsed = times[start] - times[end]
            if elapsed - 1 > rules.max_gap:
                break
            if frames[start] > frame:
                box, frame = carried(box, frame, frames[start], warps), frames[start]
            if rows[start, CLASS] != rows[end, CLASS]:
                continue
            other = box_at(rows, start)
            (x, y), (other_x, other_y) = centre(box), centre(other)
            height, other_height = box[3] - box[1], other[3] - other[1]
            if _turns_back(speeds[end], speeds[start], rules.reversal * np.sqrt(area(box))):
                continue
            width, miss = (box[2] - box[0] + other[2] - other[0]) / 2, 0.0
            for side in (end, start):  # the earlier piece runs on, and the later one runs back
                across = (other_x - x - speeds[side, 0] * elapsed) / width
                down = (other_y - y - speeds[side, 1] * elapsed) / ((height + other_height) / 2)
                miss += np.hypot(across, down) / 2
            resize = np.log(other_height / height) / rules.log_resize
            cost = np.hypot(miss / (rules.offset + rules.offset_per_frame * elapsed), resize)
            if cost < rules.reach:
                if count == len(found):
                    found = np.concatenate((found, found))
                found[count, 0], found[count, 1], found[count, 2] = track, place, cost
                count += 1
    return found[:count]
