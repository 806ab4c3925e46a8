"""Dropping tracks that were probably never an object."""

import numpy as np

from trackweave.core.data.detections import SCORE_TOLERANCE
from trackweave.core.data.trajectories import Trajectories
from trackweave.core.runtime.kinds import Postprocess
from trackweave.core.runtime.parameters import Duration, param
from trackweave.plugins.postprocess.paths import SCORE, Paths


class DropShort(Postprocess):
    """Removes tracks that have few rows, or never a confident one."""

    min_length: Duration = param("0.2s", "Keep tracks with rows for this long.", search=["0.1s", "0.2s", "0.5s", "1s"])
    min_score: float = param(0.0, "Keep tracks whose best score reaches this.", search=(0.0, 0.9))

    def process(self, trajectories: Trajectories) -> Trajectories:
        paths = Paths(trajectories)
        is_long = paths.sizes >= min(self.context.frames(self.min_length), trajectories.length)
        is_sure = np.maximum.reduceat(paths.rows[:, SCORE], paths.first) >= self.min_score - SCORE_TOLERANCE
        kept = np.repeat(is_long & (is_sure | (not self.min_score)), paths.sizes)
        return trajectories.with_rows(paths.frames[kept], paths.rows[kept])
