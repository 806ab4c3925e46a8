"""Motion from the flow of the motion disentanglement network."""

from typing import ClassVar

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.geometry import warp_boxes
from trackweave.core.data.image_bounds import ImageBounds
from trackweave.core.data.table import Column
from trackweave.core.runtime.kinds import Motion
from trackweave.core.runtime.parameters import param
from trackweave.plugins.motion.flow import FlowStage


class FlowMotion(FlowStage, Motion):
    """Moves each box by the learnt optical flow at its middle, so that no jump of the camera loses it.

    The flow under a hidden track belongs to whatever hides it. So a track that was not seen well in the last frame
    coasts: it moves with the camera, and at the speed that it had.
    """

    wants: ClassVar[tuple[str, ...]] = ()

    smoothing: float = param(0.9, "The weight of the past in a track's own speed.", ge=0, lt=1, search=(0.5, 0.95))
    persistence: float = param(0.95, "The share of its speed that a coasting track keeps each frame.", ge=0, le=1)
    min_confidence: float = param(0.7, "A track that is found with no detection and less confidence coasts.")

    def columns(self) -> dict[str, Column]:
        """`step` and `velocity` are the object's own movement, without the camera's."""
        return {"box": Column((4,)), "step": Column((2,)), "velocity": Column((2,)), "coasting": Column((), np.bool_)}

    def predict(self, frame: Frame) -> np.ndarray:
        own, flow, view = frame.tracks[self], self.flow(frame), ImageBounds.of(frame)
        own.step[:] = own.velocity * frame.steps
        own.velocity[own.coasting] *= self.persistence**frame.steps
        if flow is not None:
            followed = ~own.coasting & view.holds(own.box)
            own.step[followed] = flow.of_objects(view.clip(own.box[followed]))
            warp_boxes(flow.warp, own.box)
            if frame.warp is None:
                frame.move_camera(flow.warp)
        elif frame.number > 1:
            self.count("frames without a flow")
        own.box += np.tile(own.step, 2)
        if self.state.get("boxes overhang"):
            return own.box
        return np.where(view.holds(own.box)[:, None], view.clip(own.box), own.box)

    def observe(self, frame: Frame) -> None:
        """Take the observed boxes. Where one is cut off by the image's edge, keep what is known to lie beyond."""
        tracks, own, view = frame.tracks, frame.tracks[self], ImageBounds.of(frame)
        detected = tracks.detections >= 0
        seen = tracks.observed & (detected | (tracks.scores >= self.min_confidence))
        beyond = view.cuts(tracks.last_boxes) & view.overhangs(own.box)
        boxes = np.where(beyond, own.box, tracks.last_boxes)

        moved = seen & ~tracks.born & ~own.coasting
        surprise = (boxes - own.box)[moved]
        velocity = (own.step[moved] + (surprise[:, :2] + surprise[:, 2:]) / 2) / max(frame.steps, 1)
        novelty = np.maximum(1 - self.smoothing, 1 / tracks.hits[moved, None])
        own.velocity[moved] += novelty * (velocity - own.velocity[moved])
        own.box[seen] = boxes[seen]
        own.coasting[:] = ~seen & (frame.detected | own.coasting)
        if view.overhangs(tracks.last_boxes[detected]).any():
            self.state["boxes overhang"] = True  # this detector draws whole objects, so predictions must be whole too
