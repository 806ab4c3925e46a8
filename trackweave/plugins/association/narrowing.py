"""Lists of pairs for a round whose costs can tell distant pairs apart, but which need not compare them all."""

from typing import TYPE_CHECKING

import numpy as np

from trackweave.core.data.detections import GROUP
from trackweave.core.data.frame import Frame
from trackweave.core.data.pairs import Pairs, check_pair_count

if TYPE_CHECKING:
    from trackweave.plugins.association.round import Round

MANY_PAIRS = 4000  # fewer are compared sooner than they are narrowed down


def pairs_within_gate(stage: "Round", frame: Frame, boxes: np.ndarray) -> Pairs | None:
    """The open pairs that the round's gate may pass, sorted by track; or None if its cost cannot say where they are."""
    areas = stage.formula.gate_areas(frame, boxes)
    if areas is None:
        return None
    pairs = Pairs.touching(boxes, areas, frame.detections.rows, 0.0, 0.0, -np.inf)
    index = with_every_detection(stage, frame, pairs.index[stage.takes_part(frame, pairs)])
    return Pairs(index[np.argsort(index[:, 0], kind="stable")], boxes, frame.detections.rows)


def with_every_detection(stage: "Round", frame: Frame, index: np.ndarray) -> np.ndarray:
    """Add a pair for each detection that has none, if it could have one.

    An embedder may adapt to the detections that it describes together, so they must be those that all pairs would name.
    """
    if not stage.formula.is_expensive:
        return index
    open_tracks, unnamed = stage.participants(frame)
    unnamed[index[:, 1]] = False
    if not unnamed.any() or not open_tracks.any():
        return index
    tracks, detections = np.flatnonzero(open_tracks), np.flatnonzero(unnamed)
    groups, first = np.unique(frame.tracks.groups[tracks], return_index=True)
    return np.vstack([index, pairs_in_groups(tracks[first], groups, detections, detection_groups(frame)[detections])])


def detection_groups(frame: Frame) -> np.ndarray:
    return frame.detections.rows[:, GROUP].astype(np.int64)


def pairs_in_groups(rows: np.ndarray, groups: np.ndarray, others: np.ndarray, other_groups: np.ndarray) -> np.ndarray:
    """(K, 2): each of `rows` in turn with all `others` of its class group."""
    order = np.argsort(other_groups, kind="stable")
    starts, ends = (np.searchsorted(other_groups[order], groups, side) for side in ("left", "right"))  # type: ignore[call-overload]
    counts = ends - starts
    check_pair_count(total := int(counts.sum()))
    index = np.empty((total, 2), np.int64)
    index[:, 0] = rows.repeat(counts)
    index[:, 1] = others[order][np.arange(total) + (ends - counts.cumsum()).repeat(counts)]
    return index
