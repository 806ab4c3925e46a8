"""The cost that gives appearance the weight that it has earned."""

from typing import ClassVar

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.pairs import Pairs
from trackweave.core.runtime.kinds import Cost
from trackweave.core.runtime.parameters import param
from trackweave.plugins.costs.likelihood import SPAN, Likelihood

STRONGEST = 6.0  # nats, for or against
WEAKEST = 0.3  # the confidence of a detection that is worth describing


class AppearanceEvidence(Cost):
    """What a detection's looks say about its being the track's next, as the `profile` memory has learned to read them.

    It is a share of the pair's `likelihood`, so that in a product with that cost the evidence of both adds up: below 0
    speaks for the pair. It is 0 where the embedder separates nothing, and where motion alone settles the match.
    """

    needs = ("appearance", "memory", "motion")
    requires: ClassVar[dict[str, str]] = {"memory": "profile"}
    lowest = -STRONGEST

    margin: float = param(
        12.0,
        "Describe a detection unless motion prefers one track, which is in sight, by this many nats to any other match "
        "and to none.",
        ge=0,
        search=(4.0, 20.0),
    )

    def setup(self) -> None:
        self._likelihood = Likelihood()
        self._likelihood.context, self._likelihood.inputs = self.context, self.inputs
        self._likelihood.setup()

    def cost(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        memory, costs = self.inputs["memory"], np.zeros(len(pairs))
        if memory.is_empty or not memory.separation.separates:
            return costs
        nats = SPAN * (1 - self._likelihood.cost(frame, pairs))
        (rows,) = (nats > 0).nonzero()
        doubtful = np.unique(self._doubtful_detections(frame, pairs.index[rows], nats[rows]))
        if len(doubtful):
            rows = rows[np.isin(pairs.detections[rows], doubtful[memory.is_in_view(frame, doubtful)])]
        if len(doubtful) and len(rows):
            evidence = memory.evidence(frame, pairs.index[rows]).clip(-STRONGEST, STRONGEST)
            costs[rows] = np.minimum(0 - evidence / np.maximum(nats[rows], 1), 1)
        return costs

    def _doubtful_detections(self, frame: Frame, index: np.ndarray, nats: np.ndarray) -> np.ndarray:
        tracks, detections = index.T
        is_close = nats > np.maximum(_best_of(tracks, nats), _best_of(detections, nats)) - self.margin
        rivals = np.bincount(tracks, is_close)[tracks] + np.bincount(detections, is_close)[detections] - 2
        is_settled = (rivals == 0) & (nats > self.margin) & (frame.tracks.misses[tracks] == 0)
        return detections[is_close & ~is_settled & (frame.detections.scores[detections] >= WEAKEST)]


def _best_of(owners: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each value, the highest that has the same owner."""
    best = np.zeros(owners.max(initial=0) + 1)
    np.maximum.at(best, owners, values)
    return best[owners]
