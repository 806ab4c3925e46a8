"""The cost that compares looks."""

from itertools import pairwise

import numpy as np

from trackweave.core.descriptions import Descriptions
from trackweave.core.errors import InputError
from trackweave.core.frame import Frame
from trackweave.core.kinds import Cost
from trackweave.core.pairs import Pairs
from trackweave.core.parameters import param
from trackweave.core.table import State
from trackweave.plugins.association.overlap_costs import iou_costs

# Tracks are compared a block at a time, each with its own candidates, so that a crowd costs what its pairs do.
_TRACKS_PER_BLOCK, _VECTORS_PER_BLOCK = 128, 1024


class ProxyDistance(Cost):
    """One minus the cosine between a detection and what the memory keeps of a track, from 0 to 2.

    Between sets of vectors, the cosine is the mean of the best that each of the detection's vectors reaches. A pair
    in which either side has no description is left to the round's other costs. An appearance stage with a method
    `standardise(frame, distances)` gets to put the distances on the standard scale.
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
        costs = np.full(len(pairs), np.nan)
        known, appearance = self.inputs["memory"].remembered(frame), self.inputs["appearance"]
        if known is None:
            return costs
        judged = slice(None) if self.doubt_iou is None else _in_doubt(frame, pairs, self.doubt_iou)
        tracks, detections = pairs.tracks[judged], pairs.detections[judged]
        if len(tracks):
            seen = appearance.of_detections(frame, detections)
            raw = distances(known, seen, tracks, detections)
            costs[judged] = appearance.standardise(frame, raw) if hasattr(appearance, "standardise") else raw
        return costs


def distances(known: Descriptions, seen: Descriptions, tracks: np.ndarray, detections: np.ndarray) -> np.ndarray:
    """The distance from `known[t]` to `seen[d]` for each pair, or NaN. `tracks` must not fall."""
    _, places, width = known.vectors.shape
    if width != seen.vectors.shape[2]:
        raise InputError(
            f"tracks were described by {width} values each, and this frame's detections by {seen.vectors.shape[2]}. "
            "Pass embeddings on every frame or on none."
        )
    step = max(1, min(_TRACKS_PER_BLOCK, _VECTORS_PER_BLOCK // places))
    bounds = tracks.searchsorted(np.arange(0, len(known) + step, step)).tolist()
    cosines = np.empty(len(tracks))
    for block, (start, stop) in enumerate(pairwise(bounds)):
        if start < stop:
            first, wanted = block * step, np.zeros(len(seen), bool)
            wanted[detections[start:stop]] = True
            table = _mean_best_cosines(known[first : first + step], seen[wanted])
            cosines[start:stop] = table[tracks[start:stop] - first, (wanted.cumsum() - 1)[detections[start:stop]]]
    return np.maximum(1 - cosines, 0)


def _mean_best_cosines(known: Descriptions, seen: Descriptions) -> np.ndarray:
    """(tracks, detections), NaN where either has no valid vector."""
    width = known.vectors.shape[2]
    cosines = known.vectors.reshape(-1, width) @ seen.vectors.reshape(-1, width).T
    cosines = cosines.reshape(*known.valid.shape, *seen.valid.shape)
    cosines[~known.valid] = np.nan
    shares = seen.valid / np.where(seen.valid.any(axis=1), seen.valid.sum(axis=1), np.nan)[:, None]
    return np.einsum("tdv,dv->td", np.fmax.reduce(cosines, axis=1), shares)


def _in_doubt(frame: Frame, pairs: Pairs, least_iou: float) -> np.ndarray:
    """Mask of the pairs whose detection overlap alone does not settle."""
    tracks, detections = pairs.index[1 - iou_costs(pairs) >= least_iou].T
    alone = (np.bincount(tracks)[tracks] == 1) & (np.bincount(detections)[detections] == 1)
    settled = np.zeros(len(frame.detections), bool)
    settled[detections[alone & (frame.tracks.states[tracks] != State.LOST)]] = True
    return ~settled[pairs.detections]
