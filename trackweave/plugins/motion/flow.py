"""The flow between successive frames, for the stages that read it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.runtime.parameters import param
from trackweave.core.runtime.stage import Stage
from trackweave.models.sharing import in_batch, shared

if TYPE_CHECKING:
    from torch import Tensor

    from trackweave.models.placement import Placement

LEAST_AGREEMENT = 0.1  # the share of the image that must bear the camera's motion out


@dataclass(frozen=True)
class Flow:
    """How the last frame's pixels moved."""

    field: "Tensor"
    """(1, 2, rows, columns), in pixels of the backbone's input."""
    placement: "Placement"
    warp: np.ndarray
    """The camera's share of it, as a (2, 3) warp of the image."""

    def of_objects(self, boxes: np.ndarray) -> np.ndarray:
        """(N, 2): how far the middle of each box moved, less the camera's share. The boxes must lie in the image."""
        from trackweave.models.detracker.flow import FINE, box_flow

        shifts = box_flow(self.field, FINE, self.field.new_tensor(self.placement.to_input(boxes))[None])
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        return centres + shifts[0].cpu().numpy() / self.placement.scale - centres @ self.warp[:, :2].T - self.warp[:, 2]


class FlowStage(Stage):
    """A stage that runs the network. Two with the same weights share one run."""

    needs: ClassVar[tuple[str, ...]] = ("backbone",)
    extra = "models"

    weights: str = param("detracker", "DETracker weights: a name or a file.", path=True)

    def load(self) -> None:
        from trackweave.models.cuda_graphs import Replayed
        from trackweave.models.detracker.wiring import heads_on

        network = heads_on(self.inputs["backbone"], self.weights).flow

        def compare(*embeddings: "Tensor") -> tuple["Tensor", ...]:
            estimate = network(embeddings[:2], embeddings[2:])
            return estimate.levels[-1], estimate.camera.matrix(), estimate.agreement

        self._embed, self._compare = shared(
            (FlowStage, network), lambda: (Replayed(lambda *maps: network.embed(maps)), Replayed(compare))
        )

    def flow(self, frame: Frame) -> Flow | None:
        """None in the first frame, after a change of resolution, and where the two frames have nothing in common."""
        key = (FlowStage, self.inputs["backbone"], self.weights)
        if key not in frame.memo:
            frame.memo[key] = self._estimate(frame)
        flow, kept = frame.memo[key]
        self.state.update(kept)
        return flow

    def _estimate(self, frame: Frame) -> tuple[Flow | None, dict[str, Any]]:
        """The flow, and what must be kept of this frame for the next."""
        import torch

        pyramid = self.inputs["backbone"].features(frame)
        placement = pyramid.placement
        coarse, fine = in_batch(self._embed, *pyramid.maps)
        kept: dict[str, Any] = {"coarse": coarse, "fine": fine, "size": np.array(placement.source)}
        if not np.array_equal(self.state.get("size", ()), kept["size"]):
            return None, kept
        before = (torch.as_tensor(self.state[name], device=fine.device) for name in ("coarse", "fine"))
        field, camera, agreement = in_batch(self._compare, *before, coarse, fine)
        if agreement.item() < LEAST_AGREEMENT:
            return None, kept
        to_input = np.diag([*placement.scale, 1.0])
        to_input[:2, 2] = placement.corner
        warp = np.linalg.solve(to_input, np.vstack([camera[0].cpu().numpy(), [0, 0, 1]]) @ to_input)
        return Flow(field, placement, warp[:2]), kept
