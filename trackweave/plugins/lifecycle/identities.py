"""Tracking a known number of objects, such as the animals in a cage."""

import numpy as np

from trackweave.core.data.bookkeeping import record_observations
from trackweave.core.data.detections import Fate
from trackweave.core.data.frame import Frame
from trackweave.core.data.table import State


def enforce_identity_count(frame: Frame, most: int) -> int:
    """Allow births while there is room, give further ones to lost tracks, and suppress the rest. Returns the births."""
    tracks, detections = frame.tracks, frame.detections
    births = np.flatnonzero((detections.fates == Fate.BORN) | (detections.fates == Fate.TENTATIVE))
    room = max(most - int(np.count_nonzero(tracks.states != State.ENDED)), 0)
    if len(births) <= room:
        return len(births)

    births = births[np.argsort(-detections.scores[births], kind="stable")]
    lost = np.flatnonzero(tracks.states == State.LOST)
    detections.fates[births[room + len(lost) :]] = Fate.SUPPRESSED
    births = births[: room + len(lost)]
    distances = np.linalg.norm(tracks.last_boxes[lost, None] - detections.boxes[births], axis=2)
    distances[tracks.groups[lost, None] != detections.groups[births]] = np.inf
    unplaced = np.ones(len(births), np.bool_)
    while np.count_nonzero(unplaced) > room and distances.min(initial=np.inf) < np.inf:
        track, birth = np.unravel_index(distances.argmin(), distances.shape)
        pair, seen = np.array([[lost[track], births[birth]]]), detections.rows[[births[birth]]]
        tracks.hits[lost[track]] = 0  # it has jumped, so the other stages must take it as newly born
        record_observations(tracks.rows, detections.rows, detections.fates, pair, seen, frame.clock)
        tracks.states[lost[track]] = State.ACTIVE
        distances[track], distances[:, birth], unplaced[birth] = np.inf, np.inf, False
    detections.fates[births[unplaced][room:]] = Fate.SUPPRESSED
    return min(room, int(np.count_nonzero(unplaced)))
