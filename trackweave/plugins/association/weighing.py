"""Reading a round's costs just before it runs, without leaving a trace."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from trackweave.core.data.frame import Frame
from trackweave.core.data.pairs import Pairs
from trackweave.core.data.participation import exclusions
from trackweave.core.runtime.stage import Stage

NEIGHBOURS = 3


@dataclass(frozen=True)
class Costs:
    """The pairs that a round weighed, and then each box's nearest neighbours, which a reader will ask about."""

    index: np.ndarray
    """(K, 2): a track's row and a detection's."""
    terms: np.ndarray
    """(K, costs)."""
    totals: np.ndarray
    distances: np.ndarray
    """Between the two boxes, in pixels."""
    exclusions: np.ndarray
    """Why each took no part, as `Exclusion` bits."""


def weigh(stage: Any, frame: Frame) -> Costs:
    with _rehearsal(stage, frame):
        real = stage.candidates(frame)
        weighed = set(map(tuple, real.index.tolist()))
        others = np.array(sorted(_neighbours(real) - weighed), np.int64).reshape(-1, 2)
        terms, totals = [np.empty((len(stage.costs), 0))], [np.empty(0)]
        # Apart, since a cost may depend on which other pairs it is shown.
        for pairs in filter(len, (real, Pairs(others, real.track_table, real.detection_table))):
            totals.append(stage.formula.evaluate(frame, pairs)[0])
            terms.append(stage.formula.terms(frame, pairs))
    both = Pairs(np.vstack([real.index, others]), real.track_table, real.detection_table)
    distances = np.linalg.norm(both.track_boxes - both.detection_boxes, axis=1) / 2
    excluded = exclusions(frame.tracks.rows, frame.detections.rows, frame.detections.fates, both, stage.rules)
    return Costs(both.index, np.hstack(terms).T, np.concatenate(totals), distances, excluded)


def _neighbours(pairs: Pairs) -> set[tuple[int, ...]]:
    tracks, detections = pairs.track_table, pairs.detection_table[:, :4]
    return {*_nearest(tracks, detections), *(pair[::-1] for pair in _nearest(detections, tracks))}


def _nearest(queries: np.ndarray, boxes: np.ndarray) -> list[tuple[int, int]]:
    if not len(queries) or not len(boxes):
        return []
    _, found = KDTree(boxes).query(queries, k=range(1, min(NEIGHBOURS, len(boxes)) + 1))
    return [(query, box) for query, row in enumerate(found.tolist()) for box in row]


@contextmanager
def _rehearsal(stage: Stage, frame: Frame) -> Iterator[None]:
    """Let costs work on copies. A detection that they describe early would otherwise end up in a memory."""
    involved = _with_inputs(stage)
    memo, states = frame.memo, [part.state for part in involved]
    keys = [part for key in memo for part in (key if isinstance(key, tuple) else (key,))]
    costs = [cost for value in memo.values() if isinstance(value, Pairs) for cost in value.memo]
    shared = {id(thing): thing for thing in (*involved, *keys, *costs, frame, frame.image)}
    frame.memo, copies = deepcopy((memo, states), shared)
    for part, state in zip(involved, copies, strict=True):
        part.state = state
    try:
        yield
    finally:
        frame.memo = memo
        for part, state in zip(involved, states, strict=True):
            part.state = state


def _with_inputs(stage: Stage) -> list[Stage]:
    sources = (*stage.inputs.values(), *getattr(stage, "costs", ()))
    return list(dict.fromkeys([stage, *(part for source in sources for part in _with_inputs(source))]))
