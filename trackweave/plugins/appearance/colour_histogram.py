"""The `colour_histogram` stage."""

from typing import ClassVar

import numpy as np

from trackweave.core.data.descriptions import Descriptions
from trackweave.core.data.frame import Frame
from trackweave.core.runtime.kinds import Appearance
from trackweave.core.runtime.parameters import param
from trackweave.models.reid.calibration import Distances
from trackweave.models.reid.colours import BINS, by_cell, histograms
from trackweave.models.reid.crops import cut_crops, in_image
from trackweave.models.reid.grid import cell_centres, describe_cells, pool

SIZE = (32, 16)  # of a crop
CELLS = (4, 2)  # the finest that are counted apart
TYPICAL_DISTANCES = Distances(same=0.04, different=0.3)  # of pedestrians a second apart

_PLACES = cell_centres(*SIZE)
_ACROSS, _DOWN = (_PLACES * (1 - _PLACES)).T
_WEIGHTS = _ACROSS**2 * _DOWN  # the edges of a box are mostly background
_BINS = np.arange(BINS, dtype=np.float32)[:, None]


class ColourHistogram(Appearance):
    """A histogram of the colours in each box, or in each of its parts. It needs no network."""

    stand_in: ClassVar[str | None] = None

    part_rows: int = param(1, "Describe a box in this many rows of parts.", ge=1, le=CELLS[0])
    part_columns: int = param(1, "And in this many columns.", ge=1, le=CELLS[1])

    def describe(self, frame: Frame, boxes: np.ndarray) -> Descriptions:
        assert frame.image is not None
        pixels = cut_crops(frame.image, boxes, SIZE).transpose(3, 0, 1, 2).astype(np.float32, order="C")
        weights = (_WEIGHTS * in_image(frame.image, boxes, _PLACES)).reshape(len(boxes), *SIZE)
        counts = histograms(by_cell(pixels, *CELLS), by_cell(weights, *CELLS), _BINS)
        grid = self.part_rows, self.part_columns
        # The cosine of two histograms' roots is their Bhattacharyya coefficient.
        return describe_cells(np.sqrt(pool(counts, *grid)), *grid, boxes, frame.image)

    def standardise(self, frame: Frame, distances: np.ndarray) -> np.ndarray:
        return TYPICAL_DISTANCES.standardised(distances)
