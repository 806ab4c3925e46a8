"""The kernels that keep the core's own columns: observations, births, and the end of a frame."""

from typing import Any

import numpy as np

from trackweave.core.data.detections import CLASS, GROUP, INDEX, OWN_SCORE, SCORE, Fate
from trackweave.core.data.geometry import Box, area, between, box_at, centre, store_box, warp_box
from trackweave.core.data.table import RECENT, SEEN_AT, SEEN_SCORE, State
from trackweave.core.data.tracks import CHANGE, FIELD_BLOCK, FIELD_ROW, LIVING_ID, VELOCITY, Change
from trackweave.core.runtime.compiled import FrameKernel, helper, kernel


@helper
def _record(track: Any, box: Box, score: float, clock: float) -> None:
    recent = track.recent
    for age in range(RECENT - 1, 0, -1):
        for column in range(6):
            recent[age, column] = recent[age - 1, column]
    store_box(recent[0], box)
    recent[0, SEEN_SCORE], recent[0, SEEN_AT] = score, clock
    store_box(track.box, box)
    track.own_score = score
    track.observed = True
    track.streak += track.hits > 0
    track.hits += 1


@helper
def _vote(track: Any, label: int) -> None:
    """Count a class. The leader stays first; a newcomer takes the last place."""
    votes, place = track.votes, 0
    while place < len(votes) - 1 and votes[place, 1] > 0 and votes[place, 0] != label:
        place += 1
    count = votes[place, 1] + 1 if votes[place, 0] == label else 1
    while place > 0 and votes[place - 1, 1] < count:
        votes[place, 0], votes[place, 1] = votes[place - 1, 0], votes[place - 1, 1]
        place -= 1
    votes[place, 0], votes[place, 1] = label, count
    track.label = votes[0, 0]


@helper
def _claim(track: Any, detections: np.ndarray, fates: np.ndarray, row: int) -> None:
    track.detection = row
    if track.own_score == detections[row, SCORE]:  # else the round gave the observation a score of its own
        track.own_score = detections[row, OWN_SCORE]
    fates[row] = Fate.MATCHED
    _vote(track, int(detections[row, CLASS]))


@helper
def match(track: Any, detections: np.ndarray, fates: np.ndarray, row: int, clock: float) -> None:
    """Continue a track with a detection."""
    _record(track, box_at(detections, row), detections[row, SCORE], clock)
    _claim(track, detections, fates, row)


@kernel
def record_observations(
    tracks: np.ndarray, detections: np.ndarray, fates: np.ndarray, pairs: np.ndarray, seen: np.ndarray, clock: float
) -> None:
    """Give each (track, detection or -1) pair the box and score in the same row of `seen`."""
    for index in range(len(pairs)):
        track = tracks[pairs[index, 0]]
        _record(track, box_at(seen, index), seen[index, SEEN_SCORE], clock)
        if pairs[index, 1] >= 0:
            _claim(track, detections, fates, pairs[index, 1])


@helper
def is_birth(fate: int) -> bool:
    return fate == Fate.BORN or fate == Fate.TENTATIVE


@FrameKernel
def start_tracks(
    tracks: np.ndarray, predicted: np.ndarray, detections: np.ndarray, fates: np.ndarray, first: int, serial: int,
    clock: float,
) -> int:  # fmt: skip
    """Fill the new rows, from `first` on, with the detections marked as born or tentative. Returns their number."""
    row = first
    for index in range(len(detections)):
        fate = fates[index]
        if not is_birth(fate):
            continue
        if row < len(tracks):
            track = tracks[row]
            track.serial, track.born_at, track.group = serial + row - first, clock, int(detections[index, GROUP])
            track.state = State.ACTIVE if fate == Fate.BORN else State.TENTATIVE
            match(track, detections, fates, index, clock)
            store_box(predicted[row], box_at(detections, index))
            fates[index] = fate
        row += 1
    return row - first


@FrameKernel
def carry_observations(tracks: np.ndarray, warp: np.ndarray) -> None:
    """Move the remembered boxes with the camera, so that they stay comparable with this frame's."""
    for track in tracks:
        for age in range(min(track.hits, RECENT)):
            store_box(track.recent[age], warp_box(warp, box_at(track.recent, age)))


@helper
def _is_reported(track: Any, rules: Any, detected: bool, clock: float) -> bool:
    if track.hidden or track.state == State.ENDED:
        return False
    if track.state == State.LOST:
        return track.id > 0 and clock - track.recent[0, SEEN_AT] <= rules.report_lost
    return (track.observed or not detected) and (track.state == State.ACTIVE or rules.report_tentative)


@helper
def _change(track: Any) -> int:
    if track.id == 0 or track.state == track.last_state:
        return Change.NONE.value
    if track.state == State.ENDED:
        return Change.ENDED.value
    if track.state == State.LOST:
        return Change.LOST.value
    return Change.FOUND.value if track.last_state == State.LOST else Change.NONE.value


@helper
def _follow_velocity(track: Any, smoothing: float) -> None:
    """Average the steps between observations over about `smoothing` frames, or over all while the track is young."""
    gap = track.recent[0, SEEN_AT] - track.recent[1, SEEN_AT]
    if track.hits > 1 and gap > 0:
        now, before = centre(box_at(track.recent, 0)), centre(box_at(track.recent, 1))
        share = 1 / min(gap * (track.hits - 1), gap + smoothing)
        for axis in range(2):
            track.velocity[axis] += share * (now[axis] - before[axis] - gap * track.velocity[axis])


@FrameKernel
def report(
    tracks: np.ndarray, predicted: np.ndarray, detections: np.ndarray, settings: np.ndarray, detected: bool,
    clock: float, frames: int, last_id: int, rows: np.ndarray, details: np.ndarray,
) -> tuple[int, int, int]:  # fmt: skip
    """Write the frame's result (see `Tracks`), hand out ids, and get the tracks ready for the next frame.

    Returns the number of rows, the number of ended tracks and the last id used.
    """
    rules, count, ended = settings[0], 0, 0
    for index in range(len(tracks)):
        track = tracks[index]
        change = _change(track)
        if track.observed:
            _follow_velocity(track, rules.velocity_smoothing)
        source = int(detections[track.detection, INDEX]) if 0 <= track.detection < len(detections) else -1
        if source >= 0:
            track.field_block, track.field_row = frames, source
        if _is_reported(track, rules, detected, clock):
            score = track.recent[0, SEEN_SCORE]
            box = filtered = box_at(predicted, index)
            if track.observed:
                filtered = track.box[0], track.box[1], track.box[2], track.box[3]
                pull = min(1.0, max(0.0, rules.pull + rules.pull_per_score * score))
                box = between(filtered, box_at(track.recent, 0), pull)
            if area(box) > rules.min_area and box[2] - box[0] <= rules.max_aspect * (box[3] - box[1]):
                if track.id == 0:
                    track.id = last_id = last_id + 1
                    change = Change.STARTED.value
                store_box(rows[count], box)
                store_box(details[count], filtered)
                rows[count, 4], rows[count, 5], rows[count, 6] = track.id, track.own_score, track.label
                rows[count, 7] = source
                details[count, VELOCITY] = track.velocity[0] * rules.fps
                details[count, VELOCITY + 1] = track.velocity[1] * rules.fps
                details[count, FIELD_BLOCK], details[count, FIELD_ROW] = track.field_block, track.field_row
                count += 1
        details[index, LIVING_ID], details[index, CHANGE] = track.id, change
        ended += track.state == State.ENDED

        if track.observed:
            track.misses = 0
        elif detected:
            track.misses += 1
            track.streak = 0
        track.last_state, track.observed, track.hidden, track.detection = track.state, False, False, -1
    return count, ended, last_id
