"""What stages are told of a run when they are asked for advice."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

PLENTY = 50  # detections


@dataclass
class Tally:
    """One round's sums over the frames of a sample."""

    in_range: int = 0
    """Detections with a score that it takes."""
    free_detections: int = 0
    """Those of them that earlier rounds left, in frames where it had tracks."""
    open_tracks: int = 0
    had_untried_pair: bool = False
    """Whether it ever had a pair that no earlier round of that frame had."""
    matches: int = 0


@dataclass
class Evidence:
    """Every run knows the totals. The rest is collected by `trackweave check`."""

    lifecycle: Any
    count: int = 0
    """Valid detections so far."""
    lowest: float = np.inf
    highest: float = -np.inf
    """These two are of the detector's own scores."""
    births: int = 0
    ids: int = 0
    is_final: bool = False
    """Whether the run is over."""
    scores: np.ndarray | None = None
    tallies: dict[str, Tally] = field(default_factory=dict)
    too_fast: float = 0.0
    """The share of objects' evident steps in which the two boxes barely touched, and no track was continued."""

    @property
    def is_plenty(self) -> bool:
        return self.count >= PLENTY
