"""The base of costs that are one compiled loop over the pairs."""

from typing import ClassVar

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.pairs import Pairs
from trackweave.core.runtime.compiled import FrameKernel
from trackweave.core.runtime.kinds import Cost


class CompiledCost(Cost):
    lowest = 0.0
    loop: ClassVar[FrameKernel]
    """Takes (index, track boxes, detections, tracks, settings, clock, costs), and fills `costs`."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "cost" in vars(cls):  # a subclass's own formula must not be bypassed
            cls.fill = Cost.fill  # type: ignore[method-assign]
        cls.recordable = cls.fill is CompiledCost.fill and cls.observe is Cost.observe and cls.run is Cost.run

    def settings(self) -> tuple[float, ...]:
        return ()

    def setup(self) -> None:
        self._settings = np.array(self.settings(), np.float64)

    def cost(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        pairs.check_against(frame.tracks.rows, frame.detections.rows)
        costs = np.empty(len(pairs))
        CompiledCost.fill(self, frame, pairs, costs)
        return costs

    def fill(self, frame: Frame, pairs: Pairs, costs: np.ndarray) -> None:
        frame.compute(
            self.loop.call, pairs.index, pairs.track_table, pairs.detection_table, frame.tracks.rows, self._settings,
            frame.clock, costs,
        )  # fmt: skip
