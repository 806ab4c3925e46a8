"""Camera motion from the motion disentanglement network."""

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.runtime.kinds import Camera
from trackweave.plugins.motion.flow import FlowStage


class FlowCamera(FlowStage, Camera):
    """The camera's share of the motion disentanglement network's flow. It bears long jumps and blur."""

    def estimate(self, frame: Frame) -> np.ndarray | None:
        flow = self.flow(frame)
        return None if flow is None else flow.warp
