"""Joining the pieces of one object's track."""

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.geometry import area, box_at, centre
from trackweave.core.data.trajectories import Trajectories
from trackweave.core.runtime.compiled import helper, kernel, pack
from trackweave.core.runtime.kinds import Postprocess
from trackweave.core.runtime.parameters import Duration, param
from trackweave.plugins.postprocess.appearance_samples import AppearanceSamples
from trackweave.plugins.postprocess.paths import CLASS, Paths
from trackweave.plugins.postprocess.successions import joined, successions, velocities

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
    max_distance: float | None = param(
        0.6,
        "Pieces that differ more in appearance stay apart; closer ones may miss by more. Null goes by motion alone.",
        gt=0,
        search=(0.3, 0.9),
    )
    look_every: Duration = param("0.3s", "How often to describe each track.")

    def observe(self, frame: Frame) -> None:
        appearance = self.inputs.get("appearance")
        if self.max_distance and appearance is not None and appearance.name in frame.running:
            every = max(int(self.context.frames(self.look_every)), 1)
            self.state.setdefault("samples", AppearanceSamples()).collect(frame, appearance, every)

    def process(self, trajectories: Trajectories) -> Trajectories:
        paths = Paths(trajectories)
        samples = self.state.get("samples")
        pairs, costs = self._candidates(paths, _ALIKE_REACH if samples else 1.0)
        if samples and self.max_distance:
            similarity = 1 - samples.distances(paths, pairs) / self.max_distance
            costs /= np.where(np.isnan(similarity), 1, (2 * _ALIKE_REACH * similarity).clip(1, _ALIKE_REACH))
            costs[similarity <= 0] = 1
        return trajectories.with_rows(paths.frames, joined(paths, pairs, 1 - costs))

    def _candidates(self, paths: Paths, reach: float) -> tuple[np.ndarray, np.ndarray]:
        """(K, 2) earlier and later tracks, and how badly they fit: 1 is the limit for motion alone."""
        speeds, longest = velocities(paths, self.context.fps), self.context.frames(self.max_gap)
        rules = pack(
            offset=self.max_offset,
            offset_per_frame=self.offset_per_second / self.context.fps,
            log_resize=float(np.log(self.max_resize)),
            reversal=np.inf if self.max_reversal is None else self.max_reversal / self.context.fps,
        )
        # A pair that fits has each piece miss the other by less than twice the limit on their mean.
        widest = 2 * reach * (self.max_offset + self.offset_per_second * (longest + 1) / self.context.fps)
        found = [np.empty((0, 3))]
        for pairs, boxes in successions(paths, speeds, longest, widest):
            costs = _misfits(
                paths.rows, paths.times, speeds, paths.last[pairs[:, 0]], paths.first[pairs[:, 1]], boxes, rules
            )
            found.append(np.column_stack([pairs, costs])[costs < reach])
        fits = np.concatenate(found)
        fits = fits[np.lexsort((fits[:, 1], paths.frames[paths.first[fits[:, 1].astype(np.int64)]], fits[:, 0]))]
        return fits[:, :2].astype(np.int64), fits[:, 2]


@helper
def _turns_back(before: np.ndarray, after: np.ndarray, least_speed: float) -> bool:
    first, second = np.hypot(before[0], before[1]), np.hypot(after[0], after[1])
    return min(first, second) > least_speed and before[0] * after[0] + before[1] * after[1] < -first * second / 2


@kernel
def _misfits(
    rows: np.ndarray, times: np.ndarray, speeds: np.ndarray, ends: np.ndarray, starts: np.ndarray, boxes: np.ndarray,
    settings: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """The cost of each pair of a last and a first row. `boxes` are where the camera has taken the last ones."""
    rules, costs = settings[0], np.full(len(ends), np.inf)
    for pair in range(len(ends)):
        end, start = ends[pair], starts[pair]
        box, other, elapsed = box_at(boxes, pair), box_at(rows, start), times[start] - times[end]
        if rows[start, CLASS] != rows[end, CLASS]:
            continue
        if _turns_back(speeds[end], speeds[start], rules.reversal * np.sqrt(area(box))):
            continue
        (x, y), (other_x, other_y) = centre(box), centre(other)
        height, other_height = box[3] - box[1], other[3] - other[1]
        width, miss = (box[2] - box[0] + other[2] - other[0]) / 2, 0.0
        for side in (end, start):  # the earlier piece runs on, and the later one runs back
            across = (other_x - x - speeds[side, 0] * elapsed) / width
            down = (other_y - y - speeds[side, 1] * elapsed) / ((height + other_height) / 2)
            miss += np.hypot(across, down) / 2
        resize = np.log(other_height / height) / rules.log_resize
        costs[pair] = np.hypot(miss / (rules.offset + rules.offset_per_frame * elapsed), resize)
    return costs
