"""When an error that many tracks share counts as the camera's motion. Both Kalman stages ask."""

from typing import Any

import numpy as np

from trackweave.core.data.table import RECENT
from trackweave.core.runtime.compiled import helper


@helper
def is_witness(track: Any) -> bool:
    """Whether the track is settled, and was found in this frame and the one before."""
    return track.observed and track.hits >= RECENT and track.misses == 0


@helper
def trusted_mean(dx: float, dy: float, weights: float, squares: float) -> tuple[float, float]:
    """The mean of weighted sums of errors, shrunk towards zero when few tracks vouch for it.

    `weights` is the sum of the weights, and `squares` that of their squares.
    """
    if not 0 < squares < np.inf:
        return 0.0, 0.0
    witnesses = weights**2 / squares
    trust = (witnesses - 1) / (witnesses + 1) / weights
    return trust * dx, trust * dy
