"""Describes a box by a grid of patches."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from trackweave.core.data.descriptions import Descriptions
from trackweave.core.data.frame import Frame
from trackweave.core.runtime.kinds import Appearance
from trackweave.core.runtime.parameters import param
from trackweave.models.reid.calibration import Distances
from trackweave.models.sharing import in_batch, shared

if TYPE_CHECKING:
    from torch import Tensor

TYPICAL_DISTANCES = Distances(same=0.37, different=0.66)  # of pedestrians a second apart, with the shipped weights


class Patches(Appearance):
    """A grid of vectors for each box, ROI-aligned from the backbone's features, so that parts can be matched alone."""

    needs: ClassVar[tuple[str, ...]] = ("backbone",)
    stand_in = None
    extra = "models"

    weights: str = param("detracker", "DETracker weights, which `pan` and `pmn` use too: a name or a file.", path=True)
    cells: int = param(6, "n: a box has n × n patches.", ge=2, le=16)

    def load(self) -> None:
        from trackweave.models.cuda_graphs import Replayed
        from trackweave.models.detracker.boxes import grid_places
        from trackweave.models.detracker.wiring import heads_on

        heads = self.heads = heads_on(self.inputs["backbone"], self.weights)
        self._embed = shared((Patches, heads), lambda: Replayed(lambda *maps: [heads.patch_field(maps).contiguous()]))
        self._positions = grid_places(self.cells, 1.0, "cpu").numpy() + 0.5

    def field(self, frame: Frame) -> "Tensor":
        """This frame's map of patch vectors, computed when it is first asked for."""
        if (key := (self, "field")) not in frame.memo:
            (frame.memo[key],) = in_batch(self._embed, *self.inputs["backbone"].features(frame).maps)
        return frame.memo[key]

    def on_field(self, frame: Frame, boxes: np.ndarray) -> "Tensor":
        """(N, 4) boxes of the image as (1, N, 4) boxes of `field`."""
        return self.field(frame).new_tensor(self.inputs["backbone"].features(frame).placement.to_input(boxes))[None]

    def off_field(self, frame: Frame, boxes: np.ndarray) -> np.ndarray:
        """The reverse of `on_field`, for an (N, 4) array."""
        return self.inputs["backbone"].features(frame).placement.to_source(boxes)

    def describe(self, frame: Frame, boxes: np.ndarray) -> Descriptions:
        from trackweave.models.detracker.boxes import patches

        vectors = patches(self.field(frame), self.on_field(frame, boxes), self.cells).cpu().numpy()
        in_image = np.square(vectors).sum(axis=2) > 0.5
        return Descriptions(vectors, in_image, np.tile(self._positions, (len(boxes), 1, 1)))

    def standardise(self, frame: Frame, distances: np.ndarray) -> np.ndarray:
        """Put distances on the scale that recipes made for re-identification expect."""
        return TYPICAL_DISTANCES.standardised(distances)
