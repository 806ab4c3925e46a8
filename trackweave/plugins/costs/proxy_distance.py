"""The cost that compares appearance."""

from functools import partial

import numpy as np

from trackweave.core.data.descriptions import Descriptions
from trackweave.core.data.frame import Frame
from trackweave.core.data.pairs import Pairs
from trackweave.core.data.table import State
from trackweave.core.errors import InputError
from trackweave.core.runtime.compiled import kernel
from trackweave.core.runtime.kinds import Cost
from trackweave.core.runtime.parameters import param
from trackweave.plugins.costs.overlap import overlaps


class ProxyDistance(Cost):
    """One minus the cosine between a detection and what the memory keeps of a track, from 0 to 2.

    Between sets of vectors, the cosine is the mean of the best that each of the detection's vectors reaches. A pair
    in which either side has no description is left to the round's other costs. The appearance stage puts the
    distances on the standard scale.
    """

    needs = ("appearance", "memory")
    lowest = 0.0
    expensive = True
    may_abstain = True

    doubt_iou: float | None = param(
        None,
        "Spare the embedder: skip a detection that overlaps just one track this much, if that track is not lost and "
        "has no other such detection.",
        gt=0,
        le=1,
    )

    def cost(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        if self.doubt_iou is None:
            return self._distances(frame, pairs)
        costs, doubtful = np.full(len(pairs), np.nan), _in_doubt(frame, pairs, self.doubt_iou)
        costs[doubtful] = self._distances(frame, pairs[doubtful])
        return costs

    def _distances(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        known, appearance = self.inputs["memory"].remembered(frame), self.inputs["appearance"]
        if known is None or not len(pairs):
            return np.full(len(pairs), np.nan)
        raw = distances(known, appearance.of_detections(frame, pairs.detections), pairs.index)
        return appearance.standardise(frame, raw)


def distances(known: Descriptions, seen: Descriptions, index: np.ndarray) -> np.ndarray:
    """The distance from `known[t]` to `seen[d]` for each row (t, d) of `index`, or NaN."""
    if known.vectors.shape[2] != seen.vectors.shape[2]:
        raise InputError(
            f"tracks were described by {known.vectors.shape[2]} values each, and this frame's detections by "
            f"{seen.vectors.shape[2]}. Pass embeddings on every frame or on none."
        )
    parts = map(np.ascontiguousarray, (known.vectors, known.valid, seen.vectors, seen.valid))
    return _mean_least_distances(index, *parts)


@partial(kernel, fastmath={"reassoc", "contract"})  # lets the dot product use vector instructions
def _mean_least_distances(
    index: np.ndarray, known: np.ndarray, known_valid: np.ndarray, seen: np.ndarray, seen_valid: np.ndarray
) -> np.ndarray:
    result = np.empty(len(index))
    for pair in range(len(index)):
        track, detection = index[pair, 0], index[pair, 1]
        total, count = 0.0, 0
        for place in range(seen.shape[1]):
            least = np.inf
            for slot in range(known.shape[1] if seen_valid[detection, place] else 0):
                if known_valid[track, slot]:
                    cosine = np.float32(0)
                    for value in range(known.shape[2]):
                        cosine += known[track, slot, value] * seen[detection, place, value]
                    least = min(least, 1.0 - float(cosine))
            if least < np.inf:
                total, count = total + max(least, 0.0), count + 1
        result[pair] = total / count if count else np.nan
    return result


def _in_doubt(frame: Frame, pairs: Pairs, least_iou: float) -> np.ndarray:
    """Mask of the pairs whose detection overlap alone does not settle."""
    tracks, detections = pairs.index[overlaps(pairs) >= least_iou].T
    alone = (np.bincount(tracks)[tracks] == 1) & (np.bincount(detections)[detections] == 1)
    settled = np.zeros(len(frame.detections), bool)
    settled[detections[alone & (frame.tracks.states[tracks] != State.LOST)]] = True
    return ~settled[pairs.detections]
