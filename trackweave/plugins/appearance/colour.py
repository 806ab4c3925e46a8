"""The `colour` stage."""

from typing import ClassVar

import numpy as np

from trackweave.core.data.descriptions import Descriptions
from trackweave.core.data.frame import Frame
from trackweave.core.runtime.compiled import kernel
from trackweave.core.runtime.kinds import Appearance
from trackweave.core.runtime.parameters import param
from trackweave.models.reid.calibration import Distances
from trackweave.models.reid.grid import describe_cells, pool

SAMPLED = (32, 16)  # pixels down and across a box
BANDS = (4, 2)  # the finest cells that are counted apart
BINS = 5  # for brightness, red against green, and yellow against blue
CHROMA_RANGE = 0.3  # of a pixel's brightness; few surfaces are more saturated
DARK = 60.0  # added to the sum of the channels, so that noise in the shadows does not count as colour
TYPICAL_DISTANCES = Distances(same=0.05, different=0.2)


class Colour(Appearance):
    """A histogram of the colours in each box, or in each of its parts. It needs no network."""

    stand_in: ClassVar[str | None] = None

    part_rows: int = param(1, "Describe a box in this many rows of parts.", ge=1, le=BANDS[0])
    part_columns: int = param(1, "And in this many columns.", ge=1, le=BANDS[1])

    def describe(self, frame: Frame, boxes: np.ndarray) -> Descriptions:
        assert frame.image is not None
        counts = np.zeros((len(boxes), *BANDS, BINS, BINS, BINS), np.float32)
        _count_colours(np.ascontiguousarray(frame.image), np.ascontiguousarray(boxes, np.float64), counts)
        cells = pool(counts.reshape(len(boxes), *BANDS, BINS**3), self.part_rows, self.part_columns)
        # The cosine of two histograms' roots is their Bhattacharyya coefficient.
        return describe_cells(np.sqrt(cells), self.part_rows, self.part_columns, boxes, frame.image)

    def standardise(self, frame: Frame, distances: np.ndarray) -> np.ndarray:
        return TYPICAL_DISTANCES.standardised(distances)


@kernel
def _count_colours(image: np.ndarray, boxes: np.ndarray, counts: np.ndarray) -> None:
    """Share each sample among the eight nearest bins. Those near the box's edge, often background, count less."""
    for index in range(len(boxes)):
        x1, y1, x2, y2 = boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3]
        for row in range(SAMPLED[0]):
            for column in range(SAMPLED[1]):
                down, across = (row + 0.5) / SAMPLED[0], (column + 0.5) / SAMPLED[1]
                x, y = x1 + across * (x2 - x1), y1 + down * (y2 - y1)
                if not (0 <= x < image.shape[1] and 0 <= y < image.shape[0]):
                    continue
                pixel = image[int(y), int(x)]
                blue, green, red = np.float64(pixel[0]), np.float64(pixel[1]), np.float64(pixel[2])
                total = blue + green + red
                light, light_share = _bin(np.sqrt(total / 765))
                redness, red_share = _bin(0.5 + (red - green) / (total + DARK) / CHROMA_RANGE)
                yellowness, yellow_share = _bin(0.5 + ((red + green) / 2 - blue) / (total + DARK) / CHROMA_RANGE)
                weight = (across * (1 - across)) ** 2 * down * (1 - down)
                cell = counts[index, int(down * BANDS[0]), int(across * BANDS[1])]
                for i in range(2):
                    for j in range(2):
                        for k in range(2):
                            share = abs(1 - i - light_share) * abs(1 - j - red_share) * abs(1 - k - yellow_share)
                            cell[light + i, redness + j, yellowness + k] += weight * share


@kernel
def _bin(value: float) -> tuple[int, float]:
    """The lower of the two bins round a value from 0 to 1, and the upper one's share."""
    place = min(max(value, 0.0), 1.0) * (BINS - 1)
    lower = min(int(place), BINS - 2)
    return lower, place - lower
